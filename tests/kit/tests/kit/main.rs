//! Tests of the harness itself, against one real control plane.

#![allow(clippy::unwrap_used, reason = "helpers of tests fail by panicking")]

mod cluster;
mod proxy;
mod relay;

use std::process::Command;

use federation_sandbox::{ControlPlane, Programs, Tether};
use federation_testkit::{Access, Cluster, Output, Process, object, unique, write_kubeconfig};
use tokio::sync::OnceCell;

async fn server() -> &'static Access {
    static PLANE: OnceCell<ControlPlane> = OnceCell::const_new();
    let start = || async { ControlPlane::start(&Programs::locate().unwrap(), "one", None).await.unwrap() };
    PLANE.get_or_init(start).await.access()
}

/// An admin client, and a new namespace.
async fn admin() -> (Cluster, String) {
    let (admin, namespace) = (Cluster::new(server().await), unique("test"));
    admin.create(&object("v1", "Namespace", "", &namespace)).await;
    (admin, namespace)
}

/// Reads the server's version with a client that shares no code with the harness.
async fn kubectl_version(access: &Access, proxy_url: Option<&str>) -> Output {
    let files = Tether::new().unwrap();
    let kubeconfig = files.scratch().join("kubeconfig");
    write_kubeconfig(&kubeconfig, [access]).unwrap();
    let kubectl = async |arguments: &[&str]| {
        let mut command = Command::new(Programs::locate().unwrap().kubectl);
        Process::spawn(command.args(arguments).env("KUBECONFIG", &kubeconfig)).wait().await
    };
    if let Some(url) = proxy_url {
        kubectl(&["config", "set-cluster", &access.name, "--proxy-url", url]).await.success();
    }
    kubectl(&["get", "--raw", "/version"]).await
}
