//! FederatedNamespaces, and the host as a member.

use federation_testkit::{Federation, condition, federated, is_ready, member_status, object};
use serde_json::{Value, json};

use super::fixtures::*;

fn namespace_object(name: &str) -> Value {
    object("v1", "Namespace", "", name)
}

fn gate(name: &str) -> Value {
    federated(&namespace_object(name), &["*"])
}

async fn wait_until_unfederated(f: &Federation, declared: &Value) {
    let is_unfederated = |object: &Value| {
        condition(object, "Propagation")["reason"] == "NamespaceNotFederated" && object["status"]["clusters"].is_null()
    };
    f.host.wait_for(declared, is_unfederated).await;
}

#[tokio::test]
async fn status_explains_what_a_namespace_keeps_out() {
    let f = two_members().start().await;
    let namespace = f.namespace().await;
    let target = settings(&namespace, "named");
    let named = f.host.create(&federated(&target, &["a", "b"])).await;
    let mut misnamed = gate(&namespace);
    misnamed["metadata"]["name"] = "other".into();
    f.host.create(&misnamed).await;
    let misnamed = f.host.wait_for(&misnamed, |object| condition(object, "Ready")["reason"] == "InvalidName").await;
    assert_mentions(&condition(&misnamed, "Ready")["message"], &namespace);
    assert!(misnamed["metadata"]["finalizers"].is_null());
    wait_until_unfederated(&f, &named).await;

    place(&f, &namespace_object(&namespace), &["a"]).await;
    assert_mentions(wait_for_reason(&f, &named, "b", "NamespaceNotFederated").await, "FederatedNamespace");
    f.host.wait_for(&named, |object| *member_status(object, "a") == json!({"name": "a"})).await;
    let selected = place(&f, &settings(&namespace, "selected"), &["*"]).await;
    assert_mentions(&condition(&selected, "Ready")["message"], "not placed there: b");
    assert_eq!(f.b.relay.writes().len(), 0);
}

#[tokio::test]
async fn an_early_copy_waits_for_its_namespace() {
    let f = two_members().start().await;
    let namespace = f.namespace().await;
    let late = f.a.relay.on(|request| request.is_write() && request.resource == "namespaces").stall();
    f.host.create(&gate(&namespace)).await;
    let declared = f.host.create(&federated(&settings(&namespace, "flags"), &["a"])).await;
    assert_mentions(wait_for_reason(&f, &declared, "a", "CreationFailed").await, "does not exist in the member");
    late.lift();
    f.host.wait_for(&declared, is_ready).await;
}

#[tokio::test]
async fn the_hosts_own_namespace_is_adopted_and_never_deleted() {
    let no_adoption = json!({"syncController": {"adoptResources": "Disabled"}});
    let f = two_members().members(&["host", "a"]).config(no_adoption).start().await;
    let namespace = namespace_object(&f.namespace().await);
    f.host.patch(&namespace, label("team", Some("shop"))).await;
    let placed = place(&f, &namespace, &["*"]).await;
    let target = settings(namespace["metadata"]["name"].as_str().unwrap(), "flags");
    let declared = place(&f, &target, &["*"]).await;
    assert_eq!(f.host.get(&namespace).await.unwrap()["metadata"]["labels"][MANAGED], "true");

    f.host.delete(&placed).await;
    f.host.wait_until_gone(&placed).await;
    wait_until_unfederated(&f, &declared).await;
    assert_eq!([f.a.get(&namespace).await, f.host.get(&target).await], [None, None]);
    let kept = f.host.get(&namespace).await.unwrap()["metadata"].take();
    assert_eq!(
        [&kept["labels"]["team"], &kept["labels"][MANAGED], &kept["deletionTimestamp"]],
        [&json!("shop"), &Value::Null, &Value::Null]
    );
}

#[tokio::test]
async fn orphaning_a_federated_namespace_keeps_what_is_in_it() {
    let (f, namespace) = start().await;
    let target = settings(&namespace, "flags");
    let declared = place(&f, &target, &["*"]).await;
    let copy = uid_in(&f.a, &target).await;

    // With its type off, the object learns of it only when the FederatedNamespace is long gone.
    let config = f.system_object("FederatedTypeConfig", "configmaps");
    f.host.patch(&config, json!({"spec": {"propagation": "Disabled"}})).await;
    f.host.wait_for(&config, |config| config["status"]["propagationController"] == "NotRunning").await;
    f.manager.stop().await;
    f.host.patch(&gate(&namespace), annotate("kubefed.io/orphan", Some("true"))).await;
    f.host.delete(&gate(&namespace)).await;
    f.manager.start();
    f.host.wait_until_gone(&gate(&namespace)).await;
    f.host.patch(&config, json!({"spec": {"propagation": "Enabled"}})).await;
    wait_until_unfederated(&f, &declared).await;
    assert_eq!(uid_in(&f.a, &target).await, copy);
    assert_no_deletes(&f);

    deliver(&f, &gate(&namespace)).await;
    f.host.wait_for(&declared, is_ready).await;
    assert_eq!(uid_in(&f.a, &target).await, copy);
    f.host.wait_for(&namespace_object(&namespace), |host| host["metadata"]["annotations"].is_null()).await;
}

