//! The garbage watcher.

use federation_testkit::{Site, federated, member_status, object, unique};
use serde_json::{Value, json};

use crate::fixtures::*;

const FINDING: &str = "GarbageDegraded";

/// Removes an APIService even if the test fails: while it is there, no namespace can be deleted.
struct BrokenApi(std::process::Command);

impl Drop for BrokenApi {
    fn drop(&mut self) {
        let _ = self.0.output();
    }
}

/// Registers an API whose Service does not exist, and returns its name.
async fn break_discovery(site: &Site, group: &str) -> String {
    let name = format!("v1.{group}");
    let mut api = object("apiregistration.k8s.io/v1", "APIService", "", &name);
    api["spec"] = json!({
        "group": group, "version": "v1", "groupPriorityMinimum": 1, "versionPriority": 1,
        "service": {"namespace": "default", "name": "absent"},
    });
    site.create(&api).await;
    name
}

#[tokio::test]
async fn garbage_is_named_and_left_alone_and_the_condition_goes_with_it() {
    let flags = [
        "--garbage-check-period=100ms",
        "--stuck-finalizer-age=1s",
        "--degraded-inertia=2s",
        "--use-service-account-credentials",
    ];
    let f = two_members().manager_flags(&flags).start().await;
    let namespace = f.federated_namespace(&["*"]).await;
    let [held, lost] = ["held", "lost"].map(|name| settings(&namespace, name));
    let finalizers = |list: Value| json!({"metadata": {"finalizers": list}});
    let (stuck, forgotten) = (place(&f, &held, &["*"]).await, place(&f, &lost, &["b"]).await);
    f.a.patch(&held, finalizers(json!(["example.com/hold"]))).await;
    f.host.delete(&stuck).await;
    f.b.wait_until_gone(&held).await;
    f.manager.stop().await;
    f.host.patch(&forgotten, finalizers(Value::Null)).await;
    f.host.delete(&forgotten).await;

    let group = format!("{}.example.com", unique("broken"));
    let mut broken = Vec::new();
    for site in [&f.host, &f.b] {
        let name = break_discovery(site, &group).await;
        broken.push(BrokenApi(f.kubectl_command(["--context", site.name(), "delete", "apiservice", &name])));
    }
    f.manager.start_with_flags(&flags);
    let expected = format!(
        "failing discovery, which holds up the deletion of namespaces: {group}/v1 in b, {group}/v1 in the host; \
         copies that nothing on the host asks for: ConfigMap {namespace}/lost in b; \
         deletions that do not finish: FederatedConfigMap {namespace}/held (waits for a)"
    );
    assert_eq!(wait_for_finding(&f, FINDING, &expected).await, expected);
    f.settle().await;
    assert!(f.b.get(&lost).await.is_some() && f.host.get(&stuck).await.is_some());

    // The Namespace is kept by that discovery, and by no finalizer of its contents.
    let home = federated(&object("v1", "Namespace", "", &f.federated_namespace(&["b"]).await), &[]);
    f.host.wait_for(&home, is_propagated).await;
    f.host.patch(&home, place_on(&[])).await;
    wait_for_reason(&f, &home, "b", "RemovalHeld").await;
    f.cli(["approve", "--all"]).await.success();
    let message = |found: &Value| member_status(found, "b")["message"].to_string();
    let told = message(&f.host.wait_for(&home, |found| message(found).contains("API discovery fails")).await);
    assert!(told.contains(&group) && !told.contains("finalizers"), "{told}");

    drop(broken);
    f.a.patch(&held, finalizers(Value::Null)).await;
    deliver(&f, &federated(&lost, &["b"])).await;
    wait_for_no_finding(&f, FINDING).await;
}
