//! The manager as the chart and `federation install` deploy it. These control planes make pods, but run none.

mod command;
mod release;
mod rendering;

use std::process::Command;

use federation_testkit::{Access, Federation, Output, Process, object, write_kubeconfig};
use http::Method;
use serde_json::{Value, json};

use crate::{
    BINARY,
    membership::{RBAC, text},
};

const CHART: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../config/chart");
const USER_ROLES: [&str; 3] = ["kubefed-admin", "kubefed-edit", "kubefed-view"];

fn helm_command() -> Command {
    let mut command = Command::new("bash");
    command.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/../../.ci/helm")).env("KUBECONFIG", "/dev/null");
    command
}

/// `helm template`, with these values.
async fn template(namespace: &str, values: &Value) -> Output {
    template_for("1.34.0", namespace, values).await
}

async fn template_for(kubernetes: &str, namespace: &str, values: &Value) -> Output {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, values.to_string()).unwrap();
    let mut command = helm_command();
    command.args(["template", "federation", CHART, "--kube-version", kubernetes, "--namespace", namespace, "--values"]);
    Process::spawn(command.arg(file.path())).wait().await
}

async fn render(namespace: &str, values: &Value) -> Vec<Value> {
    serde_saphyr::from_multiple(&template(namespace, values).await.success()).unwrap()
}

/// Clusters with no installation, and without the roles whose names all installations share.
async fn empty_host() -> Federation {
    let federation = Federation::setup(BINARY).without_install().start().await;
    for name in USER_ROLES {
        federation.host.delete(&object(RBAC, "ClusterRole", "", name)).await;
    }
    federation
}

async fn restrict_system_namespace(federation: &Federation) {
    let mut namespace = object("v1", "Namespace", "", &federation.system_namespace);
    namespace["metadata"]["labels"] = json!({"pod-security.kubernetes.io/enforce": "restricted"});
    federation.host.create(&namespace).await;
}

fn deployment(namespace: &str) -> Value {
    object("apps/v1", "Deployment", namespace, "kubefed-controller-manager")
}

fn container(deployment: &Value) -> &Value {
    &deployment["spec"]["template"]["spec"]["containers"][0]
}

/// Runs the manager as its pod would: with the Deployment's arguments and account, but on loopback.
async fn run_as_pod(federation: &Federation, namespace: &str) -> String {
    let host = &federation.host;
    let deployed = host.get(&deployment(namespace)).await.unwrap();
    let account = text(&deployed["spec"]["template"]["spec"]["serviceAccountName"]);
    let path = format!("{}/token", host.path(&object("v1", "ServiceAccount", namespace, account)).await);
    let issued = host.request(Method::POST, &path, "application/json", &json!({"spec": {}})).await.success();
    let token = text(&issued["status"]["token"]).to_owned();
    let kubeconfig = federation.scratch().join("pod");
    write_kubeconfig(&kubeconfig, [&Access { token: token.clone(), ..host.relay.access().clone() }]).unwrap();

    let on_loopback = |argument: &Value| match text(argument).split_once("listen=:") {
        Some((start, _port)) => format!("{start}listen=127.0.0.1:0"),
        None => text(argument).to_owned(),
    };
    let mut flags: Vec<_> = container(&deployed)["args"].as_array().unwrap().iter().map(on_loopback).collect();
    flags.extend([format!("--kubeconfig={}", kubeconfig.display()), "--deployment=kubefed-controller-manager".into()]);
    federation.forget_requests();
    federation.manager.start_with_flags(&flags.iter().map(String::as_str).collect::<Vec<_>>());
    host.wait_for(&object("policy/v1", "PodDisruptionBudget", namespace, "federation-manager"), |_| true).await;
    token
}

async fn may_read(federation: &Federation, token: &str, path: &str) -> bool {
    federation.host.with_token(token).request(Method::GET, path, "application/json", &Value::Null).await.code == 200
}
