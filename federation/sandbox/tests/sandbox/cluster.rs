//! A control plane behaves as a cluster does. All tests share one, which outlives the runtime that started it.

use std::process::Command;

use federation_sandbox::{Access, ControlPlane, Programs, write_kubeconfig};
use tokio::sync::{Mutex, MutexGuard, OnceCell};

use crate::wait_until;

async fn shared() -> MutexGuard<'static, ControlPlane> {
    static PLANE: OnceCell<Mutex<ControlPlane>> = OnceCell::const_new();
    let start = || async { Mutex::new(ControlPlane::start(&Programs::locate().unwrap(), "one", None).await.unwrap()) };
    PLANE.get_or_init(start).await.lock().await
}

/// Standard output on success, else standard error.
fn kubectl(plane: &ControlPlane, arguments: &str) -> Result<String, String> {
    let mut command = Command::new(Programs::locate().unwrap().kubectl);
    command.args(arguments.split(' ')).env("KUBECONFIG", plane.kubeconfig_path());
    let output = command.env("KUBECACHEDIR", plane.kubeconfig_path().with_file_name("cache")).output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap().trim().to_owned();
    if output.status.success() { Ok(text(output.stdout)) } else { Err(text(output.stderr)) }
}

#[tokio::test]
async fn service_account_tokens_work_within_their_rights() {
    let plane = shared().await;
    kubectl(&plane, "create serviceaccount robot").unwrap();
    let secret = plane.kubeconfig_path().with_file_name("secret.yaml");
    let manifest = "{apiVersion: v1, kind: Secret, type: kubernetes.io/service-account-token,
        metadata: {name: robot, annotations: {kubernetes.io/service-account.name: robot}}}";
    std::fs::write(&secret, format!("---\n{manifest}")).unwrap();
    kubectl(&plane, &format!("create -f {}", secret.display())).unwrap();
    kubectl(&plane, "wait secret/robot --for=jsonpath={.data.token}").unwrap();
    let stored = kubectl(&plane, "get secret robot -o go-template={{.data.token|base64decode}}").unwrap();
    let requested = kubectl(&plane, "create token robot").unwrap();

    for token in [&stored, &requested] {
        let refusal = kubectl(&plane, &format!("get configmaps --token={token}")).unwrap_err();
        assert!(refusal.contains("\"system:serviceaccount:default:robot\" cannot list"), "{refusal}");
    }
    kubectl(&plane, "create clusterrolebinding robot --clusterrole=view --serviceaccount=default:robot").unwrap();
    wait_until("the binding counts", || kubectl(&plane, &format!("get configmaps --token={stored}")).is_ok());
}

#[tokio::test]
async fn a_job_gets_a_pending_pod_and_deletions_cascade() {
    let plane = shared().await;
    let phases = || kubectl(&plane, "get pods -n jobs -o jsonpath={..phase}").unwrap();
    kubectl(&plane, "create namespace jobs").unwrap();
    kubectl(&plane, "create job once -n jobs --image=none").unwrap();
    wait_until("the Job has a Pod", || phases() == "Pending");

    kubectl(&plane, "delete job once -n jobs").unwrap();
    wait_until("the Pod is collected", || phases().is_empty());
    kubectl(&plane, "delete namespace jobs --timeout=60s").unwrap();
}

/// An API server dials the Service of each webhook that it is given, and that call must not leave the machine.
#[tokio::test]
async fn a_service_gets_a_loopback_address() {
    let plane = shared().await;
    let address = kubectl(&plane, "create service clusterip hook --tcp=443 -o jsonpath={.spec.clusterIP}").unwrap();
    assert!(address.parse::<std::net::Ipv4Addr>().unwrap().is_loopback(), "{address}");
}

#[tokio::test]
async fn the_api_server_can_be_frozen_and_restarted() {
    let plane = shared().await;
    let path = "/api/v1/namespaces/default/configmaps/kept";
    let read_within = |seconds: u32| kubectl(&plane, &format!("get --raw {path} --request-timeout={seconds}s"));
    let read = || read_within(60);
    kubectl(&plane, "create configmap kept").unwrap();

    plane.api_server().freeze();
    assert!(read_within(2).is_err());
    plane.api_server().thaw();
    let before = read().unwrap();

    plane.api_server().stop();
    assert!(read().unwrap_err().contains("refused"));
    plane.start_api_server().await.unwrap();
    assert_eq!(read().unwrap(), before);
}

#[tokio::test]
async fn a_killed_etcd_comes_back_with_its_data() {
    let plane = shared().await;
    let read = || kubectl(&plane, "get namespace default -o jsonpath={.metadata.uid}");
    let before = read().unwrap();

    plane.etcd().stop();
    plane.start_etcd().await.unwrap();
    plane.start_api_server().await.unwrap();

    wait_until("the API server can write", || kubectl(&plane, "annotate namespace default back=yes").is_ok());
    assert_eq!(read().unwrap(), before);
}

#[tokio::test]
async fn the_controller_manager_can_be_restarted() {
    let plane = shared().await;
    let has_account = || kubectl(&plane, "get serviceaccount default -n late").is_ok();

    plane.controller_manager().stop();
    kubectl(&plane, "create namespace late").unwrap();
    assert!(!has_account());

    plane.start_controller_manager().unwrap();
    wait_until("the namespace has its account", has_account);
}

#[tokio::test]
async fn a_kubeconfig_has_a_context_for_each_server() {
    let plane = shared().await;
    let stranger = Access { name: "stranger".into(), token: "unknown".into(), ..plane.access().clone() };
    let path = plane.kubeconfig_path().with_file_name("both");
    write_kubeconfig(&path, [plane.access(), &stranger]).unwrap();
    let list = format!("get --raw /api/v1/namespaces --kubeconfig={}", path.display());

    kubectl(&plane, &list).unwrap();
    assert!(kubectl(&plane, &format!("{list} --context=stranger")).unwrap_err().contains("Unauthorized"));
}
