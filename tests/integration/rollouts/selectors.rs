//! Edits that arrive together with a change of the selector, or with the policy's deletion.

use federation_testkit::{condition, eventually};
use serde_json::{Value, json};

use super::{fixtures::*, gated_policy, member_writes, wait_for_held};
use crate::releases::*;

fn select(app: &str) -> Value {
    json!({"spec": {"selector": {"matchLabels": {"app": app}}}})
}

#[tokio::test]
async fn a_mistyped_selector_lets_no_object_go_and_a_narrowed_one_lets_no_edit_through() {
    let (f, namespace) = start().await;
    let config = settings(&namespace, "app");
    let object = deliver(&f, &in_shop(&config, &["*"])).await;
    let other = deliver(&f, &in_shop(&settings(&namespace, "other"), &["*"])).await;
    let policy = gated_policy(&f, &namespace).await;
    let has_slipped = |found: &Value| condition(found, "Stalled")["reason"] == "SelectorSlip";
    f.forget_requests();
    f.host.patch(&policy, select("shpo")).await;
    f.host.patch(&object, set_mode("second")).await;
    f.host.wait_for(&policy, has_slipped).await;
    assert_mentions(rollout(&f, &policy, &["status"]).await.stdout, r#"app=shpo (did you mean "shop"?)"#);
    f.restart().await;
    f.host.patch(&other, set_mode("second")).await;
    wait_for_reason(&f, &other, "a", "RolloutPending").await;
    assert_eq!((member_writes(&f, "a"), member_writes(&f, "b")), (0, 0));

    f.host.patch(&policy, select("shop")).await;
    wait_for_phase(&f, &policy, "AwaitingApproval", 2).await;
    assert_eq!(modes(&f, &config).await, ["second", "first"]);
    rollout(&f, &policy, &["promote"]).await.success();
    rollout(&f, &policy, &["status"]).await.success();

    // A slip also ends when an object gets the label. The edit that came with it is then held.
    f.host.patch(&policy, select("blog")).await;
    f.host.patch(&object, set_mode("third")).await;
    f.host.wait_for(&policy, has_slipped).await;
    f.host.patch(&other, label("app", Some("blog"))).await;
    wait_for_held(&f, &["a Update Unreleased app", "b Update Unreleased app"]).await;
    wait_for_phase(&f, &policy, "Complete", 2).await;

    f.host.patch(&other, label("app", None)).await;
    let output = rollout(&f, &policy, &["status"]).await;
    assert!(!output.stdout.contains("Complete"), "{}", output.stdout);
    output.failure("selects no federated object");
    assert_eq!(modes(&f, &config).await, ["second"; 2]);
}

#[tokio::test]
async fn a_policy_that_reaches_no_member_is_no_success_and_an_undo_after_a_failure_is_one() {
    let (f, namespace) = start().await;
    let object = deliver(&f, &in_shop(&settings(&namespace, "app"), &[])).await;
    let policy = f.host.create(&policy(&namespace, json!({}))).await;
    rollout(&f, &policy, &["status"]).await.failure("releases nothing: no member gets");
    f.host.patch(&object, place_on(&["a"])).await;
    wait_for_member(&f, &policy, "a", "Done", 1).await;
    rollout(&f, &policy, &["status"]).await.success();

    f.host.patch(&object, json!({"spec": {"template": {"data": {"no spaces": ""}}}})).await;
    rollout(&f, &policy, &["status"]).await.failure("has failed");
    rollout(&f, &policy, &["undo"]).await.success();
    assert_mentions(rollout(&f, &policy, &["status"]).await.success(), "RolledBack: ");
}

#[tokio::test]
async fn what_a_deleted_policy_leaves_unreleased_is_held_and_shown() {
    let (f, namespace) = start().await;
    let config = settings(&namespace, "app");
    let object = deliver(&f, &in_shop(&config, &["*"])).await;
    let old = deliver(&f, &in_shop(&settings(&namespace, "old"), &["*"])).await;
    let policy = gated_policy(&f, &namespace).await;
    f.host.delete(&old).await;
    wait_for_phase(&f, &policy, "AwaitingApproval", 2).await;
    f.host.wait_until_gone(&old).await;

    // The manager has seen the deletion before the edit of the settled object comes.
    f.host.delete(&policy).await;
    wait_for_held(&f, &["b Remove Unreleased old"]).await;
    f.host.patch(&object, set_mode("second")).await;
    wait_for_held(&f, &["a Update Unreleased app", "b Remove Unreleased old", "b Update Unreleased app"]).await;
    assert_eq!(modes(&f, &config).await, ["first"; 2]);
    assert_mentions(wait_for_reason(&f, &object, "b", "UpdateHeld").await, "was deleted");

    f.host.patch(&object, set_mode("first")).await;
    let status = async || f.cli(["status"]).await.stdout;
    let has_only_old = |shown: &String| shown.contains("1 with problems") && shown.matches("Hold ").count() == 1;
    wait_for_held(&f, &["b Remove Unreleased old"]).await;
    assert_mentions(eventually("status shows the deleted object", status, has_only_old).await, "old");
}
