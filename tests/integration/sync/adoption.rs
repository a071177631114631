//! Objects that were in a member before us, or that belong to somebody else.

use federation_testkit::{federated, is_ready, member_status, object};
use serde_json::json;

use super::{fixtures::*, forecasts::*};

#[tokio::test]
async fn a_namesake_is_untouched_until_it_is_placed_and_adoption_is_on() {
    let adoption = |toggle| json!({"syncController": {"adoptResources": toggle}});
    let f = two_members().config(adoption("Disabled")).start().await;
    let namespace = f.federated_namespace(&["*"]).await;
    let target = workload("Deployment", &namespace, "x");
    let by_hand = f.a.create(&target).await;
    f.forget_requests();

    let elsewhere = place(&f, &target, &["b"]).await;
    f.host.delete(&elsewhere).await;
    f.host.wait_until_gone(&elsewhere).await;
    assert_eq!(f.a.relay.writes().len(), 0);

    let declared = f.host.create(&federated(&target, &["a"])).await;
    assert_mentions(wait_for_reason(&f, &declared, "a", "AlreadyExists").await, "adoption is off");
    assert!(f.a.get(&target).await.unwrap()["metadata"]["labels"].is_null());

    f.host.patch(&f.system_object("KubeFedConfig", "kubefed"), json!({"spec": adoption("Enabled")})).await;
    f.manager.restart().await;
    f.host.wait_for(&declared, is_propagated).await;
    let adopted = f.a.get(&target).await.unwrap();
    assert_eq!((uid(&adopted), &adopted["metadata"]["labels"][MANAGED]), (uid(&by_hand), &json!("true")));
}

#[tokio::test]
async fn an_adoption_that_would_change_a_value_is_held_until_somebody_allows_it() {
    let (f, namespace) = start().await;
    let mut declared = Vec::new();
    for name in ["deleted", "approved", "annotated", "corrected", "own", "configured"] {
        let mut own = settings(&namespace, name);
        own["data"]["mode"] = "the member's".into();
        f.a.create(&own).await;
        declared.push(federated(&settings(&namespace, name), &["a"]));
    }
    let mut service = object("v1", "Service", &namespace, "web");
    service["spec"] = json!({"selector": {"app": "web"}, "ports": [{"port": 80}]});
    let own_service = f.a.create(&service).await;
    assert_eq!(foretell(&f, &declared[0]).await, ["Held a"]);

    f.forget_requests();
    for declared in &declared {
        f.host.create(declared).await;
        let message = wait_for_reason(&f, declared, "a", "UpdateHeld").await;
        assert!(message.ends_with("values at /data/mode; see `federation holds`"), "{message}");
    }
    // A selector is one value, and a port with another number takes the place of the member's.
    let held_service = f.host.create(&federated(&service, &[])).await;
    for (spec, path) in [
        (json!({"selector": {"tier": "front"}}), "/spec/selector"),
        (json!({"selector": {"tier": null}, "ports": [{"port": 81}]}), "/spec/ports"),
    ] {
        let mut change = place_on(&["a"]);
        change["spec"]["template"] = json!({"spec": spec});
        f.host.patch(&held_service, change).await;
        assert_mentions(wait_for_reason(&f, &held_service, "a", "UpdateHeld").await, path);
    }
    assert_eq!(f.a.get(&service).await, Some(own_service));
    let mut sealed = settings(&namespace, "sealed");
    (sealed["immutable"], sealed["data"]["mode"]) = (true.into(), "the member's".into());
    f.a.create(&sealed).await;
    let sealed = f.host.create(&federated(&settings(&namespace, "sealed"), &["a"])).await;
    assert_mentions(wait_for_reason(&f, &sealed, "a", "UpdateHeld").await, "/data/mode");
    let hold = member_status(&f.host.get(&declared[0]).await.unwrap(), "a")["hold"].clone();
    assert_eq!((&hold["action"], &hold["causes"]), (&json!("Update"), &json!(["Adoption"])));

    f.host.delete(&declared[0]).await;
    f.host.wait_until_gone(&declared[0]).await;
    assert!(f.a.relay.writes().iter().all(|write| write.code == Some(409)), "{:?}", f.a.relay.writes());

    approve(&f, "approved").await;
    f.host.patch(&declared[2], annotate("kubefed.io/adopt", Some("Overwrite"))).await;
    f.a.patch(&settings(&namespace, "corrected"), json!({"data": {"mode": "first"}})).await;
    approve_own(&f, &declared[4]).await;
    for declared in &declared[1..5] {
        f.host.wait_for(declared, is_ready).await;
    }
    assert_eq!(f.a.get(&settings(&namespace, "configured")).await.unwrap()["data"]["mode"], "the member's");
    let overwrite = json!({"spec": {"syncController": {"adoptResources": "Overwrite"}}});
    f.host.patch(&f.system_object("KubeFedConfig", "kubefed"), overwrite).await;
    f.manager.restart().await;
    f.host.wait_for(&declared[5], is_ready).await;
    assert_eq!(f.a.get(&settings(&namespace, "deleted")).await.unwrap()["data"]["mode"], "the member's");
    assert_no_deletes(&f);
}

