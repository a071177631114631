//! `join --pull`, `unjoin`, and the switch between the modes.

use std::{fs, time::Duration};

use federation_testkit::{
    Federation, Process, Proxy, Site, consistently, eventually, federated, is_ready, object, write_kubeconfig,
};
use serde_json::{Value, json};

use super::fixtures::*;
use crate::{
    BINARY,
    membership::{RBAC, bare_host, host_secrets, registration, system_namespace},
    namespace_scope::Team,
};

async fn names(site: &Site, collection: &Value) -> Vec<String> {
    site.list(collection).await.iter().map(|each| each["metadata"]["name"].as_str().unwrap().to_owned()).collect()
}

/// An agent that is still running may have been saving, and then the garbage collector has the last word.
async fn wait_for_no_secrets(site: &Site, namespace: &str) {
    let secrets = object("v1", "Secret", namespace, "");
    eventually("the agent's Secrets are gone", async || names(site, &secrets).await, Vec::is_empty).await;
}

async fn agent_role(f: &Federation, site: &Site) -> Option<Value> {
    site.get(&object(RBAC, "ClusterRole", "", &agent_role_name(f))).await
}

#[tokio::test]
async fn printed_manifests_join_a_member_through_a_proxy_and_an_unjoin_from_afar_revokes_it() {
    let (f, proxy) = (two_members().members(&[]).start().await, Proxy::http_with_password("me", "secret").await);
    let host_only = f.scratch().join("host-only");
    write_kubeconfig(&host_only, [f.host.plane.access()]).unwrap();
    let (address, afar) = (f.a.wire.address().to_string(), format!("--kubeconfig={}", host_only.display()));
    let join = ["join", "a", "--pull", "--manager-address", &address, "--proxy-url", proxy.url(), "-o", "yaml", &afar];
    let manifests = f.scratch().join("agent.yaml");
    fs::write(&manifests, f.cli(join).await.success()).unwrap();
    let applied = f.kubectl(["--context=a", "apply", "-f", manifests.to_str().unwrap()]).await;
    assert_eq!(applied.stderr, "");
    assert_mentions(applied.success(), "deployment.apps/member-agent created");
    // A copy that the member has taken over. Its other label must not make it pass for the agent's data.
    let mut lookalike = secret(&f, "copy");
    lookalike["metadata"]["labels"] = json!({"kubefed.io/agent-data": "orders", MANAGED: "false"});
    f.a.create(&lookalike).await;

    start_with_own_account(&f, &f.a, &f.system_namespace, &[]).await;
    let cluster = f.wait_until_ready("a").await;
    let agent = &cluster["status"]["agent"];
    assert_eq!(agent["version"], env!("CARGO_PKG_VERSION"));
    assert!(agent["lastContactTime"].as_str().unwrap() < agent["certificateExpiryTime"].as_str().unwrap());
    assert_eq!(cluster["status"]["clusterID"], uid_in(&f.a, &system_namespace(&f)).await.unwrap());
    assert_eq!(proxy.tunnels(), f.a.wire.connections());
    let token = entry(&f.a.get(&secret(&f, "member-agent-join")).await.unwrap(), "token");
    assert_eq!(names(&f.host, &secret(&f, "")).await, ["federation-serving-cert", "federation-signer"]);
    assert!(!format!("{cluster} {} {}", f.manager.log(), f.a.agent.log()).contains(&token));

    let target = settings(&f.federated_namespace(&["*"]).await, "flags");
    let declared = place(&f, &target, &["*"]).await;
    let (health, metrics) = (f.a.agent.port("health checks").await, f.a.agent.port("metrics").await);
    health.wait_for("/readyz", 200).await;
    assert_eq!(metrics.metric("federation_agent_connected").await, Some(1.0));
    assert!(metrics.metric("federation_agent_certificate_seconds_left").await.unwrap() > 6.0 * 86_400.0);

    f.a.wait_for(&secret(&f, "member-agent-state"), |_| true).await;
    let copy = uid_in(&f.a, &target).await;
    let unjoined = f.cli(["unjoin", "a", &afar]).await;
    assert_mentions(&unjoined.stderr, "until unjoin is run again");
    unjoined.success();
    f.a.agent.wait_for_log("revoked, and leaving the copies").await;
    f.a.patch(&target, json!({"data": {"mode": "ours now"}})).await;
    let mode = async || f.a.get(&target).await.unwrap()["data"]["mode"].clone();
    consistently(Duration::from_secs(1), "a revoked agent repairs nothing", mode, |mode| mode == "ours now").await;

    // The namespace is not the join's, so it stays, and with it the member's identity.
    f.a.agent.stop().await;
    f.cli(["unjoin", "a"]).await.success();
    assert_eq!((names(&f.a, &secret(&f, "")).await, agent_role(&f, &f.a).await), (vec!["copy".into()], None));
    assert!(f.a.get(&object("apps/v1", "Deployment", &f.system_namespace, "member-agent")).await.is_none());
    f.join("a").await;
    edit(&f, &declared, set_mode("second")).await;
    f.a.wait_for(&target, |copy| copy["data"]["mode"] == "second").await;
    assert_eq!(uid_in(&f.a, &target).await, copy);
}

