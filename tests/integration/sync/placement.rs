//! Which members get a copy, and what overrides make of it.

use federation_testkit::{condition, federated, is_ready, member_status, object, unique};
use serde_json::json;

use super::fixtures::*;

#[tokio::test]
async fn copies_follow_the_labels_of_members() {
    let (f, namespace) = start().await;
    let [a, b] = ["a", "b"].map(|name| f.system_object("KubeFedCluster", name));
    f.host.patch(&a, label("env", Some("prod"))).await;
    let target = settings(&namespace, "flags");
    let mut declared = federated(&target, &["*"]);
    declared["spec"]["placement"]["clusterSelector"] = json!({"matchLabels": {"env": "prod"}});
    f.host.create(&declared).await;
    f.a.wait_for(&target, |_| true).await;
    assert_eq!(f.b.get(&target).await, None);

    f.forget_requests();
    f.host.patch(&b, label("env", Some("prod"))).await;
    f.host.patch(&a, label("env", None)).await;
    f.host.wait_for(&declared, |object| object["status"]["clusters"] == json!([{"name": "b"}])).await;
    assert_eq!(f.a.get(&target).await, None);
    assert_eq!(f.b.get(&target).await.unwrap()["data"], target["data"]);
    assert_eq!(f.a.relay.requests_where(|request| request.is_watch()).len(), 0, "a new label reopens no watch");
}

#[tokio::test]
async fn a_cluster_scoped_type_reaches_a_member_that_joins_later() {
    let f = two_members().start().await;
    let mut role = object("rbac.authorization.k8s.io/v1", "ClusterRole", "", &unique("reader"));
    role["rules"] = json!([{"apiGroups": [""], "resources": ["pods"], "verbs": ["get"]}]);
    place(&f, &role, &["*"]).await;
    f.join("c").await;
    assert_eq!(f.c.wait_for(&role, |_| true).await["rules"], role["rules"]);
}

#[tokio::test]
async fn overrides_apply_by_selector_and_then_by_name() {
    let (f, namespace) = start().await;
    let target = workload("Deployment", &namespace, "web");
    let mut declared = federated(&target, &["*"]);
    let image_path = "/spec/template/spec/containers/[name=main]/image";
    declared["spec"]["overrides"] = json!([
        {"clusterName": "b", "clusterOverrides": [{"path": "/spec/replicas", "value": 0}]},
        {"clusterSelector": {}, "clusterOverrides": [
            {"path": "/spec/replicas", "value": 1},
            {"path": image_path, "valueTemplate": "shop:${cluster.name}"},
        ]},
    ]);
    deliver(&f, &declared).await;
    for (member, replicas, expected_image) in [(&f.a, 1, "shop:a"), (&f.b, 0, "shop:b")] {
        let copy = member.get(&target).await.unwrap();
        assert_eq!((&copy["spec"]["replicas"], image(&copy)), (&json!(replicas), &json!(expected_image)));
    }
}

#[tokio::test]
async fn a_bad_override_keeps_its_members_last_good_copy_and_holds_up_no_other() {
    let (f, namespace) = start().await;
    let target = settings(&namespace, "flags");
    let declared = place(&f, &target, &["a", "b"]).await;
    let for_b = |operation| json!({"clusterName": "b", "clusterOverrides": [operation]});
    for (mode, overrides, words) in [
        ("twice", json!([{"clusterName": "b"}, {"clusterName": "b"}]), "both name cluster b"),
        ("missing", json!([for_b(json!({"path": "/spec/none", "value": 1}))]), "path /spec/none"),
        ("escape", json!([for_b(json!({"path": "/metadata", "value": {"namespace": "default"}}))]), "namespace"),
    ] {
        let mut patch = set_mode(mode);
        patch["spec"]["overrides"] = overrides;
        f.host.patch(&declared, patch).await;
        assert_mentions(wait_for_reason(&f, &declared, "b", "ApplyOverridesFailed").await, words);
        f.a.wait_for(&target, |copy| copy["data"]["mode"] == mode).await;
        assert_eq!(f.b.get(&target).await.unwrap()["data"]["mode"], "first");
    }
    assert_eq!(condition(&f.host.get(&declared).await.unwrap(), "Stalled")["status"], "True");
    assert_no_deletes(&f);
}

#[tokio::test]
async fn an_invalid_selector_touches_no_member_and_keeps_the_ledger() {
    let (f, namespace) = start().await;
    let target = settings(&namespace, "flags");
    let declared = place(&f, &target, &["*"]).await;
    f.forget_requests();

    let selector = |expressions| json!({"spec": {"placement": {"clusterSelector": {"matchExpressions": expressions}}}});
    f.host.patch(&declared, selector(json!([{"key": "env", "operator": "In", "values": []}]))).await;
    let failed = f
        .host
        .wait_for(&declared, |object| condition(object, "Propagation")["reason"] == "ComputePlacementFailed")
        .await;
    assert_mentions(&condition(&failed, "Propagation")["message"], "needs at least one value");
    assert!(["a", "b"].iter().all(|name| !member_status(&failed, name).is_null()));

    f.host.patch(&declared, selector(json!(null))).await;
    f.host.wait_for(&declared, is_ready).await;
    assert_eq!(f.a.relay.writes().len() + f.b.relay.writes().len(), 0);
}
