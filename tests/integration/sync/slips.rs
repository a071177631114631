//! Slips of the hand. Each changes no copy, says what was meant, and ends when it is corrected or approved.

use federation_testkit::{Federation, condition, federated, is_ready, member_status};
use futures::future::join_all;
use serde_json::{Value, json};

use super::{fixtures::*, holds::*};

fn place_by(placement: Value) -> Value {
    json!([{"op": "replace", "path": "/spec/placement", "value": placement}])
}

fn override_for(member: &str) -> Value {
    json!({"spec": {"overrides": [{"clusterName": member, "clusterOverrides": [{"path": "/data/mode", "value": "own"}]}]}})
}

fn assert_no_member_writes(f: &Federation) {
    let writes = f.writes().into_iter().filter(|(site, _)| *site != "host");
    assert_eq!(Vec::from_iter(writes.map(|(site, write)| format!("{site} {} {}", write.method, write.path))), [""; 0]);
}

#[tokio::test]
async fn a_mistyped_edit_is_held_across_a_restart_and_ends_when_it_is_corrected() {
    let (f, namespace) = start().await;
    join_all(["a", "b"].map(|member| set_env(&f, member, Some("prod")))).await;
    let targets = config_maps(&namespace, "slip", 5);
    let declared = deliver_to_prod(&f, &targets).await;
    join_all(declared.iter().map(|object| f.host.wait_for(object, |it| it["status"]["placedClusters"] == 2))).await;
    edit(&f, &declared[2], place_by(place_on(&["a", "b"])["spec"]["placement"].take())).await;
    edit(&f, &declared[3], override_for("b")).await;
    f.forget_requests();

    let slips = [
        (place_by(selecting("prdo")), "RemovalHeld", r#"env=prdo (did you mean "prod"?)"#, place_by(selecting("prod"))),
        (place_by(json!({})), "RemovalHeld", "only `clusters: []` says nowhere", place_by(selecting("prod"))),
        (place_on(&["a", "bb"]), "RemovalHeld", r#""bb" (did you mean "b"?)"#, place_on(&["a", "b"])),
        (override_for("bb"), "UpdateHeld", r#""bb" (did you mean "b"?)"#, override_for("b")),
        (json!({"spec": {"template": null}}), "UpdateHeld", "spec.template is missing", set_mode("first")),
    ];
    // The first is made under a running manager, and the others are found by the next one.
    f.host.patch(&declared[0], slips[0].0.clone()).await;
    wait_for_reason(&f, &declared[0], "b", "RemovalHeld").await;
    f.manager.stop().await;
    join_all(declared.iter().zip(&slips).skip(1).map(|(object, (slip, ..))| f.host.patch(object, slip.clone()))).await;
    f.manager.start();
    for restarts in 0..3 {
        if restarts > 0 {
            f.manager.restart().await;
            f.settle().await;
        }
        for (object, (_, reason, words, _)) in declared.iter().zip(&slips) {
            assert_mentions(wait_for_reason(&f, object, "b", reason).await, words);
            assert!(!is_ready(&f.host.get(object).await.unwrap()));
        }
    }
    let listed = f.cli(["holds"]).await.success();
    for words in ["the copy would lose overrides", "federation approve", "--keep", "kubectl annotate --overwrite"] {
        assert_mentions(&listed, words);
    }

    for (object, (.., correction)) in declared.iter().zip(slips) {
        edit(&f, object, correction).await;
    }
    wait_for_holds(&f, &[]).await;
    assert_no_member_writes(&f);
}

#[tokio::test]
async fn an_editor_approves_the_holds_of_their_own_edit_and_the_selector_is_then_ready_for_no_members() {
    let (f, namespace) = start().await;
    join_all(["a", "b"].map(|member| set_env(&f, member, Some("prod")))).await;
    let targets = config_maps(&namespace, "moved", 1);
    let declared = &deliver_to_prod(&f, &targets).await[0];
    f.host.wait_for(declared, |it| it["status"]["placedClusters"] == 2).await;
    f.host.patch(declared, place_by(selecting("edge"))).await;
    wait_for_holds(&f, &["a Remove UnknownName 1", "b Remove UnknownName 1"]).await;

    let listed: Value = serde_json::from_str(&f.cli(["holds", "-o", "json"]).await.success()).unwrap();
    let command = listed["holds"][0]["copies"][0]["editorCommand"].as_str().unwrap();
    f.kubectl(command.split(' ').skip(1)).await.success();
    join_all([&f.a, &f.b].map(|member| member.wait_until_gone(&targets[0]))).await;
    let settled = f.host.wait_for(declared, is_ready).await;
    assert_eq!(condition(&settled, "Ready")["reason"], "NoMembers");

    // The annotation stays, as it would in Git, and approves nothing else.
    edit(&f, declared, place_by(selecting("prod"))).await;
    f.host.patch(declared, place_by(selecting("edge"))).await;
    wait_for_holds(&f, &["a Remove UnknownName 1", "b Remove UnknownName 1"]).await;
}

#[tokio::test]
async fn a_slip_in_a_federated_namespace_takes_nothing_that_is_in_it() {
    let (f, namespace) = start().await;
    let (home, target) = (federated_namespace(&namespace), settings(&namespace, "only"));
    place(&f, &target, &["*"]).await;
    f.forget_requests();
    f.host.patch(&home, place_on(&["a", "bb"])).await;
    wait_for_holds(&f, &["b Remove UnknownName 2"]).await;
    edit(&f, &home, place_on(&["a", "b"])).await;
    wait_for_holds(&f, &[]).await;
    assert_no_member_writes(&f);

    // The slip is remembered also where the Namespace itself is not ours to delete.
    f.b.patch(&namespace_object(&namespace), label(MANAGED, Some("false"))).await;
    wait_for_reason(&f, &home, "b", "ManagedLabelFalse").await;
    f.host.patch(&home, place_on(&["a", "soon"])).await;
    wait_for_holds(&f, &["b Remove UnknownName 2"]).await;
    let id = member_status(&f.host.get(&home).await.unwrap(), "b")["hold"]["id"].clone();
    f.host.patch(&home, annotate("kubefed.io/approve", id.as_str())).await;
    wait_until_all_gone(&f.b, &[target]).await;
    f.host.wait_for(&home, |home| member_status(home, "b").is_null()).await;
}

#[tokio::test]
async fn an_annotation_that_is_not_understood_is_reported_and_deletes_nothing() {
    let (f, namespace) = start().await;
    let targets = config_maps(&namespace, "kept", 3);
    let marks = [("kubefed.io/orphan", "yes"), ("kubefed.io/protect", "yes"), ("kubefed.io/protected", "true")];
    for (target, (key, value)) in targets.iter().zip(marks) {
        let mut object = federated(target, &["a"]);
        object["metadata"]["annotations"] = json!({key: value});
        assert_mentions(&condition(&deliver(&f, &object).await, "Ready")["message"], key);
        f.host.delete(&object).await;
    }
    wait_for_holds(&f, &["a Remove Protected 1", "a Remove Protected 1"]).await;
    wait_until_released(&f.a, &targets[0]).await;
    assert!(uids(&f.a, &targets).await.iter().all(Option::is_some));
    assert_no_deletes(&f);
}
