//! Objects and waits that the controller tests share.

use std::time::{Duration, Instant};

use federation_testkit::{
    Cluster, Federation, Setup, Site, condition, config_map, consistently, federated, is_ready, member_status, object,
    unique,
};
use serde_json::{Value, json};

use crate::BINARY;

pub const MANAGED: &str = "kubefed.io/managed";
pub const SOURCE: &str = "kubefed.io/source";

/// Members a and b, which are enough for most tests.
pub fn two_members() -> Setup {
    Federation::setup(BINARY).fast_join().members(&["a", "b"])
}

/// A running federation of a and b, and a namespace that is placed on both.
pub async fn start() -> (Federation, String) {
    with_namespace(two_members()).await
}

pub async fn with_namespace(setup: Setup) -> (Federation, String) {
    let federation = setup.start().await;
    let namespace = federation.federated_namespace(&["*"]).await;
    (federation, namespace)
}

pub fn settings(namespace: &str, name: &str) -> Value {
    config_map(namespace, name, json!({"mode": "first"}))
}

pub fn workload(kind: &str, namespace: &str, name: &str) -> Value {
    let mut workload = object("apps/v1", kind, namespace, name);
    workload["spec"] = json!({
        "replicas": 2,
        "selector": {"matchLabels": {"app": name}},
        "template": {
            "metadata": {"labels": {"app": name}},
            "spec": {"containers": [{"name": "main", "image": "shop:1", "args": ["serve"], "env": []}]},
        },
    });
    workload
}

pub fn image(workload: &Value) -> &Value {
    &workload["spec"]["template"]["spec"]["containers"][0]["image"]
}

pub fn uid(object: &Value) -> String {
    object["metadata"]["uid"].as_str().unwrap().to_owned()
}

pub async fn uid_in(cluster: &Cluster, target: &Value) -> Option<String> {
    cluster.get(target).await.as_ref().map(uid)
}

/// Whether every member has this generation. With no kubelet, a workload gets no further.
pub fn is_propagated(federated: &Value) -> bool {
    let propagation = condition(federated, "Propagation");
    propagation["status"] == "True" && propagation["observedGeneration"] == federated["metadata"]["generation"]
}

/// Federates `target`, and returns the federated object once it is propagated.
pub async fn place(federation: &Federation, target: &Value, members: &[&str]) -> Value {
    deliver(federation, &federated(target, members)).await
}

pub async fn deliver(federation: &Federation, federated: &Value) -> Value {
    federation.host.wait_for(&federation.host.create(federated).await, is_propagated).await
}

/// Patches a federated object, and waits until it is propagated at the new generation.
pub async fn edit(federation: &Federation, federated: &Value, patch: Value) -> Value {
    federation.host.patch(federated, patch).await;
    federation.host.wait_for(federated, is_propagated).await
}

pub fn set_mode(mode: &str) -> Value {
    json!({"spec": {"template": {"data": {"mode": mode}}}})
}

pub fn set_image(image: &str) -> Value {
    json!([{"op": "replace", "path": "/spec/template/spec/template/spec/containers/0/image", "value": image}])
}

pub fn place_on(members: &[&str]) -> Value {
    json!({"spec": {"placement": {"clusters": members.iter().map(|name| json!({"name": name})).collect::<Value>()}}})
}

pub fn label(key: &str, value: Option<&str>) -> Value {
    json!({"metadata": {"labels": {key: value}}})
}

pub fn annotate(key: &str, value: Option<&str>) -> Value {
    json!({"metadata": {"annotations": {key: value}}})
}

/// Waits until the member has this reason at the current generation, and returns the message.
pub async fn wait_for_reason(federation: &Federation, federated: &Value, member: &str, reason: &str) -> String {
    let has_reason = |object: &Value| {
        member_status(object, member)["status"] == reason
            && object["status"]["observedGeneration"] == object["metadata"]["generation"]
    };
    let object = federation.host.wait_for(federated, has_reason).await;
    member_status(&object, member)["message"].as_str().unwrap().to_owned()
}

/// Waits until this condition of the KubeFedConfig mentions `words`, and returns its message.
pub async fn wait_for_finding(federation: &Federation, type_: &str, words: &str) -> String {
    let message = |config: &Value| condition(config, type_)["message"].as_str().unwrap_or_default().to_owned();
    let config = federation.system_object("KubeFedConfig", "kubefed");
    message(&federation.host.wait_for(&config, |config| message(config).contains(words)).await)
}

pub async fn wait_for_no_finding(federation: &Federation, type_: &str) {
    let config = federation.system_object("KubeFedConfig", "kubefed");
    federation.host.wait_for(&config, |config| condition(config, type_).is_null()).await;
}