#[tokio::test]
async fn the_agent_gets_the_image_of_the_manager_by_default() {
    let f = two_members().members(&[]).start().await;
    let mut manager = workload("Deployment", &f.system_namespace, "kubefed-controller-manager");
    let container =
        json!({"name": "controller-manager", "image": "hub.example.com/federation:7", "imagePullPolicy": "Never"});
    manager["spec"]["template"]["spec"]["containers"] = json!([{"name": "sidecar", "image": "other"}, container]);
    f.host.create(&manager).await;
    assert_mentions(f.invite("b", &["-o", "yaml"]).await.success(), "hub.example.com/federation:7");
    for (flags, expected) in [(&[][..], "hub.example.com/federation:7"), (&["--image=mirror/own:8"], "mirror/own:8")] {
        f.invite("a", &[flags, &["--timeout=0"]].concat()).await.success();
        let agent = f.a.get(&object("apps/v1", "Deployment", &f.system_namespace, "member-agent")).await.unwrap();
        let container = &agent["spec"]["template"]["spec"]["containers"][0];
        assert_eq!([&container["image"], &container["imagePullPolicy"]], [expected, "Never"]);
    }
}

#[tokio::test]
async fn an_unjoin_takes_all_of_the_agent_but_no_copy_and_a_running_agent_waits_for_the_next_join() {
    let (f, namespace) = start().await;
    let target = settings(&namespace, "flags");
    let declared = place(&f, &target, &["*"]).await;
    let health = f.a.agent.port("health checks").await;
    f.a.wait_for(&secret(&f, "member-agent-state"), |_| true).await;
    let twin = f.cli(["join", "a2", "--cluster-context=a", "--pull", "--manager-address=localhost:1"]).await;
    twin.failure("already joined as \"a\"");

    f.cli(["unjoin", "a", "--cluster-context=b"]).await.failure("is not the cluster that was joined");

    // A bad edit is reported, and the last good settings stay in force.
    let joined = secret(&f, "member-agent-join");
    f.a.patch(&joined, json!({"stringData": {"manager-address": "localhost"}})).await;
    health.wait_for("/readyz", 500).await;
    drift_is_undone(&f.a, &target, "first").await;
    let copy = f.a.get(&target).await;
    let proxy = Proxy::socks5().await;
    for (flags, expected) in
        [(&["--proxy-url", proxy.url()][..], proxy.url()), (&[], proxy.url()), (&["--proxy-url="], "")]
    {
        let log = f.a.agent.log();
        f.invite("a", &[flags, &["--no-workload"]].concat()).await.success();
        logs_again(&f.a, &log, "has used its join token").await;
        assert!(proxy.tunnels() > 0);
        assert_eq!(entry(&f.a.get(&joined).await.unwrap(), "proxy-url"), expected);
    }
    health.wait_for("/readyz", 200).await;

    for _ in 0..2 {
        f.cli(["unjoin", "a"]).await.success();
    }
    f.a.wait_until_gone(&system_namespace(&f)).await;
    assert_eq!(agent_role(&f, &f.a).await, None);
    health.wait_for("/readyz", 500).await;
    health.wait_for("/healthz", 200).await;

    f.join("a").await;
    f.host.wait_for(&declared, |it| is_ready(it) && it["status"]["clusters"].as_array().unwrap().len() == 2).await;
    f.wait_until_ready("a").await;
    f.settle().await;
    assert_eq!(f.a.get(&target).await, copy);
    drift_is_undone(&f.a, &target, "first").await;
}

