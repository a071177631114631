//! What status, Events and the log say.

use federation_testkit::{Request, condition, eventually, federated, is_ready, member_status, object};
use serde_json::json;

use super::fixtures::*;

#[tokio::test]
async fn kubectl_wait_passes_only_once_every_member_has_the_edit() {
    let (f, namespace) = start().await;
    let declared = place(&f, &settings(&namespace, "flags"), &["*"]).await;
    let wait = |timeout| f.kubectl(["wait", "--for=condition=Ready", "fcm/flags", "-n", &namespace, timeout]);
    let stall = f.b.relay.on(Request::is_write).stall();
    let edited = f.host.patch(&declared, set_mode("second")).await;
    wait("--timeout=2s").await.failure("timed out");
    wait_for_reason(&f, &declared, "b", "Pending").await;
    let waiting = f.host.get(&declared).await.unwrap();
    assert_eq!(condition(&waiting, "Reconciling")["status"], "True");
    let table = f.kubectl(["get", "fcm", "-n", &namespace, "--no-headers"]).await.success();
    assert_eq!(table.split_whitespace().take(5).collect::<Vec<_>>(), ["flags", "False", "1", "2", "Pending"]);

    stall.lift();
    wait("--timeout=30s").await.success();
    let done = f.host.get(&declared).await.unwrap();
    assert_eq!((&done["spec"], &done["metadata"]["generation"]), (&edited["spec"], &edited["metadata"]["generation"]));
}

#[tokio::test]
async fn every_requested_member_is_listed_in_order_with_the_servers_words() {
    let (f, namespace) = start().await;
    let mut declared = federated(&workload("Deployment", &namespace, "web"), &["zebra", "b", "a"]);
    declared["spec"]["overrides"] =
        json!([{"clusterName": "b", "clusterOverrides": [{"path": "/spec/replicas", "value": -1}]}]);
    f.host.create(&declared).await;
    assert_mentions(wait_for_reason(&f, &declared, "b", "CreationFailed").await, "spec.replicas: Invalid value: -1");
    let reported = f.host.wait_for(&declared, |object| member_status(object, "a")["status"].is_null()).await;
    let clusters = reported["status"]["clusters"].as_array().unwrap();
    let listed: Vec<_> = clusters.iter().map(|entry| json!([entry["name"], entry["status"]])).collect();
    assert_eq!(json!(listed), json!([["a", null], ["b", "CreationFailed"], ["zebra", "UnknownCluster"]]));
    assert_eq!(condition(&reported, "Propagation")["reason"], "CheckClusters");

    let events = object("v1", "Event", &namespace, "");
    let warned = |events: &Vec<serde_json::Value>| events.iter().any(|event| event["reason"] == "CreationFailed");
    eventually("there is a warning", async || f.host.list(&events).await, warned).await;
}

#[tokio::test]
async fn a_condition_of_another_writer_is_kept() {
    let (f, namespace) = start().await;
    let declared = place(&f, &settings(&namespace, "flags"), &["a"]).await;
    let audited = json!({"type": "Audited", "status": "True"});
    f.host
        .patch_subresource(
            &declared,
            "status",
            json!([{"op": "add", "path": "/status/conditions/-", "value": audited}]),
        )
        .await;
    assert_eq!(*condition(&edit(&f, &declared, set_mode("second")).await, "Audited"), audited);
}

#[tokio::test]
async fn a_finalizer_that_cannot_be_added_or_removed_is_reported_and_waited_for() {
    let (f, namespace) = start().await;
    let adds_it = |request: &Request| request.is_write() && request.name == "flags" && request.subresource.is_empty();
    let denied = f.host.relay.on(adds_it).fail_with(403, "patch is forbidden");
    let target = settings(&namespace, "flags");
    let declared = f.host.create(&federated(&target, &["a"])).await;
    let reported =
        f.host.wait_for(&declared, |object| condition(object, "Ready")["reason"] == "EnsureFinalizerError").await;
    assert_mentions(&condition(&reported, "Ready")["message"], "patch is forbidden");
    assert_eq!(f.a.get(&target).await, None);
    denied.lift();
    f.host.wait_for(&declared, is_ready).await;

    let denied = f.host.relay.on(adds_it).fail_with(403, "patch is forbidden");
    f.host.delete(&declared).await;
    let says_why = |object: &serde_json::Value| {
        condition(object, "Ready")["message"].to_string().contains("finalizer is removed: patch is forbidden")
    };
    f.host.wait_for(&declared, says_why).await;
    denied.lift();
    f.host.wait_until_gone(&declared).await;
}
