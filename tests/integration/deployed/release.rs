//! A Helm release, from its installation to its removal.

use federation_testkit::{Federation, Output, Process, config_map, federated, is_ready, object};
use serde_json::json;

use super::{CHART, deployment, empty_host, helm_command, may_read, restrict_system_namespace, run_as_pod};
use crate::{
    fixtures::{assert_mentions, deliver, edit, place, set_mode, settings},
    membership::text,
};

async fn helm(f: &Federation, arguments: &[&str]) -> Output {
    let mut command = helm_command();
    command.args(arguments).args(["--namespace", &f.system_namespace]).env("KUBECONFIG", &f.kubeconfig);
    command.env("KUBECACHEDIR", f.scratch().join("helm-cache")).env("NO_PROXY", "*");
    Process::spawn(&mut command).wait().await
}

#[track_caller]
fn assert_nothing_was_denied(f: &Federation) {
    assert_eq!(format!("{:?}", f.host.relay.requests_where(|request| request.code == Some(403))), "[]");
}

#[tokio::test]
async fn its_rights_suffice_and_neither_an_upgrade_nor_its_removal_disturbs_a_copy() {
    let f = empty_host().await;
    let (host, system) = (&f.host, f.system_namespace.as_str());
    // Takes away the CRDs of earlier tests.
    f.cli(["uninstall", "--yes"]).await.success();
    restrict_system_namespace(&f).await;
    helm(&f, &["install", "federation", CHART]).await.success();
    host.wait_for(&deployment(system), |deployed| deployed["status"]["replicas"] == 2).await;
    f.cli(["install"]).await.failure("comes from the Helm chart");

    f.join("a").await;
    f.cli(["enable", "limitranges", "--federated-group", "later.example.com"]).await.success();
    let token = run_as_pod(&f, system).await;
    let namespace = f.federated_namespace(&["a"]).await;
    let flags = place(&f, &settings(&namespace, "flags"), &["a"]).await;
    let mut limits = federated(&object("v1", "LimitRange", &namespace, "limits"), &["a"]);
    limits["apiVersion"] = json!("later.example.com/v1beta1");
    deliver(&f, &limits).await;
    let bundle = host.wait_for(&object("v1", "ConfigMap", system, "federation-ca-bundle"), |_| true).await;
    let diagnostics = f.manager.port("HTTPS").await.trusting(text(&bundle["data"]["ca.crt"]), "localhost");
    diagnostics.with_token(&host.relay.access().token).wait_for("/configz", 200).await;
    let webhook = format!("federation-webhook-{system}");
    let webhook = object("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", "", &webhook);
    host.wait_for(&webhook, |_| true).await;
    f.manager.stop().await;
    assert_nothing_was_denied(&f);
    assert!(!may_read(&f, &token, "/api/v1/secrets").await);
    assert!(!may_read(&f, &token, "/apis/apps/v1/deployments").await);

    f.forget_requests();
    helm(&f, &["upgrade", "federation", CHART, "--set=global.scope=Namespaced"]).await.failure("has the scope Cluster");
    assert!(f.writes().is_empty(), "{:?}", f.writes());

    let config = f.system_object("KubeFedConfig", "kubefed");
    let id = host.get(&config).await.unwrap()["spec"]["federationID"].clone();
    let synced = json!([{"kind": "ConfigMap", "name": "roots", "hostNamespaces": [namespace]}]);
    let synced = format!("--set-json=controllermanager.resourceSync={synced}");
    let accounts = "--set=controllermanager.controller.useServiceAccountCredentials=true";
    helm(&f, &["upgrade", "federation", CHART, &synced, accounts]).await.success();
    host.create(&config_map(system, "roots", json!({"ca": "x"}))).await;
    run_as_pod(&f, system).await;
    host.wait_for(&object("v1", "ConfigMap", &namespace, "roots"), |_| true).await;
    assert!(is_ready(&edit(&f, &flags, set_mode("second")).await));
    // The last account to be made. A server lets nobody grant a right that they lack.
    host.wait_for(&object("v1", "ServiceAccount", system, "federation-operator-status"), |_| true).await;
    f.manager.stop().await;

    let copy = f.a.get(&settings(&namespace, "flags")).await;
    helm(&f, &["uninstall", "federation"]).await.success();
    assert_eq!(host.get(&deployment(system)).await, None);
    let types = host.list(&f.system_object("FederatedTypeConfig", "")).await;
    assert!(types.len() == 11 && types.iter().all(|config| config["metadata"]["deletionTimestamp"].is_null()));
    helm(&f, &["install", "federation", CHART]).await.success();
    assert!(id.is_string() && host.get(&config).await.unwrap()["spec"]["federationID"] == id);

    assert_mentions(f.cli(["uninstall", "--yes"]).await.stderr, "with `helm uninstall`");
    helm(&f, &["uninstall", "federation"]).await.success();
    let ours =
        format!("/apis/rbac.authorization.k8s.io/v1/clusterroles?labelSelector=kubefed.io/installation={system}");
    assert_eq!(host.list(&ours).await.len(), 0);
    assert_eq!(host.get(&webhook).await, None);
    assert_eq!(f.a.get(&settings(&namespace, "flags")).await, copy);
}
