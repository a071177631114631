//! The manager heals its CRDs, its Service and its PodDisruptionBudget.

use std::time::Duration;

use federation_testkit::{Federation, condition, federated, member_status, object, unique};
use serde_json::{Value, json};

use crate::{fixtures::*, membership::bare_host, webhook::Port};

/// Longer than the manager waits before it makes a CRD again.
const PAST_THE_WAIT: Duration = Duration::from_secs(5);
const FIELDS: &str = "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties";

async fn stored_definition(f: &Federation, name: &str) -> Value {
    f.host.get(&object("apiextensions.k8s.io/v1", "CustomResourceDefinition", "", name)).await.unwrap()
}

async fn wait_until_back(f: &Federation, old: &Value) {
    let new =
        f.host.wait_for(old, |found| uid(found) != uid(old) && condition(found, "Established")["status"] == "True");
    let new = new.await;
    assert!(new["spec"] == old["spec"], "{} came back changed", old["metadata"]["name"]);
}

/// Enables PodTemplates with a CRD that no other test uses. Returns that CRD and an object of it.
async fn enable_templates(f: &Federation, namespace: &str) -> (Value, Value) {
    let group = format!("{}.example.com", unique("healed"));
    f.cli(["enable", "podtemplates", "--federated-group", &group]).await.success();
    let mut target = object("v1", "PodTemplate", namespace, "web");
    target["template"] = workload("Deployment", namespace, "web")["spec"]["template"].take();
    let mut declared = federated(&target, &["a"]);
    declared["apiVersion"] = format!("{group}/v1beta1").into();
    (stored_definition(f, &format!("federatedpodtemplates.{group}")).await, declared)
}

#[tokio::test]
async fn crds_come_back_whole_without_a_quarrel_and_without_costing_a_copy() {
    let (f, namespace) = start().await;
    let (templates, template) = enable_templates(&f, &namespace).await;
    deliver(&f, &template).await;
    let flags = place(&f, &settings(&namespace, "flags"), &["*"]).await;

    // A newer release's field stays when a lost one is put back.
    let change = json!([
        {"op": "remove", "path": format!("{FIELDS}/overrides")},
        {"op": "add", "path": format!("{FIELDS}/newer"), "value": {"type": "string"}},
    ]);
    f.host.patch(&templates, change).await;
    let repaired = f.host.wait_for(&templates, |found| found.pointer(&format!("{FIELDS}/overrides")).is_some()).await;
    assert!(repaired.pointer(&format!("{FIELDS}/newer")).is_some());

    // A CRD that is held in deletion is left alone.
    f.host
        .patch(&template, json!([{"op": "add", "path": "/metadata/finalizers/-", "value": "example.com/slow"}]))
        .await;
    let namespaces = stored_definition(&f, "federatednamespaces.types.kubefed.io").await;
    f.forget_requests();
    f.host.delete(&templates).await;
    f.host.delete(&namespaces).await;
    wait_until_back(&f, &namespaces).await;
    assert_eq!(f.host.relay.writes().iter().filter(|write| write.resource == "customresourcedefinitions").count(), 1);

    f.host.patch(&template, json!({"metadata": {"finalizers": null}})).await;
    wait_until_back(&f, &templates).await;
    assert_mentions(wait_for_reason(&f, &flags, "a", "RemovalHeld").await, "lost with its CRD");

    f.cli(["disable", "podtemplates", "--delete-crd"]).await.success();
    f.settle().await;
    f.stays_quiet_for(PAST_THE_WAIT).await;
    assert_eq!(f.host.get(&templates).await, None);
    assert_no_deletes(&f);
}

