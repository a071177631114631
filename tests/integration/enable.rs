//! `enable` and `disable`.

use std::fs;

use federation_testkit::{Access, Federation, federated, is_ready, object, write_kubeconfig};
use futures::future::join_all;
use serde_json::{Value, json};

use crate::{
    BINARY,
    fixtures::{assert_mentions, assert_no_deletes, definition, deliver, install, start},
};

const GROUP: &str = "knit.example.com";

fn definition_path(name: &str) -> String {
    format!("/apis/apiextensions.k8s.io/v1/customresourcedefinitions/{name}")
}

fn spec_fields(definition: &Value) -> &Value {
    &definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]["properties"]
}

#[tokio::test]
async fn a_namesake_of_a_core_type_is_enabled_beside_it_and_disabled_with_its_copies_kept() {
    let (federation, namespace) = start().await;
    let Federation { host, a, system_namespace, .. } = &federation;
    let namesake = definition(GROUP, "v1", "Service");
    tokio::join!(install(host, &namesake), install(a, &namesake));
    let (name, own_group) = ("services.knit.example.com", "--federated-group=federated.knit.example.com");
    let own_definition = definition_path("federatedservices.federated.knit.example.com");
    let config = federation.system_object("FederatedTypeConfig", name);
    host.collection_path(&object("knit.example.com/v1", "Service", "", "")).await;

    federation
        .cli(["enable", name, "--federated-group=types.kubefed.io"])
        .await
        .failure("already belongs to services\n");
    assert_mentions(federation.cli(["enable", name, "--dry-run"]).await.success(), ".x.knit.example.com.kubefed.io");
    assert_mentions(federation.cli(["enable", "Service"]).await.success(), "kubefed.io/services updated");
    assert_mentions(federation.cli(["enable", name, own_group, "--dry-run"]).await.success(), "created");
    assert_mentions(federation.cli(["enable", name, own_group, "-o", "yaml"]).await.success(), "---\napiVersion: core");
    assert!(host.get(&config).await.is_none() && host.get(&own_definition).await.is_none());
    assert_eq!(
        federation.cli(["enable", name, own_group]).await.success(),
        format!(
            "customresourcedefinition.apiextensions.k8s.io/federatedservices.federated.knit.example.com created\n\
             federatedtypeconfig.core.kubefed.io/{name} created in namespace {system_namespace}\n"
        )
    );
    federation.cli(["enable", name, "--federated-group=types.example.com"]).await.failure("is already federated as");
    assert_mentions(federation.cli(["enable", name]).await.success(), "federated.knit.example.com updated");

    host.patch(&config, json!({"spec": {"statusCollection": "Enabled"}})).await;
    let file = federation.scratch().join("directive.json");
    let mut directive = object("core.kubefed.io/v1beta1", "EnableTypeDirective", "", name);
    directive["spec"] = json!({"federatedGroup": "federated.knit.example.com"});
    fs::write(&file, directive.to_string()).unwrap();
    let from_file = ["enable", "-f", file.to_str().unwrap(), "--federated-version=v2"];
    let output = federation.cli(from_file).await;
    assert_mentions(&output.stderr, "are ignored with --filename");
    assert_mentions(output.success(), "updated in namespace");
    assert_eq!(host.get(&config).await.unwrap()["spec"]["statusCollection"], "Enabled");

    // The target has no schema, and its template must survive all the same.
    let mut targets: Vec<_> =
        (0..20).map(|n| object("knit.example.com/v1", "Service", &namespace, &format!("s{n}"))).collect();
    join_all(targets.iter_mut().map(async |target| {
        target["spec"] = json!({"yarn": "wool"});
        let mut declared = federated(target, &["a"]);
        declared["apiVersion"] = "federated.knit.example.com/v1beta1".into();
        deliver(&federation, &declared).await
    }))
    .await;

    // A config that is created or edited while Disabled starts nothing, not even for a moment.
    let mut disabled = config.clone();
    disabled["spec"] = host.get(&config).await.unwrap()["spec"].take();
    disabled["spec"]["propagation"] = "Disabled".into();
    federation.cli(["disable", name]).await.success();
    a.delete(&targets[0]).await;
    let is_observed = |config: &Value| config["status"]["observedGeneration"] == config["metadata"]["generation"];
    host.wait_for(&host.create(&disabled).await, is_observed).await;
    host.patch(&config, json!({"spec": {"statusCollection": "Disabled"}})).await;
    host.wait_for(&config, is_observed).await;
    federation.settle().await;
    assert_eq!(a.get(&targets[0]).await, None);
    federation.cli(from_file).await.success();
    a.wait_for(&targets[0], |_| true).await;

    federation.cli(["disable", name, "--delete-crd"]).await.failure("still has objects (20)");
    federation.cli(["disable", name, "--delete-crd", "--force", "--dry-run"]).await.success();
    assert_eq!(host.get(&config).await.unwrap()["spec"]["propagation"], "Enabled");
    let steps = federation.cli(["disable", name, "--delete-crd=true", "--force"]).await.success();
    assert!(steps.ends_with(&format!("federatedtypeconfig \"{system_namespace}/{name}\" deleted\n")), "{steps}");
    assert!(host.get(&config).await.is_none() && host.get(&own_definition).await.is_none());
    assert_mentions(federation.cli(["disable", name]).await.success(), "does not exist");
    federation.cli(["disable", name, "--delete-crd"]).await.failure("belongs to services\n");

    federation.manager.stop().await;
    assert_no_deletes(&federation);
    let copies = a.list(&targets[0]).await;
    assert_eq!(copies.iter().filter(|copy| copy["spec"]["yarn"] == "wool").count(), 20);
    assert!(
        host.get(&federation.system_object("FederatedTypeConfig", "services")).await.is_some_and(|it| is_ready(&it))
    );
    tokio::join!(host.delete(&namesake), a.delete(&namesake));
}

