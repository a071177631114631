//! Agents under a RolloutPolicy. There is no kubelet, so the test restarts an agent as its Deployment would.

use federation_testkit::{Federation, Site, member_status};
use serde_json::{Value, json};

use super::fixtures::*;
use crate::releases::*;

fn deployment(f: &Federation) -> Value {
    let mut deployment = workload("Deployment", &f.system_namespace, "member-agent");
    deployment["spec"]["replicas"] = json!(0);
    deployment["spec"]["template"]["spec"]["containers"] = json!([{"name": "member-agent", "image": "agent:1"}]);
    deployment
}

async fn start_from_deployment(f: &Federation, member: &Site, expected: &str) {
    let found = member.wait_for(&deployment(f), |found| image(found) == expected).await;
    let variables = found["spec"]["template"]["spec"]["containers"][0]["env"].as_array().unwrap();
    member.agent.stop().await;
    let pairs = variables.iter().map(|each| (each["name"].as_str().unwrap(), each["value"].as_str().unwrap()));
    member.agent.start_with(|command| command.envs(pairs));
}

#[tokio::test]
async fn agents_are_upgraded_one_at_a_time_and_each_is_confirmed_by_its_return() {
    let f = two_members().start().await;
    for member in [&f.a, &f.b] {
        member.create(&deployment(&f)).await;
    }
    let spec = json!({"agentImage": "agent:2", "onFailure": "Rollback"});
    let policy = f.host.create(&policy(&f.system_namespace, spec)).await;
    let waits = |found: &Value| member_status(found, "a")["message"] == "no agent of the new image has connected";
    f.host.wait_for(&policy, waits).await;
    assert_eq!(image(&f.b.get(&deployment(&f)).await.unwrap()), "agent:1");
    start_from_deployment(&f, &f.a, "agent:2").await;
    start_from_deployment(&f, &f.b, "agent:2").await;
    rollout(&f, &policy, &["status"]).await.success();

    // This image never starts, so the old agent stays, and takes the rollback.
    f.host.patch(&policy, json!({"spec": {"agentImage": "agent:broken", "progressDeadline": "1s"}})).await;
    let output = rollout(&f, &policy, &["status"]).await;
    assert_mentions(&output.stdout, "revision 2 failed in a: not healthy within 1s");
    output.failure("was rolled back");
    for (member, generation) in [(&f.a, 4), (&f.b, 2)] {
        let found = member.get(&deployment(&f)).await.unwrap();
        assert_eq!((image(&found), &found["metadata"]["generation"]), (&json!("agent:2"), &json!(generation)));
    }
}
