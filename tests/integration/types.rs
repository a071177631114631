//! FederatedTypeConfigs start and stop sync controllers while the manager runs.

use federation_testkit::{Federation, Request, condition, eventually, federated, is_ready, object, unique};
use serde_json::{Value, json};

use crate::fixtures::*;

async fn wait_for_state(f: &Federation, name: &str, controller: &str, reason: &str) -> Value {
    let has_state = |config: &Value| {
        let status = &config["status"];
        status["propagationController"] == controller
            && status["observedGeneration"] == config["metadata"]["generation"]
            && condition(config, "Ready")["reason"] == reason
    };
    f.host.wait_for(&f.system_object("FederatedTypeConfig", name), has_state).await
}

/// The member's own count of open watches of ConfigMaps across the cluster.
async fn config_map_watches(f: &Federation) -> u32 {
    let metrics = f.kubectl(["--context=a", "get", "--raw", "/metrics"]).await.success();
    let is_it = |line: &&str| {
        line.starts_with("apiserver_longrunning_requests{") && line.contains(r#"resource="configmaps",scope="cluster""#)
    };
    metrics.lines().filter(is_it).map(|line| line.rsplit(' ').next().unwrap().parse::<u32>().unwrap()).sum()
}

#[tokio::test]
async fn a_disabled_type_leaves_no_watch_keeps_its_copies_and_lets_objects_go() {
    let (f, namespace) = start().await;
    let [edited, deleted] = ["edited", "deleted"].map(|name| settings(&namespace, name));
    let declared = [place(&f, &edited, &["a"]).await, place(&f, &deleted, &["a"]).await];
    let config = wait_for_state(&f, "configmaps", "Running", "Running").await;
    assert_eq!(config["metadata"]["finalizers"], json!(["core.kubefed.io/federated-type-config"]));
    assert_eq!(config["status"]["statusController"], "NotRunning");
    let watches = config_map_watches(&f).await;

    f.host.patch(&config, json!({"spec": {"propagation": "Disabled"}})).await;
    wait_for_state(&f, "configmaps", "NotRunning", "Disabled").await;
    eventually("the watch is closed", async || config_map_watches(&f).await, |open| *open < watches).await;
    f.host.patch(&declared[0], set_mode("second")).await;
    f.host.delete(&declared[1]).await;
    f.host.wait_until_gone(&declared[1]).await;
    f.settle().await;
    assert_eq!(f.a.get(&edited).await.unwrap()["data"]["mode"], "first");

    f.host.patch(&config, json!({"spec": {"propagation": "Enabled"}})).await;
    let resumed = f.host.wait_for(&declared[0], is_ready).await;
    assert_eq!(resumed["metadata"]["finalizers"], json!(["kubefed.io/sync-controller"]));
    assert_eq!(f.a.get(&edited).await.unwrap()["data"]["mode"], "second");

    f.host.delete(&config).await;
    f.host.wait_until_gone(&config).await;
    f.host.delete(&declared[0]).await;
    assert_eq!(f.host.get(&declared[0]).await, None);
    assert_no_deletes(&f);
}

#[tokio::test]
async fn an_edited_config_restarts_its_controller_without_a_member_write() {
    let (f, namespace) = start().await;
    let declared = place(&f, &settings(&namespace, "flags"), &["a"]).await;
    f.forget_requests();
    f.host
        .patch(&f.system_object("FederatedTypeConfig", "configmaps"), json!({"spec": {"statusCollection": "Disabled"}}))
        .await;
    f.a.relay.wait_for_request(|request| request.is_watch()).await;
    f.settle().await;
    let reopened: Vec<String> =
        f.a.relay.requests_where(|request| request.is_watch()).into_iter().map(|watch| watch.resource).collect();
    assert_eq!((reopened, f.a.relay.writes().len()), (vec!["configmaps".into()], 0));
    edit(&f, &declared, set_mode("second")).await;
}

#[tokio::test]
async fn namespaced_types_run_only_while_there_is_a_namespaces_type() {
    let (f, namespace) = start().await;
    let declared = place(&f, &settings(&namespace, "flags"), &["a"]).await;
    let mut config = f.system_object("FederatedTypeConfig", "namespaces");
    config["spec"] = f.host.get(&config).await.unwrap()["spec"].take();
    f.host.delete(&config).await;
    f.host.wait_until_gone(&config).await;
    wait_for_state(&f, "configmaps", "NotRunning", "NamespacesTypeMissing").await;
    place(&f, &object("rbac.authorization.k8s.io/v1", "ClusterRole", "", &unique("role")), &["a"]).await;

    config["spec"]["propagation"] = "Disabled".into();
    f.host.create(&config).await;
    edit(&f, &declared, set_mode("second")).await;
    assert_no_deletes(&f);
}

#[tokio::test]
async fn a_config_that_cannot_work_says_why() {
    let f = two_members().start().await;
    let config = |plural: &str, federated_plural: &str| {
        let mut config = f.system_object("FederatedTypeConfig", plural);
        let resource = |group, plural| json!({"group": group, "version": "v1beta1", "kind": "Thing", "pluralName": plural, "scope": "Namespaced"});
        config["spec"] = json!({
            "propagation": "Enabled", "targetType": resource("", plural), "federatedType": resource("types.kubefed.io", federated_plural),
        });
        config
    };
    f.host.create(&config("things", "federatedthings")).await;
    let without_crd = wait_for_state(&f, "things", "Running", "WatchFailed").await;
    assert_mentions(&condition(&without_crd, "Ready")["message"], "federatedthings.types.kubefed.io");

    f.host.create(&config("widgets", "federatedconfigmaps")).await;
    wait_for_state(&f, "widgets", "NotRunning", "FederatedTypeInUse").await;
    wait_for_state(&f, "configmaps", "Running", "Running").await;
}

#[tokio::test]
async fn the_push_reconciler_gate_leaves_only_health_checks() {
    let gate = |state| json!({"featureGates": [{"name": "PushReconciler", "configuration": state}]});
    let f = two_members().config(gate("Disabled")).start().await;
    let namespace = object("v1", "Namespace", "", &f.namespace().await);
    f.host.create(&federated(&namespace, &["*"])).await;
    f.stays_quiet().await;
    assert_eq!(f.a.get(&namespace).await, None);

    // Only the gate was in the way.
    f.host.patch(&f.system_object("KubeFedConfig", "kubefed"), json!({"spec": gate("Enabled")})).await;
    f.a.wait_for(&namespace, |_| true).await;
}

#[tokio::test]
async fn the_manager_names_what_keeps_it_from_starting() {
    let f = two_members().members(&[]).without_manager().start().await;
    f.cli(["manager", "--kubefed-namespace", "elsewhere"]).await.failure("federation install");
    f.cli(["manager", "--host-cluster-context", "nowhere"]).await.failure("nowhere");
    let pruned = |_: &Request| json!({"metadata": {"name": "kubefed"}, "spec": {"scope": "Cluster"}});
    f.host.relay.on(|request| request.resource == "kubefedconfigs" && request.is_write()).answer(pruned);
    f.cli(["manager"]).await.failure("CRDs are still KubeFed's");
    f.host.relay.resume();
    let denied = f.host.relay.on(|_| true).fail_with(403, "kubefedconfigs is forbidden");
    f.cli(["manager"]).await.failure("kubefedconfigs is forbidden");
    denied.lift();
    f.host.relay.refuse();
    f.cli(["manager", "--startup-timeout=1s"]).await.failure("check the host's address");
}

#[tokio::test]
async fn a_wiped_federation_id_comes_back_the_same() {
    let (f, namespace) = start().await;
    let declared = place(&f, &settings(&namespace, "flags"), &["a"]).await;
    let config = f.system_object("KubeFedConfig", "kubefed");
    let id = f.host.get(&config).await.unwrap()["spec"]["federationID"].take();
    assert!(id.is_string());
    f.host.patch(&config, json!({"spec": {"federationID": null}})).await;
    f.manager.restart().await;
    edit(&f, &declared, set_mode("second")).await;
    assert_eq!(f.host.get(&config).await.unwrap()["spec"]["federationID"], id);
}
