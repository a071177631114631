//! What passes a stage, and what does not: custom kinds, copies that wait by design, and refusals that pass.

use federation_testkit::{Federation, condition, eventually, is_ready, member_status, object, unique};
use serde_json::{Value, json};

use super::fixtures::*;
use crate::releases::*;

async fn canary_policy(f: &Federation, namespace: &str) -> Value {
    put_in_ring(f, "a", "canary").await;
    let spec = json!({"stages": [stage("canary", json!({}))], "onFailure": "Rollback"});
    f.host.create(&policy(namespace, spec)).await
}

/// Waits until member a's copy has this health, with these words in its message.
async fn wait_for_health(f: &Federation, declared: &Value, health: &str, words: &str) -> Value {
    let holds = |found: &Value| {
        let entry = member_status(found, "a");
        entry["health"] == health && entry["message"].as_str().unwrap_or_default().contains(words)
    };
    f.host.wait_for(declared, holds).await
}

/// Waits until the rollout waits for member a, with these words in its message.
async fn wait_for_canary(f: &Federation, policy: &Value, words: &str) {
    let holds = |found: &Value| {
        let canary = member_status(found, "a");
        canary["state"] == "Updating" && canary["message"].as_str().unwrap_or_default().contains(words)
    };
    f.host.wait_for(policy, holds).await;
}

fn labelled(mut declared: Value) -> Value {
    declared["metadata"]["labels"] = json!({"app": "shop"});
    declared
}

#[tokio::test]
async fn a_custom_kind_is_judged_by_its_conditions_or_its_types_rules_or_is_named_as_not_judged() {
    let (f, namespace) = start().await;
    let group = format!("{}.example.com", unique("parts"));
    for member in [&f.a, &f.b] {
        install(member, &definition(&group, "v1", "Widget")).await;
    }
    let widgets = ExtraType::enable(&f, &group, "Widget").await;
    let mut widget = object(&format!("{group}/v1"), "Widget", &namespace, "gear");
    widget["spec"] = json!({"size": 1});
    let declared = deliver(&f, &labelled(widgets.federated(&widget, &["*"]))).await;
    let found = wait_for_health(&f, &declared, "NotJudged", "spec.health").await;
    assert!(is_ready(&found));
    assert_eq!(condition(&found, "Ready")["reason"], "NotJudged");

    let shown = f.cli(["status", "-n", namespace.as_str()]).await.success();
    assert_mentions(&shown, "1 not judged");
    assert_mentions(&shown, "its status shows no health");

    let report = async |status: Value| f.a.patch_subresource(&widget, "status", json!({"status": status})).await;
    let only = |type_: &str, status: &str| json!([{"type": type_, "status": status}]);
    for member in [&f.a, &f.b] {
        member.patch_subresource(&widget, "status", json!({"status": {"observedGeneration": "1"}})).await;
    }
    report(json!({"conditions": only("Ready", "True")})).await;
    let policy = canary_policy(&f, &namespace).await;
    wait_for_phase(&f, &policy, "Complete", 1).await;
    assert_mentions(rollout(&f, &policy, &["status"]).await.success(), "not judged: FederatedWidget/gear");

    f.host.patch(&declared, json!({"spec": {"template": {"spec": {"size": 2}}}})).await;
    wait_for_canary(&f, &policy, "has not seen this generation").await;
    for type_ in ["Available", "Programmed"] {
        report(json!({"observedGeneration": "2", "conditions": only(type_, "False")})).await;
        wait_for_canary(&f, &policy, &format!("{type_} is False")).await;
    }
    assert_eq!(f.b.get(&widget).await.unwrap()["spec"]["size"], 1);

    let config = f.system_object("FederatedTypeConfig", &format!("widgets.{group}"));
    for mistake in [json!("none"), json!({"healthy": []}), json!({"healthy": [{"field": "phase", "values": ["Up"]}]})] {
        assert_eq!(f.host.try_patch(&config, json!({"spec": {"health": mistake}})).await.code, 422, "{mistake}");
    }
    let phase = |value: &str| json!([{"field": "/status/phase", "values": [value]}]);
    f.host.patch(&config, json!({"spec": {"health": {"healthy": phase("Up"), "failed": phase("Broken")}}})).await;
    wait_for_canary(&f, &policy, "/status/phase has no value").await;
    report(json!({"phase": "Broken"})).await;
    let found = f.host.wait_for(&policy, |found| found["status"]["failure"].is_string()).await;
    assert_mentions(&found["status"]["failure"], "failed in a: FederatedWidget/gear: /status/phase is Broken");
    assert_eq!(f.b.get(&widget).await.unwrap()["spec"]["size"], 1);

    f.host.patch(&config, json!({"spec": {"health": "None"}})).await;
    wait_for_phase(&f, &policy, "RolledBack", 2).await;
    f.host.patch(&declared, json!({"spec": {"template": {"spec": {"size": 3}}}})).await;
    assert_eq!(wait_for_phase(&f, &policy, "Complete", 3).await["status"]["notJudged"], Value::Null);
    assert_eq!(condition(&f.host.wait_for(&declared, is_ready).await, "Ready")["reason"], "Propagated");
}

