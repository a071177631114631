//! Pausing, and undoing what people added.

use serde_json::{Value, json};

use super::fixtures::*;

const PAUSED: &str = "kubefed.io/paused";

#[tokio::test]
async fn a_pause_stops_writes_and_deletion_and_reports_the_difference() {
    let (f, namespace) = start().await;
    let target = settings(&namespace, "flags");
    let declared = place(&f, &target, &["*"]).await;
    let cluster = f.system_object("KubeFedCluster", "a");
    let mode_in_a = async || f.a.get(&target).await.unwrap()["data"]["mode"].take();

    for (site, holder, name) in [
        (&f.host, &declared, "the federated object"),
        (&f.host, &cluster, "the KubeFedCluster"),
        (&f.a, &target, "the copy"),
    ] {
        let before = mode_in_a().await;
        site.patch(holder, annotate(PAUSED, Some("true"))).await;
        f.settle().await;
        f.host.patch(&declared, set_mode(name)).await;
        assert_mentions(
            wait_for_reason(&f, &declared, "a", "Paused").await,
            &format!("differs from what would be written, but {name}"),
        );
        assert_eq!(mode_in_a().await, before);
        site.patch(holder, annotate(PAUSED, None)).await;
        f.host.wait_for(&declared, is_propagated).await;
        assert_eq!(mode_in_a().await, name);
    }

    f.host.patch(&cluster, annotate(PAUSED, Some("true"))).await;
    f.host.delete(&declared).await;
    assert_mentions(wait_for_reason(&f, &declared, "a", "Paused").await, "is to be removed");
    f.b.wait_until_gone(&target).await;
    assert!(f.a.get(&target).await.is_some());
    f.host.patch(&cluster, annotate(PAUSED, None)).await;
    f.host.wait_until_gone(&declared).await;
}

#[tokio::test]
async fn on_request_fields_added_by_hand_go_and_those_of_controllers_stay() {
    let (f, namespace) = start().await;
    let target = workload("Deployment", &namespace, "web");
    let declared = place(&f, &target, &["a"]).await;
    let by_hand = async |arguments: &[&str]| {
        f.kubectl([&["--context=a", "-n", &namespace], arguments].concat()).await.success();
    };
    f.a.as_manager("mesh-controller").patch(&target, label("mesh", Some("on"))).await;
    by_hand(&["label", "deployment/web", "debug=on"]).await;
    by_hand(&["annotate", "deployment/web", "note=kept"]).await;

    f.host.patch(&declared, annotate("kubefed.io/foreign-fields", Some("Remove"))).await;
    f.a.wait_for(&target, |copy| copy["metadata"]["labels"] == json!({MANAGED: "true", "mesh": "on"})).await;
    // It takes two writes to drop a field, and a busy object changes between them.
    f.settle().await;
    let second_write = f.a.relay.on(|request| request.parameter("force").is_some()).times(1).fail(409);
    by_hand(&["set", "env", "deployment/web", "DEBUG=1"]).await;
    second_write.wait_for_hits(1).await;
    let has_no_env = |copy: &Value| copy["spec"]["template"]["spec"]["containers"][0]["env"].is_null();
    let copy = f.a.wait_for(&target, has_no_env).await;
    assert_eq!((&copy["metadata"]["annotations"]["note"], image(&copy)), (&json!("kept"), &json!("shop:1")));
    f.settle().await;
}
