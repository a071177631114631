//! One indirect cause, many copies.

use super::*;

#[tokio::test]
async fn a_lost_label_holds_its_removals_over_all_types_until_it_is_back_or_they_are_approved() {
    let (f, namespace) = start().await;
    set_env(&f, "a", Some("prod")).await;
    // Neither type is over the limit by itself.
    let mut targets = config_maps(&namespace, "flags", 25);
    targets.extend((0..25).map(|number| object("v1", "Secret", &namespace, &format!("key-{number}"))));
    let declared = deliver_to_prod(&f, &targets).await;
    let before = uids(&f.a, &targets).await;

    f.manager.stop().await;
    set_env(&f, "a", None).await;
    f.manager.start();
    let held = wait_for_holds(&f, &["a Remove MemberLabels 50"]).await;
    assert_mentions(wait_for_reason(&f, &declared[0], "a", "RemovalHeld").await, "the member's labels");
    assert_mentions(f.cli(["holds"]).await.success(), &format!("- ConfigMap {namespace}/flags-0\n"));
    let metrics = f.manager.port("metrics").await;
    assert_eq!(metrics.metric(r#"federation_holds{kind="FederatedSecret"}"#).await, Some(25.0));
    let events = async || f.host.list(&object("v1", "Event", &namespace, "")).await;
    eventually("an Event tells of it", events, |all| all.iter().any(|event| event["reason"] == "RemovalHeld")).await;

    f.manager.restart().await;
    f.settle().await;
    assert_eq!(wait_for_holds(&f, &["a Remove MemberLabels 50"]).await, held);
    set_env(&f, "a", Some("prod")).await;
    wait_for_holds(&f, &[]).await;
    assert_eq!(uids(&f.a, &targets).await, before);
    assert_no_deletes(&f);

    set_env(&f, "a", None).await;
    let again = wait_for_holds(&f, &["a Remove MemberLabels 50"]).await;
    f.cli(["approve", &held[0]]).await.failure("there is no hold");
    f.cli(["approve", &again[0], "--dry-run"]).await.success();
    assert!(
        f.host
            .list(&object("v1", "ConfigMap", &f.system_namespace, ""))
            .await
            .iter()
            .all(|each| each["data"]["proceed"].is_null())
    );
    f.cli(["approve", &again[0]]).await.success();
    wait_until_all_gone(&f.a, &targets).await;
}

#[tokio::test]
async fn an_approval_counts_once_and_a_batch_stays_held_as_it_shrinks_unless_the_guard_is_off() {
    let (f, namespace) = start_with_limit(2).await;
    set_env(&f, "a", Some("prod")).await;
    let targets = config_maps(&namespace, "flags", 3);
    let declared = deliver_to_prod(&f, &targets).await;
    set_env(&f, "a", None).await;
    wait_for_holds(&f, &["a Remove MemberLabels 3"]).await;
    let mut copy = object("v1", "ConfigMap", &f.system_namespace, "copy");
    copy["metadata"]["labels"] = json!({"kubefed.io/approval": "v1", "kubefed.io/managed": "true"});
    let copy = f.host.create(&copy).await;
    f.cli(["approve", "--all"]).await.success();
    assert_eq!(f.host.get(&copy).await, Some(copy), "a copy is no spent approval");
    join_all(declared.iter().map(|each| f.host.wait_for(each, |it| it["status"]["clusters"].is_null()))).await;

    set_env(&f, "a", Some("prod")).await;
    join_all(declared.iter().map(|each| f.host.wait_for(each, |it| it["status"]["placedClusters"] == 1))).await;
    set_env(&f, "a", Some("prdo")).await;
    wait_for_holds(&f, &["a Remove MemberLabels 3"]).await;

    f.host.delete(&declared[0]).await;
    f.a.wait_until_gone(&targets[0]).await;
    f.host.patch(&declared[1], set_mode("second")).await;
    wait_for_reason(&f, &declared[1], "a", "RemovalHeld").await;
    wait_for_holds(&f, &["a Remove MemberLabels 2"]).await;
    assert!(uids(&f.a, &targets[1..]).await.iter().all(Option::is_some));

    f.host
        .patch(&f.system_object("KubeFedConfig", "kubefed"), json!({"spec": {"deletionGuard": {"enabled": false}}}))
        .await;
    wait_until_all_gone(&f.a, &targets).await;
}

#[tokio::test]
async fn what_owners_unplace_is_not_held_even_if_the_member_hears_of_it_late() {
    let (f, namespace) = start_with_limit(2).await;
    set_env(&f, "a", Some("prod")).await;
    let (moved, few) = (config_maps(&namespace, "moved", 3), config_maps(&namespace, "few", 2));
    let declared = deliver_to_prod(&f, &[&moved[..], &few[..]].concat()).await;

    set_env(&f, "b", Some("dev")).await;
    cut_off(&f, "a").await;
    for each in &declared[..3] {
        f.host.patch(each, json!({"spec": {"placement": selecting("dev")}})).await;
        wait_for_reason(&f, each, "a", "ClusterNotReady").await;
    }
    set_env(&f, "a", None).await;
    f.a.relay.resume();
    f.restart().await;
    wait_until_all_gone(&f.a, &[moved, few].concat()).await;
}

#[tokio::test]
async fn a_namespace_that_is_unplaced_or_deleted_stays_around_its_held_copies() {
    let (f, namespace) = start_with_limit(2).await;
    let mut targets = config_maps(&namespace, "flags", 3);
    join_all(targets.iter().map(|target| place(&f, target, &["*"]))).await;
    targets.push(namespace_object(&namespace));
    let before = uids(&f.b, &targets).await;

    f.host.patch(&federated_namespace(&namespace), place_on(&["b"])).await;
    let held = wait_for_holds(&f, &["a Remove NamespacePlacement 4"]).await;
    assert_no_deletes(&f);
    f.cli(["approve", &held[0]]).await.success();
    wait_until_all_gone(&f.a, &targets[..3]).await;
    wait_until_deleted(&f.a, &targets[3]).await;

    f.host.delete(&targets[3]).await;
    wait_for_holds(&f, &["b Remove NamespaceDeletion 4"]).await;
    f.cli(["approve", "--all", "--keep"]).await.success();
    assert_eq!(join_all(targets.iter().map(|target| wait_until_released(&f.b, target))).await, before);
    assert!(f.b.relay.requests_where(|request| request.method == "DELETE").is_empty());
}
