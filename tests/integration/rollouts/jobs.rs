//! Jobs under a policy.

use federation_testkit::{Federation, eventually, is_ready, member_status, object};
use serde_json::{Value, json};

use super::fixtures::*;
use crate::releases::*;

fn migration(namespace: &str, name: &str) -> Value {
    let mut job = object("batch/v1", "Job", namespace, name);
    job["spec"] = json!({"template": {"spec": {"restartPolicy": "Never", "containers": [{"name": "main", "image": "migrate:2"}]}}});
    job
}

async fn let_pods_succeed(f: &Federation, namespace: &str, count: usize) {
    let pods = object("v1", "Pod", namespace, "");
    for pod in eventually("each Job has a Pod", async || f.a.list(&pods).await, |pods| pods.len() == count).await {
        let pod = object("v1", "Pod", namespace, pod["metadata"]["name"].as_str().unwrap());
        f.a.patch_subresource(&pod, "status", json!({"status": {"phase": "Succeeded"}})).await;
    }
}

#[tokio::test]
async fn neither_an_undo_nor_a_revert_runs_a_job_again() {
    let (f, namespace) = start().await;
    let mut jobs = ["recreated", "cleaned", "pruned"].map(|name| migration(&namespace, name));
    jobs[1]["spec"]["ttlSecondsAfterFinished"] = json!(0);
    let mut declared = jobs.each_ref().map(|job| in_shop(job, &["a"]));
    declared[0]["metadata"]["annotations"] = json!({"kubefed.io/on-immutable": "Recreate"});
    for object in &declared {
        deliver(&f, object).await;
    }
    let_pods_succeed(&f, &namespace, 3).await;
    f.a.wait_until_gone(&jobs[1]).await;
    let policy = f.host.create(&policy(&namespace, json!({}))).await;
    wait_for_phase(&f, &policy, "Complete", 1).await;

    let gathering = gather_edits(&f);
    f.host.delete(&declared[2]).await;
    for object in &declared[..2] {
        f.host.patch(object, set_image("migrate:3")).await;
    }
    gathering.lift();
    for job in &jobs[..2] {
        f.a.wait_for(job, |copy| image(copy) == "migrate:3").await;
    }
    f.a.wait_until_gone(&jobs[2]).await;
    for object in &declared[..2] {
        f.host.wait_for(object, |found| member_status(found, "a")["runs"][1].is_object()).await;
    }
    f.forget_requests();
    rollout(&f, &policy, &["undo"]).await.success();
    wait_for_phase(&f, &policy, "RolledBack", 2).await;
    for object in &declared[..2] {
        let says_so = |found: &Value| member_status(found, "a")["message"].to_string().contains("is not run again");
        assert_eq!(member_status(&f.host.wait_for(object, says_so).await, "a")["health"], "Healthy");
    }

    // The revert and the end of the policy meet a manager that has only the host to go by.
    f.restart().await;
    let gathering = gather_edits(&f);
    f.host.create(&declared[2]).await;
    for object in &declared[..2] {
        f.host.patch(object, set_image("migrate:2")).await;
    }
    gathering.lift();
    wait_for_phase(&f, &policy, "Complete", 3).await;
    f.host.delete(&policy).await;
    for object in &declared {
        f.host.wait_for(object, |found| is_ready(found) && !found.to_string().contains("RolloutPolicy")).await;
    }
    f.settle().await;
    assert_eq!(f.a.relay.writes().iter().filter(|write| write.resource == "jobs").count(), 0);

    f.host.patch(&declared[0], set_image("migrate:4")).await;
    f.a.wait_for(&jobs[0], |copy| image(copy) == "migrate:4").await;
}