#[tokio::test]
async fn a_member_switches_to_pull_and_back_with_no_copy_written() {
    let f = Federation::setup(BINARY).members(&["a", "b"]).taking_agents().start().await;
    let namespace = f.federated_namespace(&["*"]).await;
    let targets = [settings(&namespace, "flags"), workload("Deployment", &namespace, "web")];
    let declared = place(&f, &targets[0], &["*"]).await;
    place(&f, &targets[1], &["*"]).await;
    let mut preference = object("scheduling.kubefed.io/v1alpha1", "ReplicaSchedulingPreference", &namespace, "web");
    preference["spec"] = json!({"targetKind": "FederatedDeployment", "totalReplicas": 6});
    f.host.create(&preference).await;
    f.a.wait_for(&targets[1], |copy| copy["spec"]["replicas"] == 3).await;
    let cluster = f.system_object("KubeFedCluster", "a");
    let is_ready_anew = |it: &Value| is_ready(it) && it["status"]["observedGeneration"] == it["metadata"]["generation"];
    let assert_copies_unwritten = async || {
        f.settle().await;
        let writes = [&f.a, &f.b].map(|site| site.relay.writes()).concat();
        assert!(writes.iter().all(|write| write.namespace != namespace && write.name != namespace), "{writes:#?}");
    };

    f.invite("a", &["--dry-run"]).await.success();
    // No node runs the agent's pod, so the member must stay as it is.
    f.invite("a", &["--timeout=1s"]).await.failure("is not ready after");
    assert_eq!(registration(&f, "a").await.unwrap()["spec"]["mode"], "Push");
    edit(&f, &declared, set_mode("pushed")).await;
    f.settle().await;
    f.forget_requests();

    f.join_pull("a").await;
    let switched = f.host.wait_for(&cluster, |it| is_ready_anew(it) && it["status"]["agent"].is_object()).await;
    assert_eq!(switched["spec"], json!({"mode": "Pull"}));
    assert_eq!(
        names(&f.a, &object("v1", "ServiceAccount", &f.system_namespace, "")).await,
        ["default", "member-agent"]
    );
    assert_eq!(f.a.get(&object(RBAC, "ClusterRoleBinding", "", "kubefed-controller-manager:a-host")).await, None);
    let stored = host_secrets(&f).await;
    assert!(stored.iter().all(|secret| !secret["metadata"]["name"].as_str().unwrap().starts_with("a-")));
    assert_copies_unwritten().await;
    edit(&f, &declared, set_mode("pulled")).await;
    drift_is_undone(&f.a, &targets[0], "pulled").await;
    f.settle().await;
    f.forget_requests();

    f.cli(["join", "a"]).await.success();
    let back = f.host.wait_for(&cluster, |it| is_ready_anew(it) && it["status"]["agent"].is_null()).await;
    assert!(back["spec"]["mode"] == "Push" && back["metadata"]["annotations"]["kubefed.io/enrolment"].is_null());
    f.a.agent.wait_for_log("waiting for Secret").await;
    wait_for_no_secrets(&f.a, &f.system_namespace).await;
    assert_eq!(agent_role(&f, &f.a).await, None);
    assert_copies_unwritten().await;
    edit(&f, &declared, set_mode("pushed again")).await;
}

#[tokio::test]
async fn a_team_with_one_namespace_joins_a_pull_member() {
    let f = Federation::setup(BINARY).without_install().start().await;
    let team = Team::new(&f).await;
    let administrator = ["install", "--no-workload", "--scope=Namespaced", "--kubefed-namespace", &team.namespace];
    f.cli(administrator).await.success();
    let mut manager = team.spawn(&["manager", &format!("--agent-listen={}", f.agent_address)]);
    let address = format!("--manager-address={}", f.a.wire.address());
    manager.wait_for_output("promoted as leader").await;
    let printed: Value =
        serde_json::from_str(&team.cli(&["join", "a", "--pull", &address, "-o=json"]).await.success()).unwrap();
    let kinds = printed["items"].as_array().unwrap().iter().map(|each| each["kind"].as_str().unwrap());
    assert_eq!(Vec::from_iter(kinds), ["ServiceAccount", "Role", "RoleBinding", "Secret", "Deployment"]);
    team.cli(&["join", "a", "--pull", &address, "--no-workload"]).await.success();
    start_with_own_account(&f, &f.a, &team.namespace, &[]).await;

    let target = settings(&team.namespace, "flags");
    let declared = f.host.create(&federated(&target, &["a"])).await;
    f.host.wait_for(&declared, is_ready).await;
    drift_is_undone(&f.a, &target, "first").await;
    f.host.delete(&declared).await;
    f.a.wait_until_gone(&target).await;
    team.cli(&["unjoin", "a"]).await.success();
    wait_for_no_secrets(&f.a, &team.namespace).await;
    manager.terminate().await.success();
}

#[tokio::test]
async fn a_join_that_cannot_work_says_why_and_writes_nothing() {
    let f = bare_host().await;
    let mut without_manager =
        Process::spawn(&mut f.cli_command(["join", "a", "--pull", "--manager-address=localhost:1"]));
    for (flags, cause) in [
        (&["--pull"][..], "needs --manager-address"),
        (&["--manager-address=localhost:1"], "add --pull"),
        (&["--image=federation:1"], "add --pull"),
        (&["--pull", "--manager-address=https://localhost:1"], "HOST:PORT"),
        (&["--pull", "--manager-address=localhost:1", "--proxy-url=localhost:2"], "http, https or socks5"),
        (&["--pull", "--manager-address=localhost:1", "--token-lifetime=unlimited"], "must expire"),
        (&["--pull", "--manager-address=localhost:1", "--secret-name=token"], "keeps no Secret"),
    ] {
        let output = f.cli(["join", "a"].iter().chain(flags)).await;
        assert!(output.code == Some(2) && output.stderr.contains(cause), "{output:?}");
    }
    without_manager.wait().await.failure("Start the manager with --agent-listen");
    assert!(f.writes().is_empty(), "{:?}", f.writes());
}
