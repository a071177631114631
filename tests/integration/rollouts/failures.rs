//! What ends a rollout, and what follows.

use federation_testkit::{condition, is_ready};
use serde_json::json;

use super::{fixtures::*, idle_workload, member_writes};
use crate::releases::*;

#[tokio::test]
async fn a_refused_write_returns_every_updated_member_and_leaves_the_spec_alone() {
    let (f, namespace) = with_namespace(two_members().members(&["a", "b", "c"])).await;
    put_in_ring(&f, "a", "canary").await;
    put_in_ring(&f, "b", "prod").await;
    let config = settings(&namespace, "app");
    let object = deliver(&f, &in_shop(&config, &["*"])).await;
    let stages = [stage("canary", json!({})), stage("prod", json!({}))];
    let policy = f.host.create(&policy(&namespace, json!({"stages": stages, "onFailure": "Rollback"}))).await;
    // Before the first revision is made, so what members have now is all that there is to return to.
    f.host.wait_for(&policy, |found| found["status"]["observedGeneration"] == 1).await;
    let refusal = f.b.relay.on(|request| request.json()["data"]["mode"] == "bad").fail_with(422, "mode is invalid");
    f.forget_requests();
    f.host.patch(&object, set_mode("bad")).await;

    let output = rollout(&f, &policy, &["status"]).await;
    assert_mentions(&output.stdout, "failed in b: FederatedConfigMap/app: ");
    assert_mentions(&output.stdout, "mode is invalid");
    output.failure("was rolled back");
    assert_eq!(modes(&f, &config).await, ["first"; 3]);
    assert_eq!([member_writes(&f, "a"), member_writes(&f, "c")], [2, 0]);
    let found = f.host.wait_for(&object, |found| condition(found, "Stalled")["reason"] == "RolledBack").await;
    assert_mentions(&condition(&found, "Stalled")["message"], "mode is invalid");
    assert_eq!(found["spec"]["template"]["data"]["mode"], "bad");

    refusal.lift();
    rollout(&f, &policy, &["resume"]).await.success();
    rollout(&f, &policy, &["status"]).await.success();
    assert_eq!(modes(&f, &config).await, ["bad"; 3]);

    // On a settled fleet, the end of the policy changes nothing.
    f.forget_requests();
    f.host.delete(&policy).await;
    f.host.wait_for(&object, |found| is_ready(found) && condition(found, "Released").is_null()).await;
    assert_eq!(f.members().map(|member| member_writes(&f, member.name())), [0; 3]);
}

#[tokio::test]
async fn a_failed_copy_or_the_deadline_stops_at_the_canary_and_a_new_edit_starts_again() {
    let (f, namespace) = start().await;
    put_in_ring(&f, "a", "canary").await;
    let web = idle_workload(&namespace);
    let object = deliver(&f, &in_shop(&web, &["*"])).await;
    let policy = f.host.create(&policy(&namespace, json!({"stages": [stage("canary", json!({}))]}))).await;
    wait_for_phase(&f, &policy, "Complete", 1).await;
    f.forget_requests();
    let set = |spec| json!({"spec": {"template": {"spec": spec}}});

    let gathering = gather_edits(&f);
    f.host.patch(&object, set_image("shop:2")).await;
    f.host.patch(&object, set(json!({"replicas": 1, "progressDeadlineSeconds": 1}))).await;
    gathering.lift();
    let found = wait_for_phase(&f, &policy, "Failed", 2).await;
    assert_mentions(&found["status"]["failure"], "revision 2 failed in a: FederatedDeployment/web: ");
    assert_mentions(&found["status"]["failure"], "timed out progressing");
    f.host.wait_for(&object, |found| condition(found, "Stalled")["reason"] == "RolloutFailed").await;

    // The canary has failed already, so only the deadline can tell that this is no cure.
    f.host.patch(&policy, json!({"spec": {"progressDeadline": "1s"}})).await;
    f.host.patch(&object, set(json!({"replicas": 2}))).await;
    let output = rollout(&f, &policy, &["status"]).await;
    assert_mentions(&output.stdout, "revision 3 failed in a: not healthy within 1s");
    output.failure("has failed");
    f.a.wait_for(&web, |copy| copy["spec"]["replicas"] == 2).await;

    // A revert is the stable revision again, and has nothing to prove.
    f.host
        .patch(
            &policy,
            json!({"spec": {"progressDeadline": null, "stages": [stage("canary", json!({"approval": true}))]}}),
        )
        .await;
    let gathering = gather_edits(&f);
    f.host.patch(&object, set_image("shop:1")).await;
    f.host.patch(&object, set(json!({"replicas": 0, "progressDeadlineSeconds": null}))).await;
    gathering.lift();
    wait_for_phase(&f, &policy, "Complete", 4).await;
    assert_eq!(f.a.get(&web).await.unwrap()["spec"]["replicas"], 0);
    assert_eq!(member_writes(&f, "b"), 0);
}