#[tokio::test]
async fn a_crd_whose_return_would_remove_copies_keeps_them() {
    let (f, namespace) = start().await;
    let web = workload("Deployment", &namespace, "web");
    let mut preference = object("scheduling.kubefed.io/v1alpha1", "ReplicaSchedulingPreference", &namespace, "web");
    preference["spec"] = json!({"targetKind": "FederatedDeployment", "totalReplicas": 2, "mirror": false});
    f.host.create(&preference).await;
    let declared = place(&f, &web, &["a"]).await;
    let flags = place(&f, &settings(&namespace, "flags"), &["*"]).await;
    let is_on_b = |found: &Value| is_propagated(found) && member_status(found, "b").is_object();
    f.host.wait_for(&declared, is_on_b).await;
    assert!(f.b.get(&web).await.is_some());
    f.manager.stop().await;

    // The CRD of ConfigMaps is forced out, which leaves its object in etcd, marked for deletion.
    let maps = stored_definition(&f, "federatedconfigmaps.types.kubefed.io").await;
    let preferences = stored_definition(&f, "replicaschedulingpreferences.scheduling.kubefed.io").await;
    f.host.delete(&preferences).await;
    f.host.delete(&maps).await;
    f.host.wait_for(&flags, |found| found["metadata"]["deletionTimestamp"].is_string()).await;
    f.host.patch(&maps, json!({"metadata": {"finalizers": null}})).await;
    f.host.wait_until_gone(&maps).await;
    f.host.wait_until_gone(&preferences).await;

    f.manager.start_with_flags(&["--degraded-inertia=0s"]);
    let config = f.system_object("KubeFedConfig", "kubefed");
    let names_it = |found: &Value| {
        condition(found, "Degraded")["message"].to_string().contains(&format!("FederatedDeployment {namespace}/web"))
    };
    f.host.wait_for(&config, names_it).await;
    wait_until_back(&f, &maps).await;
    assert_eq!(f.host.get(&preferences).await, None);

    f.host.patch(&declared, place_on(&["a", "b"])).await;
    wait_until_back(&f, &preferences).await;
    f.host.wait_for(&declared, is_propagated).await;
    f.host.wait_until_gone(&flags).await;
    f.settle().await;
    assert_no_deletes(&f);
}

#[tokio::test]
async fn the_service_and_the_budget_follow_the_managers_deployment() {
    let (f, port) = (bare_host().await, Port::free());
    let deployment = f.host.create(&workload("Deployment", &f.system_namespace, "manager")).await;
    let service = object("v1", "Service", &f.system_namespace, "federation-webhook");
    let budget = object("policy/v1", "PodDisruptionBudget", &f.system_namespace, "federation-manager");
    let flags = ["--deployment=manager", "--use-service-account-credentials"];
    port.start(&f.manager, &flags);

    let whole = f.host.wait_for(&service, |found| found["spec"]["selector"] == json!({"app": "manager"})).await;
    assert_eq!(whole["spec"]["ports"][0]["targetPort"], port.address().port());
    f.host.patch(&service, json!({"spec": {"selector": {"more": "labels"}, "ports": [{"port": 80}]}})).await;
    f.host.wait_for(&service, |found| found["spec"] == whole["spec"]).await;
    f.host.delete(&service).await;
    f.host.wait_for(&service, |found| found["spec"]["ports"] == whole["spec"]["ports"]).await;

    let whole = f.host.wait_for(&budget, |found| found["spec"]["maxUnavailable"] == 1).await;
    f.host.patch(&budget, json!({"spec": {"maxUnavailable": null, "minAvailable": 2}})).await;
    f.host.wait_for(&budget, |found| found["spec"] == whole["spec"]).await;
    f.host.patch(&deployment, json!({"spec": {"replicas": 1}})).await;
    f.host.wait_until_gone(&budget).await;
    f.host.patch(&deployment, json!({"spec": {"replicas": 3}})).await;
    f.host.wait_for(&budget, |_| true).await;
    f.settle().await;

    f.cli(["uninstall", "--yes"]).await.success();
    f.settle().await;
    f.stays_quiet_for(PAST_THE_WAIT).await;
    assert_eq!([f.host.get(&service).await, f.host.get(&budget).await], [None, None]);
}
