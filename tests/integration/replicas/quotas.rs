//! Members that do not let a workload create its Pods.

use federation_testkit::{eventually, federated, member_status, object, unique};
use serde_json::{Value, json};

use super::{fixtures::*, preference, wait_for_replicas, wait_for_split};

#[tokio::test]
async fn replicas_leave_a_member_whose_quota_admits_one_pod_of_three() {
    let (f, namespace) = start().await;
    let mut quota = object("v1", "ResourceQuota", &namespace, "pods");
    quota["spec"] = json!({"hard": {"pods": "1", "secrets": "0"}});
    f.b.wait_for(&format!("/api/v1/namespaces/{namespace}"), |_| true).await;
    f.b.create(&quota).await;
    f.b.wait_for(&quota, |found| found["status"]["used"]["pods"] == "0").await;
    let probe = async || f.b.try_create(&object("v1", "Secret", &namespace, &unique("probe"))).await.code;
    eventually("admission knows of the quota", probe, |code| *code == 403).await;
    let target = workload("Deployment", &namespace, "web");
    let wanted = f.host.create(&preference(&target, 6, json!({}))).await;
    f.host.create(&federated(&target, &["*"])).await;
    f.b.wait_for(&target, |copy| copy["status"]["replicas"] == 1).await;
    wait_for_split(&f, &wanted, "a=3 b=3", "PodsRefused").await;

    // Backdating the record stands in for the minute that the refusal has to last.
    let path = format!("{}/status", f.host.path(&wanted).await);
    let backdate = async || {
        let mut found = f.host.get(&wanted).await.unwrap();
        found["status"]["clusters"][1]["podsRefusedSince"] = json!("2020-01-01T00:00:00Z");
        let (version, shares) = (&found["metadata"]["resourceVersion"], &found["status"]["clusters"]);
        f.host
            .try_patch(&path, json!({"metadata": {"resourceVersion": version}, "status": {"clusters": shares}}))
            .await
            .code
    };
    eventually("the refusal is backdated", backdate, |code| *code == 200).await;
    wait_for_replicas(&f, &target, &[5, 1]).await;
    let split = wait_for_split(&f, &wanted, "a=5 b=1", "Scheduled").await;
    assert_eq!(member_status(&split, "a")["podsRefusedSince"], Value::Null);
}
