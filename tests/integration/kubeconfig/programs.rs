//! The command line, the manager and the agent, on a cluster whose certificates rustls alone would refuse.

use std::{path::Path, time::Duration};

use federation_testkit::{Cluster, Process, is_ready, object};
use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};

use super::stage::*;
use crate::BINARY;

const SYSTEM: &str = "kube-federation-system";
const PORTS: [&str; 2] = ["--healthz-addr=127.0.0.1:0", "--metrics-addr=127.0.0.1:0"];

/// The cluster is both the host and the member.
pub async fn every_program_takes_unusual_certificates(stage: &Stage) {
    let admin = Cluster::new(stage.plane.access());
    let mut binding = object("rbac.authorization.k8s.io/v1", "ClusterRoleBinding", "", "unusual");
    binding["roleRef"] = json!({"kind": "ClusterRole", "name": "cluster-admin"});
    binding["subjects"] = json!([{"kind": "User", "name": "v1"}, {"kind": "User", "name": "p521"}]);
    admin.create(&binding).await;
    // It ends within a minute, which is when some clients run a plugin for every request.
    let end = json!({"expirationTimestamp": Timestamp::now() + Duration::from_secs(59)});
    let by_plugin = stage.plugin("admin.json", with(&stage.certificate_status("p521"), end));
    let contexts = [
        ("host", stage.cluster("p521", "p521-ca"), by_plugin.clone()),
        ("pinned", stage.cluster("self-signed", "self-signed"), by_plugin),
        ("old", stage.cluster("under-ca", "under-ca"), certificate_user("v1.crt", "v1.pkcs1")),
        ("weak", stage.cluster("rsa1024", "ca"), certificate_user("v1.crt", "v1.key")),
    ];
    let entries = |entry: fn(&(&str, Value, Value)) -> Value| contexts.iter().map(entry).collect::<Value>();
    let file = json!({
        "current-context": "host",
        "contexts": entries(|(name, ..)| json!({"name": name, "context": {"cluster": name, "user": name}})),
        "clusters": entries(|(name, cluster, _)| json!({"name": name, "cluster": cluster})),
        "users": entries(|(name, _, user)| json!({"name": name, "user": user})),
    });
    let file = stage.write("programs.yaml", &file.to_string());
    let start = |arguments: &[&str]| Process::spawn(stage.command(BINARY, &file).args(arguments));

    start(&["install", "--no-workload"]).wait().await.success();
    assert_eq!(stage.runs_of("admin.json"), 1);
    let accounts = async || admin.list(&format!("/api/v1/namespaces/{SYSTEM}/serviceaccounts")).await;
    start(&["join", "weak"]).wait().await.failure("under 2048 bits, which is unsupported; replace that key");
    assert!(accounts().await.iter().all(|account| !account["metadata"]["name"].to_string().contains("weak")));
    start(&["join", "pinned"]).wait().await.success();
    assert_eq!(stage.runs_of("admin.json"), 3, "two contexts with one user log in once");

    let agent = Path::new(BINARY).with_file_name("member-agent");
    let mut agent = Process::spawn(stage.command(agent, &file).arg("--context=old").args(PORTS));
    let mut manager = start(&[&["manager"][..], &PORTS].concat());
    let member = object("core.kubefed.io/v1beta1", "KubeFedCluster", SYSTEM, "pinned");
    let joined = admin.wait_for(&member, is_ready).await;
    assert_eq!(joined["spec"]["caBundle"], stage.base64("self-signed.crt"));

    let mut own = object("v1", "Secret", SYSTEM, "own");
    own["stringData"] = json!({"tls.crt": stage.read("v1.crt"), "tls.key": stage.read("v1.key")});
    admin.create(&own).await;
    let spec =
        json!({"secretRef": {"name": "own"}, "tlsServerName": "p521.test", "caBundle": stage.base64("p521-ca.crt")});
    let generation = admin.patch(&member, json!({"spec": spec})).await["metadata"]["generation"].take();
    admin.wait_for(&member, |member| is_ready(member) && member["status"]["observedGeneration"] == generation).await;

    // The agent says so only once it has read that the Secret is absent.
    agent.wait_for_output("waiting for Secret").await;
    manager.kill().await;
    agent.kill().await;
}
