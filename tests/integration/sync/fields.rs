//! We own the fields that we send, and no others.

use federation_testkit::{config_map, federated, object};
use serde_json::{Value, json};

use super::fixtures::*;

#[tokio::test]
async fn an_exported_deployment_takes_one_write_for_an_edit_and_then_rests() {
    let (f, namespace) = start().await;
    let target = workload("Deployment", &namespace, "web");
    f.host.create(&target).await;
    let exported = f.host.wait_for(&target, |live| !live["metadata"]["annotations"].is_null()).await;
    let mut declared = federated(&target, &["*"]);
    declared["spec"]["template"] = exported;
    // A member would collect a copy whose owner is in another cluster.
    declared["spec"]["template"]["metadata"]["ownerReferences"] =
        json!([{"apiVersion": "v1", "kind": "ConfigMap", "name": "release", "uid": "the-hosts"}]);
    deliver(&f, &declared).await;
    assert_eq!(f.a.get(&target).await.unwrap()["metadata"]["ownerReferences"], Value::Null);
    f.settle().await;

    f.forget_requests();
    edit(&f, &declared, set_image("shop:2")).await;
    f.a.wait_for(&target, |copy| copy["metadata"]["annotations"]["deployment.kubernetes.io/revision"] == "2").await;
    f.manager.restart().await;
    f.settle().await;
    for member in [&f.a, &f.b] {
        let stored = member.relay.writes().into_iter().filter(|write| write.code != Some(409)).count();
        assert_eq!((stored, image(&member.get(&target).await.unwrap())), (1, &json!("shop:2")));
    }
}

#[tokio::test]
async fn retained_replicas_never_leave_the_members_value() {
    let (f, namespace) = start().await;
    let stateful_sets = ExtraType::enable(&f, "apps", "StatefulSet").await;
    for kind in ["Deployment", "StatefulSet"] {
        let target = workload(kind, &namespace, &kind.to_lowercase());
        let mut declared = match kind {
            "Deployment" => federated(&target, &["*"]),
            _ => stateful_sets.federated(&target, &["*"]),
        };
        declared["spec"]["retainReplicas"] = true.into();
        deliver(&f, &declared).await;
        f.a.patch_subresource(&target, "scale", json!({"spec": {"replicas": 7}})).await;
        let mut changes = f.a.watch(&target).await;

        f.host.patch(&declared, json!({"spec": {"template": {"spec": {"replicas": 3}}}})).await;
        edit(&f, &declared, set_image("shop:2")).await;
        loop {
            let copy = changes.next().await.unwrap()["object"].take();
            assert_eq!(copy["spec"]["replicas"], 7, "{kind}");
            if image(&copy) == "shop:2" {
                break;
            }
        }
        assert_eq!(f.b.get(&target).await.unwrap()["spec"]["replicas"], 2, "{kind}: nobody scaled b");
    }
    f.settle().await;
    f.forget_requests();
    f.b.patch_subresource(&workload("Deployment", &namespace, "deployment"), "scale", json!({"spec": {"replicas": 1}}))
        .await;
    f.settle().await;
    assert_eq!(f.b.relay.writes().len(), 0, "scaling is no drift");
}

#[tokio::test]
async fn template_annotations_come_and_go_beside_local_ones() {
    let (f, namespace) = start().await;
    let target = settings(&namespace, "flags");
    let declared = place(&f, &target, &["a"]).await;
    f.a.patch(&target, json!({"metadata": {"annotations": {"local": "kept"}, "labels": {"local": "kept"}}})).await;
    for value in [Some("one"), Some("two"), None] {
        edit(&f, &declared, json!({"spec": {"template": annotate("team", value)}})).await;
        let metadata = f.a.get(&target).await.unwrap()["metadata"].take();
        assert_eq!(metadata["annotations"]["team"].as_str(), value);
        assert_eq!([&metadata["annotations"]["local"], &metadata["labels"]["local"]], ["kept", "kept"]);
    }
}

#[tokio::test]
async fn a_service_keeps_what_the_member_allocated() {
    let (f, namespace) = start().await;
    let mut target = object("v1", "Service", &namespace, "web");
    let http = json!({"name": "http", "port": 80});
    target["spec"] = json!({"type": "LoadBalancer", "externalTrafficPolicy": "Local", "ports": [http]});
    let declared = place(&f, &target, &["a"]).await;
    let allocated = async || {
        let spec = f.a.get(&target).await.unwrap()["spec"].take();
        [&spec["clusterIPs"], &spec["healthCheckNodePort"], &spec["ports"][0]["nodePort"]].map(Value::clone)
    };
    let set = async |spec: Value| edit(&f, &declared, json!({"spec": {"template": {"spec": spec}}})).await;
    let first = allocated().await;
    assert!(first.iter().all(|value| !value.is_null()));

    set(json!({"ports": [http, {"name": "https", "port": 443}]})).await;
    assert_eq!(allocated().await, first);
    set(json!({"ports": [{"name": "renamed", "port": 80}]})).await;
    assert_eq!(allocated().await, first);
    // The low end of the range is kept for ports that people choose.
    set(json!({"ports": [{"name": "renamed", "port": 80, "protocol": "TCP", "nodePort": 30007}]})).await;
    assert_eq!(allocated().await[2], 30007);
    set(json!({"type": "ClusterIP", "externalTrafficPolicy": null, "ports": [http]})).await;
    assert_eq!(allocated().await, [first[0].clone(), Value::Null, Value::Null]);
}

#[tokio::test]
async fn awkward_text_arrives_unchanged() {
    let (f, namespace) = start().await;
    let data = json!({"text": "\u{0}\u{7f}\u{85}\u{9f}\u{2028}\u{feff}\u{ffff} é 🦀 \"\\ \r\n\t/", "no": "yes", "octal": "0644"});
    let target = config_map(&namespace, "text", data.clone());
    place(&f, &target, &["a"]).await;
    assert_eq!(f.a.get(&target).await.unwrap()["data"], data);
}