/// Makes a member unreachable, and waits until the manager has noticed.
pub async fn cut_off(federation: &Federation, member: &str) {
    federation.site(member).relay.refuse();
    federation.host.wait_for(&federation.system_object("KubeFedCluster", member), |cluster| !is_ready(cluster)).await;
}

/// As [`cut_off`], but the agent of a pull member vanishes too, and reports nothing.
pub async fn lose_touch(federation: &Federation, member: &str) {
    federation.site(member).wire.refuse();
    cut_off(federation, member).await;
}

pub fn regain_touch(member: &Site) {
    member.relay.resume();
    member.wire.resume();
}

pub fn assert_no_deletes(federation: &Federation) {
    for member in federation.members() {
        let deletes = member.relay.requests_where(|request| request.method == "DELETE");
        assert!(deletes.is_empty(), "{} got {deletes:?}", member.name());
    }
}

/// How many more statuses a delivery that began at `started` may have cost. The manager waits a second for all members,
/// and then writes what it knows. A busy machine may take that long.
pub fn interim_statuses(started: Instant) -> usize {
    started.elapsed().as_secs() as usize
}

/// [`assert_no_deletes`], for longer than the manager waits for further edits before it permits a removal.
pub async fn assert_no_deletes_follow(federation: &Federation) {
    let deletes = async || federation.members().map(|it| it.relay.requests_where(|it| it.method == "DELETE"));
    let are_none = |deletes: &[Vec<_>; 3]| deletes.iter().all(Vec::is_empty);
    consistently(Duration::from_secs(3), "nothing is deleted", deletes, are_none).await;
}

#[track_caller]
pub fn assert_mentions(text: impl ToString, words: &str) {
    let text = text.to_string();
    assert!(text.contains(words), "{words:?} is not in {text:?}");
}

/// A namespaced, schemaless CRD that serves one version.
pub fn definition(group: &str, version: &str, kind: &str) -> Value {
    let plural = format!("{}s", kind.to_lowercase());
    let mut definition =
        object("apiextensions.k8s.io/v1", "CustomResourceDefinition", "", &format!("{plural}.{group}"));
    definition["spec"] = json!({
        "group": group,
        "scope": "Namespaced",
        "names": {"kind": kind, "plural": plural},
        "versions": [{
            "name": version, "served": true, "storage": true, "subresources": {"status": {}},
            "schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}},
        }],
    });
    definition
}

pub async fn install(cluster: &Cluster, definition: &Value) {
    cluster.apply(definition).await;
    let spec = &definition["spec"];
    let [group, version, plural] =
        [&spec["group"], &spec["versions"][0]["name"], &spec["names"]["plural"]].map(|part| part.as_str().unwrap());
    cluster.wait_for(&format!("/apis/{group}/{version}/{plural}"), |_| true).await;
}

/// A type that is enabled with a federated CRD of its own. That CRD validates nothing, so it also stores nonsense.
/// It outlasts its test, so every test gives kubectl a short name or a group, never a bare federated kind.
pub struct ExtraType {
    pub definition: Value,
}

impl ExtraType {
    pub async fn enable(federation: &Federation, group: &str, kind: &str) -> Self {
        let federated_group = format!("{}.kubefed.io", unique("extra"));
        let definition = definition(&federated_group, "v1", &format!("Federated{kind}"));
        install(&federation.host, &definition).await;

        let plural = format!("{}s", kind.to_lowercase());
        let mut config =
            federation.system_object("FederatedTypeConfig", format!("{plural}.{group}").trim_end_matches('.'));
        config["spec"] = json!({
            "propagation": "Enabled",
            "targetType": {"group": group, "version": "v1", "kind": kind, "pluralName": plural, "scope": "Namespaced"},
            "federatedType": {
                "group": federated_group, "version": "v1", "scope": "Namespaced",
                "kind": format!("Federated{kind}"), "pluralName": format!("federated{plural}"),
            },
        });
        federation.host.apply(&config).await;
        federation.host.wait_for(&config, is_ready).await;
        Self { definition }
    }

    /// Commands tell a federated CRD from a stranger's by the fields that its spec declares.
    pub async fn declare_fields(&self, federation: &Federation, fields: &[&str]) {
        let anything = json!({"x-kubernetes-preserve-unknown-fields": true});
        let properties = Value::from_iter(fields.iter().map(|field| (*field, anything.clone())));
        let mut versions = self.definition["spec"]["versions"].clone();
        versions[0]["schema"]["openAPIV3Schema"]["properties"]["spec"] =
            json!({"type": "object", "properties": properties});
        federation.host.patch(&self.definition, json!({"spec": {"versions": versions}})).await;
    }

    pub fn federated(&self, target: &Value, members: &[&str]) -> Value {
        let mut federated = federated(target, members);
        federated["apiVersion"] = format!("{}/v1", self.definition["spec"]["group"].as_str().unwrap()).into();
        federated
    }
}