#[tokio::test]
async fn copies_that_wait_by_design_fail_no_rollout_and_a_claim_without_its_class_is_not_excused() {
    let (f, namespace) = start().await;
    let claims = ExtraType::enable(&f, "", "PersistentVolumeClaim").await;
    let class_name = unique("zonal");
    let mut claim = object("v1", "PersistentVolumeClaim", &namespace, "data");
    claim["spec"] = json!({
        "storageClassName": class_name, "accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}},
    });
    let declared = deliver(&f, &labelled(claims.federated(&claim, &["*"]))).await;
    wait_for_health(&f, &declared, "Progressing", "the member has no StorageClass").await;

    let mut class = object("storage.k8s.io/v1", "StorageClass", "", &class_name);
    (class["provisioner"], class["volumeBindingMode"]) = (json!("example.com/disks"), json!("WaitForFirstConsumer"));
    for member in [&f.a, &f.b] {
        member.create(&class).await;
    }
    // A new claim has the class read again at once.
    claim["metadata"]["name"] = json!("logs");
    deliver(&f, &claims.federated(&claim, &["*"])).await;
    wait_for_health(&f, &declared, "NotJudged", "waits for the first Pod").await;

    let mut paused = workload("Deployment", &namespace, "web");
    paused["spec"]["paused"] = json!(true);
    let mut suspended = object("batch/v1", "Job", &namespace, "report");
    suspended["spec"] = json!({"suspend": true, "template": paused["spec"]["template"]});
    suspended["spec"]["template"]["spec"]["restartPolicy"] = json!("Never");
    for target in [&paused, &suspended] {
        deliver(&f, &in_shop(target, &["*"])).await;
    }
    let config = settings(&namespace, "app");
    let edited = deliver(&f, &in_shop(&config, &["*"])).await;
    let policy = canary_policy(&f, &namespace).await;
    wait_for_phase(&f, &policy, "Complete", 1).await;
    f.host.patch(&edited, set_mode("second")).await;
    let found = wait_for_phase(&f, &policy, "Complete", 2).await;
    let named = ["FederatedDeployment/web", "FederatedJob/report", "FederatedPersistentVolumeClaim/data"];
    assert_eq!(found["status"]["notJudged"], json!(named));
    assert_eq!(modes(&f, &config).await, ["second"; 2]);
    for member in [&f.a, &f.b] {
        member.delete(&class).await;
    }
}

#[tokio::test]
async fn a_refusal_that_may_pass_is_retried_until_the_deadline() {
    let (f, namespace) = start().await;
    let config = settings(&namespace, "app");
    let edited = deliver(&f, &in_shop(&config, &["*"])).await;
    let policy = canary_policy(&f, &namespace).await;
    wait_for_phase(&f, &policy, "Complete", 1).await;

    // One revision meets a full quota, and a node port that another Service has yet to give up.
    let mut quota = object("v1", "ResourceQuota", &namespace, "secrets");
    quota["spec"] = json!({"hard": {"secrets": "0"}});
    f.a.create(&quota).await;
    f.a.wait_for(&quota, |found| found["status"]["used"]["secrets"] == "0").await;
    let probe = async || f.a.try_create(&object("v1", "Secret", &namespace, &unique("probe"))).await.code;
    eventually("the quota is in force", probe, |code| *code == 403).await;
    let mut holder = object("v1", "Service", &namespace, "old");
    holder["spec"] = json!({"type": "NodePort", "ports": [{"port": 80}]});
    let mut service = object("v1", "Service", &namespace, "new");
    service["spec"] = json!({"type": "NodePort", "ports": f.a.create(&holder).await["spec"]["ports"]});
    let refused = [
        f.host.create(&in_shop(&object("v1", "Secret", &namespace, "key"), &["a"])).await,
        f.host.create(&in_shop(&service, &["a"])).await,
    ];
    for declared in &refused {
        wait_for_reason(&f, declared, "a", "CreationFailed").await;
    }
    wait_for_canary(&f, &policy, "already allocated").await;
    f.a.delete(&quota).await;
    f.a.delete(&holder).await;
    for declared in &refused {
        f.host.wait_for(declared, is_ready).await;
    }
    let found = f.host.wait_for(&policy, |found| found["status"]["phase"] == "Complete").await;
    assert_eq!(found["status"]["failure"], Value::Null);

    let denial = "admission webhook \"freeze.example.com\" denied the request: frozen";
    f.a.relay.on(|request| request.json()["data"]["mode"] == "late").fail_with(400, denial);
    f.host.patch(&edited, set_mode("late")).await;
    wait_for_canary(&f, &policy, "frozen").await;
    f.host.patch(&policy, json!({"spec": {"progressDeadline": "1s"}})).await;
    let found = f.host.wait_for(&policy, |found| found["status"]["failure"].is_string()).await;
    assert_mentions(&found["status"]["failure"], "not healthy within 1s: FederatedConfigMap/app: ");
}
