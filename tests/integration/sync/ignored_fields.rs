//! `kubefed.io/ignore-fields`

use federation_testkit::{federated, member_status, object};
use serde_json::{Value, json};

use super::fixtures::*;

const IGNORE: &str = "kubefed.io/ignore-fields";

fn ignoring(target: &Value, paths: &str) -> Value {
    let mut declared = federated(target, &["*"]);
    declared["metadata"]["annotations"] = json!({IGNORE: paths});
    declared
}

#[tokio::test]
async fn an_ignored_field_is_set_at_creation_and_is_the_members_from_then_on() {
    let (f, namespace) = start().await;
    let target = workload("Deployment", &namespace, "web");
    let declared = deliver(&f, &ignoring(&target, "/spec/template/spec/containers/*/image")).await;
    let mut service = object("v1", "Service", &namespace, "web");
    service["spec"] = json!({"selector": {"app": "web"}, "ports": [{"port": 80}]});
    let declared_service = deliver(&f, &ignoring(&service, "spec.selector.slot")).await;
    let mut account = object("v1", "ServiceAccount", &namespace, "web");
    account["imagePullSecrets"] = json!([{"name": "ours"}]);
    let declared_account = deliver(&f, &ignoring(&account, "/imagePullSecrets")).await;

    let (member, secrets) = (f.a.as_manager("operator"), json!([{"name": "ours"}, {"name": "local"}]));
    member
        .patch(&target, json!([{"op": "replace", "path": "/spec/template/spec/containers/0/image", "value": "mine"}]))
        .await;
    member.patch(&service, json!({"spec": {"selector": {"slot": "blue"}}})).await;
    member.patch(&account, json!({"imagePullSecrets": secrets})).await;
    f.settle().await;
    f.forget_requests();
    f.manager.restart().await;
    f.settle().await;
    assert_eq!(f.a.relay.writes().len(), 0);
    assert_eq!(member_status(&f.host.get(&declared_service).await.unwrap(), "a")["lastDrift"], Value::Null);

    edit(&f, &declared, set_image("shop:2")).await;
    edit(&f, &declared_service, json!({"spec": {"template": {"spec": {"selector": {"app": "shop"}}}}})).await;
    edit(&f, &declared_account, json!({"spec": {"template": {"imagePullSecrets": null}}})).await;
    assert_eq!(image(&f.a.get(&target).await.unwrap()), "mine");
    assert_eq!(image(&f.b.get(&target).await.unwrap()), "shop:1");
    assert_eq!(f.a.get(&account).await.unwrap()["imagePullSecrets"], secrets);
    assert_eq!(f.b.get(&account).await.unwrap()["imagePullSecrets"], account["imagePullSecrets"]);
    member.patch(&service, json!({"spec": {"selector": {"app": "other"}}})).await;
    f.a.wait_for(&service, |copy| copy["spec"]["selector"] == json!({"app": "shop", "slot": "blue"})).await;

    f.host.patch(&declared, annotate(IGNORE, Some("spec/template"))).await;
    assert_mentions(wait_for_reason(&f, &declared, "a", "ComputeResourceFailed").await, "is no path");
    assert_eq!(image(&f.a.get(&target).await.unwrap()), "mine");
    f.host.patch(&declared, annotate(IGNORE, None)).await;
    f.a.wait_for(&target, |copy| image(copy) == "shop:2").await;
}
