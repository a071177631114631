//! The installation and the product's main job, on chosen versions of Kubernetes. `tests/slow` compiles this file too.

use std::process::Command;

use federation_testkit::{Federation, Output, Process, Setup, Site, config_map, federated, object};
use serde_json::{Value, json};

use crate::fixtures::{is_propagated, set_mode};

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");

/// Installs on the host, joins a in push mode and b in pull mode, and delivers, edits and deletes. The chart is installed
/// on c. `versions` are those of the host, a, b and c. Returns the federation, and a namespace that is placed on a and b.
pub async fn run(setup: Setup, versions: [&str; 4]) -> (Federation, String) {
    let f = setup.versions(&versions).taking_agents().members(&["a"]).start().await;
    for (site, version) in f.sites().into_iter().zip(versions) {
        let running = site.get("/version").await.unwrap()["gitVersion"].take();
        assert!(running.as_str().unwrap().starts_with(&format!("v{version}.")), "{} runs {running}", site.name());
    }
    let (namespace, ()) = tokio::join!(deliver_edit_and_delete(&f), install_chart(&f));
    (f, namespace)
}

async fn deliver_edit_and_delete(f: &Federation) -> String {
    f.join_pull("b").await;
    f.wait_until_ready("b").await;
    let namespace = f.federated_namespace(&["*"]).await;
    let targets = [config_map(&namespace, "flags", json!({"mode": "first"})), web(&namespace)];
    let edits = [set_mode("second"), json!({"spec": {"template": {"spec": {"replicas": 2}}}})];
    for (target, edit) in targets.iter().zip(edits) {
        let declared = deliver(f, &federated(target, &["*"])).await;
        f.host.patch(&declared, edit).await;
        f.host.wait_for(&declared, is_propagated).await;
    }
    for member in [&f.a, &f.b] {
        assert_eq!(member.get(&targets[0]).await.unwrap()["data"]["mode"], "second");
        assert_eq!(member.get(&targets[1]).await.unwrap()["spec"]["replicas"], 2);
    }

    // The admission policy keeps the finalizer that says "orphan" until the manager has seen it.
    let kept = config_map(&namespace, "kept", json!({}));
    let orphaned = deliver(f, &federated(&kept, &["*"])).await;
    f.kubectl(["delete", "fcm", "kept", "-n", &namespace, "--cascade=orphan"]).await.success();
    f.host.wait_until_gone(&orphaned).await;
    for target in &targets {
        let declared = federated(target, &[]);
        f.host.delete(&declared).await;
        f.host.wait_until_gone(&declared).await;
        assert_eq!((f.a.get(target).await, f.b.get(target).await), (None, None));
    }
    assert!(f.a.get(&kept).await.is_some() && f.b.get(&kept).await.is_some());

    let report: Value = serde_json::from_str(&f.cli(["doctor", "-o", "json"]).await.stdout).unwrap();
    let on_versions = report["findings"].as_array().unwrap().iter().filter(|finding| finding["check"] == "versions");
    assert_eq!(Vec::from_iter(on_versions.map(|finding| &finding["severity"])), ["Ok"], "{report}");
    namespace
}

async fn install_chart(f: &Federation) {
    helm_install(f, &f.c).await.success();
    let manager = object("apps/v1", "Deployment", "charted", "kubefed-controller-manager");
    f.c.wait_for(&manager, |deployed| deployed["status"]["replicas"] == 2).await;
}

pub async fn helm_install(f: &Federation, site: &Site) -> Output {
    let mut helm = Command::new("bash");
    helm.args([&format!("{ROOT}/.ci/helm"), "install", "federation", &format!("{ROOT}/config/chart")]);
    helm.args(["--namespace=charted", "--create-namespace", "--kube-context", site.name()]);
    helm.env("KUBECONFIG", &f.kubeconfig).env("KUBECACHEDIR", f.scratch().join("helm-cache")).env("NO_PROXY", "*");
    Process::spawn(&mut helm).wait().await
}

pub async fn deliver(f: &Federation, declared: &Value) -> Value {
    f.host.wait_for(&f.host.create(declared).await, is_propagated).await
}

pub fn web(namespace: &str) -> Value {
    let mut deployment = object("apps/v1", "Deployment", namespace, "web");
    deployment["spec"] = json!({
        "replicas": 1,
        "selector": {"matchLabels": {"app": "web"}},
        "template": {"metadata": {"labels": {"app": "web"}}, "spec": {"containers": [{"name": "main", "image": "shop:1"}]}},
    });
    deployment
}
