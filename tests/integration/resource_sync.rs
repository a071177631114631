//! Resource sync.

use federation_testkit::{Federation, config_map, federated, object};
use serde_json::{Value, json};

use crate::fixtures::*;

const FINDING: &str = "ResourceSyncDegraded";
const PASSWORD: &str = "aHVudGVyMi1odW50ZXIy";

async fn configure(f: &Federation, entries: Value) {
    f.host.patch(&f.system_object("KubeFedConfig", "kubefed"), json!({"spec": {"resourceSync": entries}})).await;
}

#[tokio::test]
async fn sources_are_kept_copied_and_nothing_else_is_overwritten_deleted_or_shown() {
    let flags = ["--degraded-inertia=2s", "--garbage-check-period=100ms", "--use-service-account-credentials"];
    let f = two_members().manager_flags(&flags).start().await;
    f.register(&f.host, f.host.relay.access()).await;
    let (system, shop) = (&f.system_namespace, &f.federated_namespace(&["a", "b"]).await);
    f.host.patch(&f.system_object("KubeFedCluster", "a"), label("tier", Some("edge"))).await;
    let bundle = |namespace: &str| config_map(namespace, "bundle", json!({"ca": "first", "old": "old"}));
    let pull = |namespace: &str| object("v1", "Secret", namespace, "pull");
    let mut secret = pull(system);
    secret["data"] = json!({"password": PASSWORD});
    f.host.create(&secret).await;
    let source = f.host.create(&bundle(system)).await;
    // In the way: somebody's own object, and one that bears the label of the federation and no more.
    let theirs = f.b.create(&config_map(shop, "bundle", json!({"ca": "theirs"}))).await;
    let mut labelled = config_map(shop, "bundle", json!({"ca": "KubeFed's"}));
    labelled["metadata"]["labels"] = json!({MANAGED: "true"});
    // Or else that type's controller would take the label off.
    let type_config = f.system_object("FederatedTypeConfig", "configmaps");
    f.host.patch(&type_config, json!({"spec": {"propagation": "Disabled"}})).await;
    f.host.wait_for(&type_config, |it| it["status"]["propagationController"] == "NotRunning").await;
    let labelled = f.a.create(&labelled).await;

    let entries = json!([
        {"kind": "ConfigMap", "name": "bundle", "hostNamespaces": [shop], "memberNamespaces": [shop, system]},
        {
            "kind": "Secret", "name": "pull", "hostNamespaces": [shop], "memberNamespaces": [shop],
            "clusterSelector": {"matchLabels": {"tier": "edge"}},
        },
    ]);
    configure(&f, entries).await;
    let message = wait_for_finding(&f, FINDING, "Secret pull (it lacks the annotation kubefed.io/allow-sync").await;
    assert!(!message.contains("bundle in host"), "{message}");
    for member in ["a", "b"] {
        wait_for_finding(&f, FINDING, &format!("ConfigMap {shop}/bundle in {member} (another object")).await;
    }
    assert_eq!((f.a.get(&labelled).await, f.b.get(&theirs).await), (Some(labelled), Some(theirs)));
    assert_eq!((f.host.get(&pull(shop)).await, f.host.get(&source).await), (None, Some(source)));

    f.host.patch(&secret, annotate("kubefed.io/allow-sync", Some("true"))).await;
    f.a.delete(&bundle(shop)).await;
    f.b.delete(&bundle(shop)).await;
    f.host.patch(&bundle(system), json!({"data": {"ca": "second", "old": null}})).await;
    let copies = [(&f.host, shop), (&f.a, shop), (&f.a, system), (&f.b, shop), (&f.b, system)];
    let copies_hold = async |data: Value| {
        for (site, namespace) in copies {
            site.wait_for(&bundle(namespace), |copy| copy["data"] == data).await;
        }
    };
    copies_hold(json!({"ca": "second"})).await;
    for site in [&f.host, &f.a] {
        site.wait_for(&pull(shop), |copy| copy["data"]["password"] == PASSWORD).await;
    }
    f.a.patch(&bundle(shop), json!({"data": {"ca": "by hand"}})).await;
    f.host.delete(&bundle(shop)).await;
    copies_hold(json!({"ca": "second"})).await;

    // A tenant's federated object of the same name gets nowhere, and its deletion takes nothing.
    let rival = f.host.create(&federated(&pull(shop), &["a"])).await;
    wait_for_reason(&f, &rival, "a", "OwnedElsewhere").await;
    f.host.delete(&rival).await;
    f.host.wait_until_gone(&rival).await;
    wait_for_no_finding(&f, FINDING).await;
    f.settle().await;
    f.manager.stop().await;
    f.forget_requests();
    f.manager.start_with_flags(&flags);
    f.a.relay.wait_for_request(|request| request.is_watch() && request.resource == "configmaps").await;
    f.settle().await;
    // Signing in to the controllers' accounts stores nothing.
    assert!(f.writes().iter().all(|(_, write)| write.subresource == "token"), "{:?}", f.writes());

    f.host.delete(&bundle(system)).await;
    f.host.patch(&f.system_object("KubeFedCluster", "a"), label("tier", None)).await;
    wait_for_finding(&f, FINDING, "ConfigMap bundle (it is not in the system namespace)").await;
    let strays = wait_for_finding(&f, "GarbageDegraded", "asks for").await;
    assert!(strays.ends_with(&format!("asks for: Secret {shop}/pull in a")), "{strays}");
    copies_hold(json!({"ca": "second"})).await;
    f.host.create(&bundle(system)).await;
    copies_hold(json!({"ca": "first", "old": "old"})).await;

    assert_eq!((f.a.get(&pull(shop)).await.is_some(), f.b.get(&pull(shop)).await), (true, None));
    assert!(f.writes().iter().all(|(_, write)| write.method != "DELETE"), "{:?}", f.writes());
    let config = f.host.get(&f.system_object("KubeFedConfig", "kubefed")).await.unwrap().to_string();
    assert!(!config.contains(PASSWORD) && !f.manager.log().contains(PASSWORD));
}
