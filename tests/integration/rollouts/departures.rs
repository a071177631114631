//! Objects that lose their policy, and policies that come late.

use federation_testkit::{Process, condition, is_ready};
use serde_json::{Value, json};

use super::{fixtures::*, gated_policy, member_writes, wait_for_held};
use crate::releases::*;

fn is_free(found: &Value) -> bool {
    is_ready(found) && condition(found, "Released").is_null()
}

#[tokio::test]
async fn members_that_are_behind_are_held_when_the_label_or_the_policy_goes() {
    let (f, namespace) = start().await;
    let config = settings(&namespace, "app");
    let object = deliver(&f, &in_shop(&config, &["*"])).await;
    let policy = gated_policy(&f, &namespace).await;
    f.host.patch(&object, set_mode("second")).await;
    wait_for_phase(&f, &policy, "AwaitingApproval", 2).await;
    f.forget_requests();

    // With its label back, the object goes on where it was.
    f.host.patch(&object, label("app", None)).await;
    assert_mentions(wait_for_reason(&f, &object, "b", "UpdateHeld").await, r#"RolloutPolicy "shop""#);
    f.host.wait_for(&policy, |found| found["status"]["absent"][0] == uid(&object)).await;
    f.host.patch(&object, label("app", Some("shop"))).await;
    wait_for_reason(&f, &object, "b", "RolloutPending").await;
    wait_for_phase(&f, &policy, "AwaitingApproval", 2).await;
    let mut follower = Process::spawn(&mut f.cli_command(["rollout", "status", "shop", "-n", &namespace]));
    follower.wait_for_output("AwaitingApproval").await;
    rollout(&f, &policy, &["undo"]).await.success();
    rollout(&f, &policy, &["status"]).await.success();
    follower.wait().await.failure("was undone meanwhile");
    assert_eq!(modes(&f, &config).await, ["first"; 2]);

    // The policy goes while no manager runs, and a member joins.
    f.manager.stop().await;
    f.host.delete(&policy).await;
    f.manager.start_with_flags(&["--leader-elect=false"]);
    f.register(&f.c, f.c.relay.access()).await;
    wait_for_held(&f, &["a Update Unreleased app", "b Update Unreleased app", "c Update Unreleased app"]).await;
    assert_eq!(modes(&f, &config).await, ["first"; 2]);
    assert_eq!(member_writes(&f, "b"), 0);
    let predicted = f.cli(["diff"]).await;
    assert_mentions(&predicted.stdout, "has not passed the stages");

    f.cli(["approve", "--all"]).await.success();
    f.host.wait_for(&object, is_free).await;
    assert_eq!(modes(&f, &config).await, ["second"; 3]);
    edit(&f, &object, set_mode("third")).await;
}

#[tokio::test]
async fn an_edit_that_comes_with_the_loss_of_its_policy_is_held_until_it_is_taken_back_or_staged() {
    let (f, namespace) = start().await;
    let configs = ["edited", "narrowed", "settled"].map(|name| settings(&namespace, name));
    let mut objects = Vec::new();
    for config in &configs {
        objects.push(deliver(&f, &in_shop(config, &["*"])).await);
    }
    let policy = gated_policy(&f, &namespace).await;
    f.forget_requests();
    let mut both = set_mode("second");
    both["metadata"] = json!({"labels": {"app": null}});
    f.host.patch(&objects[0], both).await;
    let output = rollout(&f, &policy, &["status"]).await;
    assert!(!output.stdout.contains("Complete"), "{output:?}");
    output.failure("and are held: federatedconfigmaps/edited");
    wait_for_held(&f, &["a Update Unreleased edited", "b Update Unreleased edited"]).await;
    f.host.patch(&objects[0], set_mode("first")).await;
    f.host.wait_for(&objects[0], is_free).await;
    rollout(&f, &policy, &["status"]).await.success();

    // The hold of an object that is still selected is no success either.
    f.host.patch(&objects[2], place_on(&["a", "bb"])).await;
    wait_for_reason(&f, &objects[2], "b", "RemovalHeld").await;
    rollout(&f, &policy, &["status"]).await.failure("wait for an approval: federatedconfigmaps/settled");
    edit(&f, &objects[2], place_on(&["a", "b"])).await;

    f.host.patch(&objects[1], set_mode("second")).await;
    wait_for_phase(&f, &policy, "AwaitingApproval", 2).await;
    f.host.patch(&objects[0], label("app", Some("blog"))).await;
    f.host.patch(&policy, json!({"spec": {"selector": {"matchLabels": {"app": "blog"}}}})).await;
    f.host.wait_for(&objects[2], is_free).await;
    wait_for_held(&f, &["b Update Unreleased narrowed"]).await;

    // Another policy takes the object through its own stages.
    let mut successor = crate::releases::policy(&namespace, json!({"stages": policy["spec"]["stages"]}));
    successor["metadata"]["name"] = json!("successor");
    f.host.create(&successor).await;
    wait_for_phase(&f, &successor, "AwaitingApproval", 1).await;
    wait_for_held(&f, &[]).await;
    assert_eq!(member_writes(&f, "b"), 0);
    rollout(&f, &successor, &["promote"]).await.success();
    f.b.wait_for(&configs[1], |copy| copy["data"]["mode"] == "second").await;
}

#[tokio::test]
async fn an_edit_that_follows_the_creation_of_a_policy_is_staged_although_the_watch_lags() {
    let (f, namespace) = start().await;
    let config = settings(&namespace, "app");
    let object = deliver(&f, &in_shop(&config, &["*"])).await;
    let lag = f.host.relay.on(|request| request.is_watch() && request.resource == "rolloutpolicies").stall();
    f.restart().await;
    lag.wait_for_hits(1).await;
    f.b.patch(&config, json!({"data": {"mode": "by hand"}})).await;
    f.b.wait_for(&config, |copy| copy["data"]["mode"] == "first").await;

    let gate = json!({"name": "all", "clusterSelector": {}, "approval": true});
    let policy = f.host.create(&policy(&namespace, json!({"stages": [gate]}))).await;
    f.host.patch(&object, set_mode("second")).await;
    f.settle().await;
    assert_eq!(modes(&f, &config).await, ["first"; 2]);
    lag.lift();
    wait_for_phase(&f, &policy, "AwaitingApproval", 1).await;
    assert_eq!(modes(&f, &config).await, ["first"; 2]);
}

#[tokio::test]
async fn the_policies_are_listed_once_for_a_creation_or_an_edit_and_not_after_a_restart() {
    let (f, namespace) = start().await;
    let lists = || {
        let lists = f.host.relay.requests_where(|it| it.is_list() && it.resource == "rolloutpolicies");
        lists.iter().filter(|list| list.namespace == namespace).count()
    };
    f.settle().await;
    f.forget_requests();
    let config = settings(&namespace, "app");
    let object = deliver(&f, &in_shop(&config, &["*"])).await;
    assert_eq!(lists(), 1);
    edit(&f, &object, set_mode("second")).await;
    f.restart().await;
    f.b.patch(&config, json!({"data": {"mode": "by hand"}})).await;
    f.b.wait_for(&config, |copy| copy["data"]["mode"] == "second").await;
    f.settle().await;
    assert_eq!(lists(), 2);
}