#[tokio::test]
async fn equal_objects_and_those_that_a_federation_wrote_are_adopted_with_no_hold() {
    let (f, namespace) = start().await;
    let mut web = workload("Deployment", &namespace, "web");
    web["spec"]["template"]["spec"]["containers"][0]["resources"] = json!({"requests": {"cpu": 0.5}});
    let mut secret = object("v1", "Secret", &namespace, "login");
    secret["stringData"] = json!({"user": "shop"});
    let mut service = object("v1", "Service", &namespace, "web");
    service["spec"] = json!({"type": "NodePort", "selector": {"app": "web"}, "ports": [{"port": 80}]});
    let differing = json!({"data": {"mode": "other"}});
    for (mut target, manager, difference) in [
        (web, "helm", json!({"spec": {"minReadySeconds": 5}})),
        (secret, "kubectl-create", label("team", Some("theirs"))),
        (service, "kubectl-create", annotate("note", Some("theirs"))),
        (settings(&namespace, "released"), "federation", differing.clone()),
        (settings(&namespace, "kubefeds"), "controller-manager", differing),
    ] {
        let own = f.a.as_manager(manager).create(&target).await;
        f.a.as_manager(manager).patch(&target, difference).await;
        target["metadata"]["labels"] = json!({"team": "shop"});
        assert_eq!(foretell(&f, &federated(&target, &["a"])).await, ["Adopt a"], "{target}");
        place(&f, &target, &["a"]).await;
        assert_eq!(uid_in(&f.a, &target).await, Some(uid(&own)));
    }
}

#[tokio::test]
async fn an_opt_out_stops_updates_and_deletion_and_its_end_is_noticed() {
    let (f, namespace) = start().await;
    let target = settings(&namespace, "flags");
    let declared = place(&f, &target, &["*"]).await;
    for member in [&f.a, &f.b] {
        member.patch(&target, label(MANAGED, Some("false"))).await;
    }
    f.host.patch(&declared, set_mode("second")).await;
    wait_for_reason(&f, &declared, "a", "ManagedLabelFalse").await;

    f.b.patch(&target, label(MANAGED, None)).await;
    f.b.wait_for(&target, |copy| copy["data"]["mode"] == "second").await;
    f.host.delete(&declared).await;
    f.host.wait_until_gone(&declared).await;
    assert_eq!(f.a.get(&target).await.unwrap()["data"]["mode"], "first");
    assert_eq!(f.b.get(&target).await, None);
}

#[tokio::test]
async fn an_opt_out_wins_against_a_write_that_is_already_under_way() {
    let (f, namespace) = start().await;
    let target = settings(&namespace, "flags");
    let declared = place(&f, &target, &["a", "b"]).await;
    let stalls = [&f.a, &f.b].map(|member| member.relay.on(|request| request.is_write()).stall());
    let mut update_a_and_delete_b = set_mode("second");
    update_a_and_delete_b["spec"]["placement"] = json!({"clusters": [{"name": "a"}]});
    f.host.patch(&declared, update_a_and_delete_b).await;
    for (member, stall) in [&f.a, &f.b].into_iter().zip(stalls) {
        stall.wait_for_hits(1).await;
        member.patch(&target, label(MANAGED, Some("false"))).await;
        stall.lift();
    }
    wait_for_reason(&f, &declared, "a", "ManagedLabelFalse").await;
    f.settle().await;
    for member in [&f.a, &f.b] {
        assert_eq!(member.get(&target).await.unwrap()["data"]["mode"], "first");
    }
}

#[tokio::test]
async fn another_federations_copy_is_a_reported_conflict() {
    let (f, namespace) = start().await;
    let mut theirs = settings(&namespace, "flags");
    theirs["metadata"]["labels"] = json!({MANAGED: "true"});
    theirs["metadata"]["annotations"] = json!({SOURCE: "north/some-uid/4"});
    let theirs = f.a.create(&theirs).await;
    let declared = f.host.create(&federated(&settings(&namespace, "flags"), &["*"])).await;
    assert_mentions(wait_for_reason(&f, &declared, "a", "OwnedElsewhere").await, "\"north\"");
    f.host.delete(&declared).await;
    f.host.wait_until_gone(&declared).await;
    assert_eq!(f.a.get(&theirs).await, Some(theirs));
}

