//! `install` on a host that has KubeFed.

use federation_testkit::{Federation, Request, federated, object, unique};
use serde_json::{Value, json};

use crate::{
    fixtures::*,
    membership::{bare_host, text},
    namespace_scope::Team,
};

/// A CRD in the shape that `kubefedctl enable` generates, and its config.
async fn enable_as_kubefed_did(f: &Federation, namespace: &str) -> Value {
    let group = format!("{}.example.com", unique("generated"));
    let mut generated = definition(&group, "v1alpha1", "FederatedStatefulSet");
    generated["spec"]["names"]["shortNames"] = json!(["fsts"]);
    let anything = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    let spec = json!({
        "template": anything, "placement": anything, "overrides": {"type": "array", "items": anything},
        "retainReplicas": {"type": "boolean"},
    });
    generated["spec"]["versions"][0]["schema"]["openAPIV3Schema"] =
        json!({"type": "object", "properties": {"spec": {"type": "object", "properties": spec}}});
    let generated = f.host.as_manager("kubefedctl").create(&generated).await;
    f.host.wait_for(&format!("/apis/{group}/v1alpha1/federatedstatefulsets"), |_| true).await;

    let resource = |group, version, kind: &str| {
        let plural = kind.to_lowercase() + "s";
        json!({"group": group, "version": version, "kind": kind, "pluralName": plural, "scope": "Namespaced"})
    };
    let mut config = object("core.kubefed.io/v1beta1", "FederatedTypeConfig", namespace, "statefulsets.apps");
    config["spec"] = json!({
        "propagation": "Enabled",
        "targetType": resource("apps", "v1", "StatefulSet"),
        "federatedType": resource(&group, "v1alpha1", "FederatedStatefulSet"),
    });
    f.host.create(&config).await;
    generated
}

async fn configure_as_helm_did(f: &Federation, namespace: &str, scope: &str) {
    let mut config = object("core.kubefed.io/v1beta1", "KubeFedConfig", namespace, "kubefed");
    config["spec"] = json!({"scope": scope});
    f.host.delete(&config).await;
    f.host.as_manager("helm").create(&config).await;
}

/// A webhook whose Service does not exist, so it refuses every new type in the namespace that it serves.
async fn add_webhook(f: &Federation, kind: &str, name: &str, namespace: &str) -> Value {
    let mut configuration = object("admissionregistration.k8s.io/v1", kind, "", name);
    configuration["webhooks"] = json!([{
        "name": "federatedtypeconfigs.core.kubefed.io",
        "clientConfig": {"service": {"namespace": namespace, "name": "kubefed-admission-webhook"}},
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}},
        "rules": [{"operations": ["CREATE"], "apiGroups": ["core.kubefed.io"], "apiVersions": ["*"], "resources": ["*"]}],
        "admissionReviewVersions": ["v1"], "sideEffects": "None", "failurePolicy": "Fail",
    }]);
    f.host.create(&configuration).await
}

#[tokio::test]
async fn crds_are_upgraded_webhooks_removed_and_arriving_annotations_listed() {
    let f = bare_host().await;
    let system = &f.system_namespace;
    configure_as_helm_did(&f, system, "Cluster").await;
    let generated = enable_as_kubefed_did(&f, system).await;
    let disabled = f.system_object("FederatedTypeConfig", "jobs.batch");
    f.host.delete(&disabled).await;
    let mut secret = object("v1", "Secret", &f.namespace().await, "db");
    secret["metadata"]["annotations"] =
        json!({"example.com/reload": "hunter2", "kubectl.kubernetes.io/last-applied-configuration": "hunter2"});
    f.host.create(&federated(&secret, &["*"])).await;
    let ours = add_webhook(&f, "ValidatingWebhookConfiguration", "validations.core.kubefed.io", system).await;
    let theirs = add_webhook(&f, "MutatingWebhookConfiguration", "mutation.core.kubefed.io", "elsewhere").await;

    f.forget_requests();
    let plan = f.cli(["install", "--no-workload", "--dry-run"]).await;
    assert!(f.writes().is_empty(), "{:?}", f.writes());
    let done = f.cli(["install", "--no-workload"]).await;
    assert_mentions(&done.stderr, "members stay joined");
    for output in [plan, done] {
        assert!(output.code == Some(0) && !output.stderr.contains("hunter2"), "{output:?}");
        assert_mentions(&output.stderr, "/db will deliver annotations that KubeFed dropped: example.com/reload\n");
        assert_mentions(&output.stderr, "validations.core.kubefed.io deleted");
        assert_mentions(&output.stderr, &format!("{} configured", text(&generated["metadata"]["name"])));
    }
    assert_eq!(f.host.relay.requests_where(Request::is_write)[0].resource, "validatingwebhookconfigurations");
    assert_eq!((f.host.get(&ours).await, f.host.get(&theirs).await), (None, Some(theirs.clone())));
    assert_eq!(f.host.get(&disabled).await.unwrap()["spec"]["propagation"], "Disabled");

    let upgraded = f.host.get(&generated).await.unwrap();
    assert_eq!((uid(&upgraded), &upgraded["spec"]["names"]), (uid(&generated), &generated["spec"]["names"]));
    let [version] = &upgraded["spec"]["versions"].as_array().unwrap()[..] else { panic!("{upgraded}") };
    let fields = &version["schema"]["openAPIV3Schema"]["properties"];
    assert_eq!(version["name"], "v1alpha1");
    assert_eq!(fields["spec"]["properties"]["retainReplicas"]["type"], "boolean");
    assert_eq!(fields["status"]["properties"]["clusters"]["items"]["properties"]["message"]["type"], "string");
}

#[tokio::test]
async fn a_team_is_told_what_only_an_administrator_can_take_over() {
    let f = bare_host().await;
    let team = Team::new(&f).await;
    let namespace = &team.namespace;
    configure_as_helm_did(&f, namespace, "Namespaced").await;
    let mut server = object("v1", "Service", namespace, "kubefed-admission-webhook");
    server["spec"] = json!({"clusterIP": "None"});
    f.host.create(&server).await;
    let install = ["install", "--no-workload"];
    team.cli(&install)
        .await
        .failure(&format!("ValidatingWebhookConfiguration validations.core.kubefed.io-{namespace}"));

    f.host.delete(&server).await;
    let generated = enable_as_kubefed_did(&f, namespace).await;
    team.cli(&install).await.failure(&format!("out of date: {}", text(&generated["metadata"]["name"])));

    let name = format!("mutation.core.kubefed.io-{namespace}");
    let webhook = add_webhook(&f, "MutatingWebhookConfiguration", &name, namespace).await;
    f.cli(install.iter().chain(&["--kubefed-namespace", namespace])).await.success();
    assert_eq!(f.host.get(&webhook).await, None);
    team.cli(&install).await.success();
}