#[tokio::test]
async fn deleting_a_host_namespace_removes_its_copies_unless_it_is_orphaned() {
    let (f, removed) = start().await;
    let kept = f.federated_namespace(&["*"]).await;
    f.host.patch(&gate(&kept), annotate("kubefed.io/orphan", Some("true"))).await;
    for namespace in [&removed, &kept] {
        place(&f, &settings(namespace, "flags"), &["*"]).await;
        f.host.delete(&namespace_object(namespace)).await;
    }
    for namespace in [&removed, &kept] {
        f.host.wait_until_gone(&gate(namespace)).await;
        f.host.wait_until_gone(&federated(&settings(namespace, "flags"), &[])).await;
    }
    assert_eq!(f.a.get(&namespace_object(&removed)).await, None);
    assert!(f.a.get(&settings(&kept, "flags")).await.unwrap()["metadata"]["labels"].is_null());
}

#[tokio::test]
async fn a_built_in_namespace_gates_but_is_never_synced() {
    let f = two_members().start().await;
    let placed = place(&f, &namespace_object("default"), &["a"]).await;
    // Another test orphans a FederatedNamespace of this name.
    let is_unmarked = |home: &Value| home["metadata"]["annotations"]["kubefed.io/keep-contents"].is_null();
    f.host.wait_for(&namespace_object("default"), is_unmarked).await;
    let target = settings("default", "flags");
    let declared = place(&f, &target, &["*"]).await;
    assert_eq!(declared["status"]["clusters"], json!([{"name": "a"}]));

    f.host.delete(&placed).await;
    wait_until_unfederated(&f, &declared).await;
    assert_eq!(f.a.get(&target).await, None);
    assert!(f.a.relay.writes().iter().all(|write| write.resource == "configmaps"));
}

#[tokio::test]
async fn losing_the_federated_namespace_crd_removes_nothing() {
    let f = two_members().start().await;
    // A CRD of its own, because the standard one serves the other tests.
    let group = format!("{}.kubefed.io", federation_testkit::unique("extra"));
    let definition = definition(&group, "v1", "FederatedNamespace");
    install(&f.host, &definition).await;
    let config = f.system_object("FederatedTypeConfig", "namespaces");
    f.host.patch(&config, json!({"spec": {"federatedType": {"group": group, "version": "v1"}}})).await;
    let namespace = f.namespace().await;
    let mut placed = gate(&namespace);
    placed["apiVersion"] = format!("{group}/v1").into();
    deliver(&f, &placed).await;
    let declared = place(&f, &settings(&namespace, "flags"), &["*"]).await;
    // Creation times are in whole seconds.
    f.settle().await;

    f.host.delete(&definition).await;
    f.host.wait_until_gone(&definition).await;
    install(&f.host, &definition).await;
    f.manager.restart().await;
    assert_mentions(wait_for_reason(&f, &declared, "a", "RemovalHeld").await, "lost with its CRD");
    f.settle().await;
    assert_no_deletes(&f);
}

#[tokio::test]
async fn a_mark_that_the_host_namespace_loses_or_gains_is_put_right() {
    const PROTECT_CONTENTS: &str = "kubefed.io/protect-contents";
    let (f, namespace) = start().await;
    let (home, marks) = (namespace_object(&namespace), json!({PROTECT_CONTENTS: "true"}));
    f.host.patch(&gate(&namespace), annotate("kubefed.io/protect", Some("true"))).await;
    f.host.wait_for(&home, |home| home["metadata"]["annotations"] == marks).await;

    // A restore of the host may change only the Namespace, as these edits do.
    for edit in [annotate(PROTECT_CONTENTS, None), annotate("kubefed.io/keep-contents", Some("true"))] {
        f.settle().await;
        f.host.patch(&home, edit).await;
        f.host.wait_for(&home, |home| home["metadata"]["annotations"] == marks).await;
    }
}

#[tokio::test]
async fn an_object_says_that_it_waits_for_the_finalizer_of_its_federated_namespace() {
    let f = two_members().start().await;
    let namespace = f.namespace().await;
    let adds_finalizer = |request: &federation_testkit::Request| {
        request.is_write() && request.resource == "federatednamespaces" && request.subresource.is_empty()
    };
    let refusal = f.host.relay.on(adds_finalizer).fail(403);
    f.host.create(&gate(&namespace)).await;
    // With the Namespace in the member, only the wait keeps the copy from being created.
    f.a.create(&namespace_object(&namespace)).await;
    let target = settings(&namespace, "flags");
    let declared = f.host.create(&federated(&target, &["a"])).await;

    let waiting = f.host.wait_for(&declared, |it| condition(it, "Ready")["reason"] == "WaitingForNamespace").await;
    assert_eq!(condition(&waiting, "Ready")["status"], "False");
    assert_mentions(&condition(&waiting, "Ready")["message"], &namespace);
    assert_eq!(f.a.get(&target).await, None);

    refusal.lift();
    // An edit ends the backoff.
    f.host.patch(&gate(&namespace), label("edited", Some("true"))).await;
    let delivered = f.host.wait_for(&declared, is_ready).await;
    assert_eq!(delivered["status"]["clusters"], json!([{"name": "a"}]));
    assert!(f.a.get(&target).await.is_some());
}
