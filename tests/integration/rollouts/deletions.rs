//! Deletions that go stage by stage.

use federation_testkit::{Federation, eventually, is_ready, object};
use serde_json::{Value, json};

use super::{fixtures::*, gated_policy, member_writes, wait_for_held};
use crate::{fixtures::MANAGED, releases::*};

async fn wait_for_no_tombstone(f: &Federation) {
    let count = async || {
        let stored = f.host.list(&object("v1", "ConfigMap", &f.system_namespace, "")).await;
        stored.iter().filter(|it| it["metadata"]["labels"]["kubefed.io/tombstone"].is_string()).count()
    };
    eventually("no tombstone is left", count, |count| *count == 0).await;
}

async fn deliver_all<const N: usize>(f: &Federation, namespace: &str, names: [&str; N]) -> ([Value; N], [Value; N]) {
    let configs = names.map(|name| settings(namespace, name));
    let declared = configs.each_ref().map(|config| in_shop(config, &["*"]));
    for object in &declared {
        deliver(f, object).await;
    }
    (configs, declared)
}

#[tokio::test]
async fn a_pruned_object_stays_in_members_that_are_behind_and_comes_back_in_a_rollback() {
    let (f, namespace) = start().await;
    let ([old, _], [old_object, app_object]) = deliver_all(&f, &namespace, ["conf-old", "app"]).await;
    let policy = gated_policy(&f, &namespace).await;
    let new = settings(&namespace, "conf-new");
    let gathering = gather_edits(&f);
    let new_object = f.host.create(&in_shop(&new, &["*"])).await;
    f.host.patch(&app_object, set_mode("second")).await;
    f.host.delete(&old_object).await;
    gathering.lift();
    f.host.wait_until_gone(&old_object).await;
    let found = wait_for_phase(&f, &policy, "AwaitingApproval", 2).await;
    assert_mentions(&found["status"]["message"], "kept in members that are behind: FederatedConfigMap/conf-old");
    assert_mentions(rollout(&f, &policy, &["history"]).await.success(), "FederatedConfigMap/conf-old (deleted)");
    assert_eq!((f.a.get(&old).await, modes(&f, &old).await), (None, vec!["first".to_owned()]));

    // A new manager repairs it, and gives it to a member that joins behind.
    f.restart().await;
    f.b.delete(&old).await;
    let in_prod = uid(&f.b.wait_for(&old, |copy| copy["data"]["mode"] == "first").await);
    f.register(&f.c, f.c.relay.access()).await;
    f.c.wait_for(&old, |copy| copy["data"]["mode"] == "first").await;
    assert_mentions(f.cli(["explain", "configmap/conf-old", "-n", &namespace]).await.success(), "deleted");
    rollout(&f, &policy, &["undo"]).await.success();
    wait_for_phase(&f, &policy, "RolledBack", 2).await;
    assert_eq!((modes(&f, &old).await.len(), modes(&f, &new).await.len()), (3, 1));

    // The revert makes a new object, which inherits the copies, and needs no stage.
    let gathering = gather_edits(&f);
    f.host.create(&old_object).await;
    f.host.patch(&app_object, set_mode("first")).await;
    f.host.delete(&new_object).await;
    gathering.lift();
    wait_for_phase(&f, &policy, "Complete", 3).await;
    f.host.wait_for(&old_object, is_ready).await;
    f.a.wait_until_gone(&new).await;
    assert_eq!(uid_in(&f.b, &old).await, Some(in_prod));

    // Once a deletion is through, an undo still brings the object back.
    f.host.delete(&old_object).await;
    wait_for_phase(&f, &policy, "AwaitingApproval", 4).await;
    rollout(&f, &policy, &["promote"]).await.success();
    rollout(&f, &policy, &["status"]).await.success();
    assert!(modes(&f, &old).await.is_empty());
    rollout(&f, &policy, &["undo"]).await.success();
    wait_for_phase(&f, &policy, "RolledBack", 4).await;
    assert_eq!(modes(&f, &old).await, ["first"; 3]);

    f.host.delete(&policy).await;
    f.host.delete(&app_object).await;
    for member in f.members() {
        member.wait_until_gone(&old).await;
    }
    wait_for_no_tombstone(&f).await;
}

#[tokio::test]
async fn a_staged_removal_passes_the_same_check_as_any_other() {
    let (f, namespace) = start().await;
    let names = ["protected", "orphaned", "paused", "inherited", "plain", "app"];
    let ([protected, orphaned, paused, inherited, plain, _], objects) = deliver_all(&f, &namespace, names).await;
    for (object, option) in objects.iter().zip(["protect", "orphan"]) {
        f.host.patch(object, annotate(&format!("kubefed.io/{option}"), Some("true"))).await;
    }
    let policy = gated_policy(&f, &namespace).await;
    f.host.patch(&objects[2], annotate("kubefed.io/paused", Some("true"))).await;
    f.forget_requests();
    let gathering = gather_edits(&f);
    for object in &objects[..5] {
        f.host.delete(object).await;
    }
    gathering.lift();
    wait_for_held(&f, &["a Remove Protected protected"]).await;
    f.a.wait_until_gone(&plain).await;
    f.a.wait_for(&orphaned, |copy| copy["metadata"]["labels"][MANAGED].is_null()).await;
    f.host.wait_until_gone(&objects[0]).await;
    let has_hold = |shown: &Value| shown["holds"][0]["copies"][0]["name"] == "protected";
    let status = async || serde_json::from_str(&f.cli(["status", "-o", "json"]).await.success()).unwrap();
    eventually("status shows the hold", status, has_hold).await;
    f.cli(["approve", "--all"]).await.success();
    f.a.wait_until_gone(&protected).await;

    // A paused object stays on the host, where its pause can be ended.
    assert_eq!(modes(&f, &paused).await.len(), 2);
    f.host.patch(&objects[2], annotate("kubefed.io/paused", None)).await;
    f.host.wait_until_gone(&objects[2]).await;
    wait_for_phase(&f, &policy, "AwaitingApproval", 2).await;
    assert_eq!((f.a.get(&paused).await, member_writes(&f, "b")), (None, 0));

    // Deleting the policy is no way round the stage, and neither is a new object outside it.
    f.host.delete(&policy).await;
    let mut heir = objects[3].clone();
    (heir["metadata"]["labels"], heir["spec"]["template"]["data"]["mode"]) = (json!({}), json!("second"));
    f.host.create(&heir).await;
    let held = [
        "a Update Unreleased inherited",
        "b Remove Unreleased paused",
        "b Remove Unreleased plain",
        "b Remove Unreleased protected",
        "b Update Unreleased inherited",
    ];
    wait_for_held(&f, &held).await;
    assert!(f.b.relay.writes().iter().all(|write| write.name == "orphaned"));
    f.cli(["approve", "--all"]).await.success();
    f.host.wait_for(&heir, is_ready).await;
    assert_eq!(modes(&f, &inherited).await, ["second"; 2]);
    wait_for_no_tombstone(&f).await;
    assert_eq!((modes(&f, &plain).await.len(), modes(&f, &orphaned).await.len()), (0, 2));
}
