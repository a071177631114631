//! Changes made in a member.

use federation_testkit::{Federation, is_ready, member_status, object};
use serde_json::{Value, json};

use super::fixtures::*;

async fn edit_by_hand_and_see_it_undone(f: &Federation, target: &Value, restart: bool) {
    let container = "/spec/template/spec/containers/0";
    for change in [
        json!([{"op": "replace", "path": format!("{container}/image"), "value": "other"}]),
        json!([{"op": "add", "path": format!("{container}/args/-"), "value": "--debug"}]),
        json!([{"op": "remove", "path": format!("{container}/args")}]),
        json!([{"op": "replace", "path": "/spec/replicas", "value": 0}]),
        json!([{"op": "remove", "path": "/metadata/labels"}]),
    ] {
        let before = f.a.get(target).await.unwrap();
        if restart {
            f.manager.stop().await;
        }
        f.a.patch(target, change).await;
        if restart {
            f.manager.start();
        }
        let essence = |copy: &Value| json!([copy["spec"], copy["metadata"]["labels"], copy["metadata"]["uid"]]);
        f.a.wait_for(target, |copy| essence(copy) == essence(&before)).await;
    }
}

#[tokio::test]
async fn changes_to_our_fields_are_undone_and_additions_stay() {
    let (f, namespace) = start().await;
    let target = workload("Deployment", &namespace, "web");
    place(&f, &target, &["a"]).await;
    f.settle().await;

    let local = json!([{"name": "LOCAL", "value": "1"}]);
    f.a.patch(&target, json!([{"op": "add", "path": "/spec/template/spec/containers/0/env", "value": local}])).await;
    f.forget_requests();
    f.settle().await;
    assert_eq!(f.a.relay.writes().len(), 0);
    edit_by_hand_and_see_it_undone(&f, &target, false).await;
    edit_by_hand_and_see_it_undone(&f, &target, true).await;

    let deleted = uid_in(&f.a, &target).await;
    f.a.delete(&target).await;
    f.a.wait_for(&target, |copy| Some(uid(copy)) != deleted).await;
}

#[tokio::test]
async fn a_secret_is_repaired_however_its_value_was_changed() {
    let (f, namespace) = start().await;
    let secret = |password| {
        let mut secret = object("v1", "Secret", &namespace, "login");
        secret["stringData"] = json!({"password": password});
        secret
    };
    let target = secret("right");
    place(&f, &target, &["a"]).await;
    let is_right = |copy: &Value| copy["data"]["password"] == "cmlnaHQ=";

    f.forget_requests();
    f.a.patch(&target, json!({"data": {"password": "d3Jvbmc="}})).await;
    f.a.wait_for(&target, is_right).await;
    for password in ["wrong", "wrong again"] {
        assert!(!is_right(&f.a.apply(&secret(password)).await));
        f.a.wait_for(&target, is_right).await;
    }
    f.settle().await;
    let writes = f.host.relay.writes();
    assert!(writes.len() <= 3, "a repair costs the host no more than its record in status: {writes:#?}");
}

#[tokio::test]
async fn a_port_whose_number_was_changed_is_put_back() {
    let (f, namespace) = start().await;
    let mut target = object("v1", "Service", &namespace, "web");
    target["spec"] = json!({"type": "NodePort", "ports": [{"name": "http", "port": 80}]});
    place(&f, &target, &["a"]).await;
    let local = json!({"name": "debug", "port": 90});
    let before = f.a.patch(&target, json!([{"op": "add", "path": "/spec/ports/-", "value": local}])).await;

    f.a.patch(&target, json!([{"op": "replace", "path": "/spec/ports/0/port", "value": 81}])).await;
    let ports = |service: &Value| {
        let mut ports = service["spec"]["ports"].as_array().unwrap().clone();
        ports.sort_by_key(|port| port["port"].as_i64());
        ports
    };
    f.a.wait_for(&target, |copy| ports(copy) == ports(&before)).await;
}

#[tokio::test]
async fn a_writer_that_keeps_fighting_is_named_in_status() {
    let (f, namespace) = start().await;
    let target = settings(&namespace, "flags");
    let declared = place(&f, &target, &["a"]).await;
    let rival = f.a.as_manager("stubborn-operator");
    for _ in 0..30 {
        rival.patch(&target, json!({"data": {"mode": "mine"}})).await;
        f.a.wait_for(&target, |copy| copy["data"]["mode"] == "first").await;
    }
    assert_mentions(wait_for_reason(&f, &declared, "a", "UpdateFailed").await, "stubborn-operator");
    let after_truce = f.host.wait_for(&declared, is_ready).await;
    let entry = member_status(&after_truce, "a");
    let last_drift = json!({"manager": "stubborn-operator", "time": entry["lastDrift"]["time"]});
    assert_eq!(*entry, json!({"name": "a", "lastDrift": last_drift}));
}

#[tokio::test]
async fn an_autoscaler_that_is_scaled_back_again_and_again_is_named_with_the_remedy() {
    let (f, namespace) = start().await;
    let target = workload("Deployment", &namespace, "web");
    let declared = place(&f, &target, &["a"]).await;
    f.a.wait_for(&target, |copy| copy["status"]["replicas"] == 2).await;
    // This is how often a HorizontalPodAutoscaler acts.
    let mut turns = tokio::time::interval(std::time::Duration::from_secs(15));
    turns.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
    for _ in 0..4 {
        turns.tick().await;
        f.a.as_manager("autoscaler").patch_subresource(&target, "scale", json!({"spec": {"replicas": 5}})).await;
        f.a.wait_for(&target, |copy| copy["spec"]["replicas"] == 2).await;
    }
    let message = wait_for_reason(&f, &declared, "a", "UpdateFailed").await;
    assert!(message.contains("\"autoscaler\"") && message.contains("spec.retainReplicas"), "{message}");
    edit(&f, &declared, json!({"spec": {"retainReplicas": true}})).await;
}

#[tokio::test]
async fn a_copy_deleted_while_the_watch_was_down_comes_back() {
    let (f, namespace) = start().await;
    let target = settings(&namespace, "flags");
    place(&f, &target, &["a"]).await;
    let blind = f.a.relay.on(|request| request.resource == "configmaps" && request.name.is_empty()).stall();
    f.a.relay.cut_connections();
    blind.wait_for_hits(1).await;
    f.a.delete(&target).await;
    blind.lift();
    f.a.wait_for(&target, |_| true).await;
}