#[tokio::test]
async fn a_stray_is_kept_and_a_successor_with_other_content_is_held() {
    let (f, namespace) = start().await;
    let target = settings(&namespace, "flags");
    let declared = place(&f, &target, &["a"]).await;
    f.manager.stop().await;
    f.host.patch(&declared, json!({"metadata": {"finalizers": null}})).await;
    f.host.delete(&declared).await;
    let mut from_kubefed = settings(&namespace, "old");
    from_kubefed["metadata"]["labels"] = json!({MANAGED: "true"});
    f.a.create(&from_kubefed).await;
    f.manager.start();
    f.manager.wait_for_log("has no federated object").await;
    f.a.wait_for(&from_kubefed, |copy| copy["metadata"]["labels"].is_null()).await;
    assert_eq!(f.a.get(&target).await.unwrap()["metadata"]["labels"][MANAGED], "true");

    // An operator that copies labels to what it creates puts ours back.
    f.a.patch(&from_kubefed, label(MANAGED, Some("true"))).await;
    f.settle().await;
    assert_eq!(f.a.get(&from_kubefed).await.unwrap()["metadata"]["labels"][MANAGED], "true");

    let mut successor = federated(&target, &["a"]);
    successor["spec"]["template"]["data"]["mode"] = "older".into();
    f.host.create(&successor).await;
    assert_mentions(wait_for_reason(&f, &successor, "a", "UpdateHeld").await, "another federated object");
    assert_eq!(f.a.get(&target).await.unwrap()["data"]["mode"], "first");
    f.a.patch(&target, annotate(SOURCE, None)).await;
    f.a.wait_for(&target, |copy| copy["data"]["mode"] == "older").await;
    assert_no_deletes(&f);
}

#[tokio::test]
async fn a_member_that_joins_again_without_its_labels_loses_nothing() {
    let (f, namespace) = start().await;
    let cluster = f.system_object("KubeFedCluster", "a");
    f.host.patch(&cluster, label("env", Some("prod"))).await;
    let target = settings(&namespace, "flags");
    let mut declared = federated(&target, &["*"]);
    declared["spec"]["placement"]["clusterSelector"] = json!({"matchLabels": {"env": "prod"}});
    f.host.create(&declared).await;
    let copy = f.a.wait_for(&target, |_| true).await;

    f.host.delete(&cluster).await;
    f.register(&f.a, f.a.relay.access()).await;
    wait_for_reason(&f, &declared, "a", "RemovalHeld").await;
    f.manager.restart().await;
    f.settle().await;
    f.host.patch(&cluster, label("env", Some("prod"))).await;
    f.host.wait_for(&declared, is_ready).await;
    assert_eq!(f.a.get(&target).await, Some(copy));
    assert_no_deletes(&f);
}

#[tokio::test]
async fn a_server_that_refuses_a_create_only_apply_gets_a_plain_create() {
    let (f, namespace) = start().await;
    let create_only = |request: &federation_testkit::Request| request.json()["metadata"]["resourceVersion"] == "1";
    let refusal =
        f.a.relay.on(create_only).fail_with(500, "resourceVersion should not be set on objects to be created");
    let target = settings(&namespace, "flags");
    let declared = place(&f, &target, &["a"]).await;
    edit(&f, &declared, json!({"spec": {"template": {"data": {"mode": null, "other": "x"}}}})).await;
    assert_eq!((refusal.hits(), &f.a.get(&target).await.unwrap()["data"]), (1, &json!({"other": "x"})));
}

#[tokio::test]
async fn an_object_that_inherits_our_marks_from_its_owner_is_no_stray() {
    let flags = ["--garbage-check-period=100ms", "--degraded-inertia=200ms"];
    let (f, namespace) = with_namespace(two_members().manager_flags(&flags)).await;
    let target = settings(&namespace, "owner");
    place(&f, &target, &["a"]).await;
    let owner = f.a.get(&target).await.unwrap()["metadata"].take();
    let marked = |name: &str| {
        let mut secret = federation_testkit::object("v1", "Secret", &namespace, name);
        secret["metadata"]["labels"] = owner["labels"].clone();
        secret["metadata"]["annotations"] = owner["annotations"].clone();
        secret
    };
    let (mut made, mut labelled) = (marked("made"), marked("labelled"));
    labelled["metadata"]["annotations"].take();
    for secret in [&mut made, &mut labelled] {
        secret["metadata"]["ownerReferences"] =
            json!([{"apiVersion": "v1", "kind": "ConfigMap", "name": "owner", "uid": owner["uid"]}]);
        *secret = f.a.as_manager("external-secrets").create(secret).await;
    }

    // It comes last over the same watch, so the others have been seen when it is reported.
    f.a.create(&marked("stray")).await;
    let only_the_stray = format!("Secret {namespace}/stray in a");
    let finding = wait_for_finding(&f, "GarbageDegraded", &only_the_stray).await;
    assert!(finding.ends_with(&format!("asks for: {only_the_stray}")), "{finding}");
    assert_mentions(f.cli(["doctor"]).await.stdout, &format!("are kept: {only_the_stray}\n"));
    assert_eq!([f.a.get(&made).await, f.a.get(&labelled).await], [Some(made), Some(labelled)]);
}