#[tokio::test]
async fn in_scope_namespaced_a_tenant_enables_what_an_administrator_has_defined() {
    let setup = Federation::setup(BINARY).members(&[]).install_flags(&["--scope", "Namespaced"]).without_manager();
    let federation = setup.start().await;
    let Federation { host, system_namespace, .. } = &federation;
    let mut counted = definition(GROUP, "v1", "Loom");
    let spec = json!({"type": "object", "properties": {"replicas": {"type": "integer", "format": "int32"}}});
    counted["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"] = json!({"spec": spec});
    install(host, &counted).await;
    host.collection_path(&object("knit.example.com/v1", "Loom", "", "")).await;

    federation.cli(["enable", "loom", "storageclass"]).await.failure("is cluster-scoped");
    assert!(host.get(&definition_path("federatedlooms.types.kubefed.io")).await.is_none());
    federation.cli(["enable", "loom", "rc", "limits"]).await.success();
    for (plural, has_replicas) in [("looms", true), ("replicationcontrollers", true), ("limitranges", false)] {
        let made = host.get(&definition_path(&format!("federated{plural}.types.kubefed.io"))).await.unwrap();
        assert_eq!(spec_fields(&made)["retainReplicas"].is_object(), has_replicas, "{plural}");
    }

    let kubectl =
        async |line: &str| federation.kubectl(line.split(' ').chain(["-n", system_namespace])).await.success();
    kubectl("create serviceaccount tenant").await;
    kubectl(&format!(
        "create rolebinding tenant --clusterrole=cluster-admin --serviceaccount={system_namespace}:tenant"
    ))
    .await;
    let access = Access { token: kubectl("create token tenant").await.trim().into(), ..host.plane.access().clone() };
    let kubeconfig = federation.scratch().join("tenant");
    write_kubeconfig(&kubeconfig, [&access]).unwrap();
    let tenant =
        async |line: &str| federation.cli(line.split(' ').chain(["--kubeconfig", kubeconfig.to_str().unwrap()])).await;
    assert_mentions(tenant("disable rc").await.success(), "deleted");
    assert_mentions(tenant("enable rc").await.success(), "replicationcontrollers created");
    tenant("enable podtemplates").await.failure("Get that right granted");
    tenant("uninstall").await.success();
    assert!(host.list(&federation.system_object("FederatedTypeConfig", "")).await.is_empty());
}
