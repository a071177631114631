//! `federation install` and `federation version`

use std::process::Command;

use federation_testkit::{Federation, Process, object};
use serde_json::{Value, json};

use crate::{BINARY, fixtures::assert_mentions, membership::bare_host};

async fn type_configs(federation: &Federation) -> Vec<Value> {
    federation.host.list(&federation.system_object("FederatedTypeConfig", "")).await
}

#[tokio::test]
async fn a_fresh_cluster_gets_the_ten_types_and_a_config_without_an_id() {
    let federation = Federation::setup(BINARY).without_install().start().await;
    // Member c, because the host may have the CRDs from other tests.
    let install = ["install", "--no-workload", "--host-cluster-context", "c"];
    let plan = federation.cli(install.iter().chain(&["--dry-run", "-o", "json"])).await.success();
    assert_eq!(plan.matches(r#""action": "created""#).count(), 18 + 1 + 2 + 10 + 1, "{plan}");
    assert!(federation.writes().is_empty(), "{:?}", federation.writes());

    federation.cli(install).await.success();

    assert_eq!(federation.c.list(&federation.system_object("FederatedTypeConfig", "")).await.len(), 10);
    let config = federation.c.get(&federation.system_object("KubeFedConfig", "kubefed")).await.unwrap();
    assert_eq!((&config["spec"]["scope"], &config["spec"]["federationID"]), (&json!("Cluster"), &Value::Null));
    for definition in federation_crds::definitions() {
        let definition = json!(definition);
        assert!(federation.c.delete(&definition).await, "{} is missing", definition["metadata"]["name"]);
    }
}

#[tokio::test]
async fn a_rerun_keeps_settings_disabled_types_and_the_id_and_restores_what_is_missing() {
    let setup = Federation::setup(BINARY).install_flags(&["--scope", "Namespaced", "--federation-id", "shop-fleet"]);
    let federation = setup.members(&[]).without_manager().start().await;
    let config = federation.system_object("KubeFedConfig", "kubefed");
    let config =
        federation.host.patch(&config, json!({"spec": {"syncController": {"adoptResources": "Disabled"}}})).await;
    let secrets = federation.system_object("FederatedTypeConfig", "secrets");
    let secrets = federation.host.patch(&secrets, json!({"spec": {"propagation": "Disabled"}})).await;
    federation.host.delete(&federation.system_object("FederatedTypeConfig", "services")).await;

    let report = federation.cli(["install", "--no-workload", "-o", "json"]).await.success();

    assert_eq!(report.matches(r#""action": "unchanged""#).count(), 31, "{report}");
    assert_eq!(config["spec"]["federationID"], "shop-fleet");
    assert_eq!(federation.host.get(&config).await, Some(config));
    assert_eq!(federation.host.get(&secrets).await, Some(secrets));
    let restored = federation.host.get(&federation.system_object("FederatedTypeConfig", "services")).await.unwrap();
    assert_eq!(restored["spec"]["propagation"], "Disabled");
    assert_eq!(type_configs(&federation).await.len(), 10);
}

#[tokio::test]
async fn an_id_can_be_added_but_neither_it_nor_the_scope_changed() {
    let federation = bare_host().await;
    federation.cli(["install", "--no-workload", "--federation-id", "first"]).await.success();
    federation.forget_requests();

    federation.cli(["install", "--no-workload", "--federation-id", "second"]).await.failure(r#"id "first""#);
    federation.cli(["install", "--no-workload", "--scope", "Namespaced"]).await.failure("has the scope Cluster");
    assert_eq!(federation.cli(["install", "--no-workload", "--federation-id", "a/b"]).await.code, Some(2));
    for flag in ["--image=federation:1", "--replicas=1"] {
        assert_eq!(federation.cli(["install", "--no-workload", flag]).await.code, Some(2), "{flag}");
    }
    assert!(federation.writes().is_empty(), "{:?}", federation.writes());
}

#[tokio::test]
async fn an_install_that_failed_halfway_is_no_installation_until_it_is_rerun() {
    let federation = Federation::setup(BINARY).without_install().start().await;
    let is_type_write =
        |request: &federation_testkit::Request| request.is_write() && request.resource == "federatedtypeconfigs";
    federation.host.relay.on(is_type_write).after(4).times(1).fail(503);

    federation.cli(["install", "--no-workload"]).await.failure("cannot create FederatedTypeConfig");
    federation.cli(["join", "a"]).await.failure("is not installed");

    federation.cli(["install", "--no-workload"]).await.success();
    assert_eq!(type_configs(&federation).await.len(), 10);
}

#[tokio::test]
async fn whichever_write_the_host_would_refuse_nothing_is_written() {
    let federation = bare_host().await;
    let host = &federation.host;
    let crd = object("apiextensions.k8s.io/v1", "CustomResourceDefinition", "", "federatedjobs.types.kubefed.io");
    let make_outdated = async || {
        host.patch(&crd, json!([{"op": "remove", "path": "/spec/versions/0/additionalPrinterColumns"}])).await;
    };
    let elsewhere = ["install", "--timeout=0", "--kubefed-namespace", "never-made"];

    for (resource, name, named) in [
        ("federatedtypeconfigs", "", "FederatedTypeConfig never-made/"),
        ("kubefedconfigs", "", "KubeFedConfig never-made/kubefed"),
        ("customresourcedefinitions", "federatedservices.types.kubefed.io", "CustomResourceDefinition"),
        ("namespaces", "", "Namespace never-made"),
        ("validatingadmissionpolicybindings", "", "ValidatingAdmissionPolicyBinding"),
        ("deployments", "", "Deployment never-made/"),
    ] {
        if resource == "customresourcedefinitions" {
            make_outdated().await;
        }
        let is_refused = move |it: &federation_testkit::Request| {
            it.method != "GET" && it.resource == resource && it.name.starts_with(name)
        };
        host.relay.on(is_refused).fail_with(422, "against the rules");
        federation.cli(elsewhere).await.failure(&format!("cannot write {named}"));
        assert!(federation.writes().is_empty(), "{resource}: {:?}", federation.writes());
        host.relay.resume();
    }

    // While a CRD is out of date, only the right to write a config can be checked.
    let asks_for_configs =
        |it: &federation_testkit::Request| it.json()["spec"]["resourceAttributes"]["resource"] == "kubefedconfigs";
    host.relay.on(asks_for_configs).answer(|_| json!({"status": {"allowed": false}}));
    federation.cli(elsewhere).await.failure("may not create KubeFedConfig");
    assert!(federation.writes().is_empty(), "{:?}", federation.writes());
    host.relay.resume();
    federation.cli(["install", "--no-workload"]).await.success();
}

#[tokio::test]
async fn an_older_crd_is_upgraded_in_place() {
    let federation = bare_host().await;
    let crd = object("apiextensions.k8s.io/v1", "CustomResourceDefinition", "", "federatedjobs.types.kubefed.io");
    let columns = json!([{"op": "remove", "path": "/spec/versions/0/additionalPrinterColumns"}]);
    let older = federation.host.as_manager("helm").patch(&crd, columns).await;

    federation.cli(["install", "--no-workload"]).await.success();

    let upgraded = federation.host.get(&crd).await.unwrap();
    assert_eq!(upgraded["metadata"]["uid"], older["metadata"]["uid"]);
    assert_eq!(upgraded["spec"]["versions"][0]["additionalPrinterColumns"][0]["name"], "Ready");
}

#[tokio::test]
async fn the_version_is_one_line_or_structured() {
    let run = async |arguments: &[&str]| Process::spawn(Command::new(BINARY).args(arguments)).wait().await.success();
    let line = run(&["version"]).await;
    assert!(line.starts_with("federation version: ") && line.contains("rustc") && line.lines().count() == 1, "{line}");
    let fields: Value = serde_json::from_str(&run(&["version", "-o", "json"]).await).unwrap();
    assert_eq!(fields["version"], env!("CARGO_PKG_VERSION"));
}

#[tokio::test]
async fn only_an_installation_without_members_is_told_to_join_some() {
    let federation = bare_host().await;
    let advice = async || federation.cli(["install", "--no-workload"]).await.stderr;
    assert_mentions(advice().await, "`federation join NAME`");
    federation.join("a").await;
    let advice = advice().await;
    assert!(advice.contains("members stay joined") && !advice.contains("federation join"), "{advice}");
}
