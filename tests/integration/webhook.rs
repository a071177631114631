//! The admission webhook, called by the host's own API server on loopback.

use std::net::{SocketAddr, TcpListener};
use std::sync::atomic::{AtomicU16, Ordering};

use federation_testkit::{Daemon, Federation, Reply, eventually, federated, is_ready, object, unique};
use http::Method;
use serde_json::{Value, json};

use crate::{
    fixtures::*,
    namespace_scope::Team,
    releases::{policy, stage},
};

/// A TLS port that the API server can be told of before the manager starts.
pub struct Port(SocketAddr);

impl Port {
    pub fn free() -> Self {
        Self(Self::occupy().local_addr().unwrap())
    }

    /// Listens on a port below those that the system and the sandbox hand out, so that it stays free once it is released.
    pub fn occupy() -> TcpListener {
        static NEXT: AtomicU16 = AtomicU16::new(0);
        let first = 10_000 + (std::process::id() % 90) as u16 * 100;
        let ports = std::iter::repeat_with(|| first + NEXT.fetch_add(1, Ordering::Relaxed));
        ports.take(100).find_map(|port| TcpListener::bind(("127.0.0.1", port)).ok()).expect("a port is free")
    }

    pub fn address(&self) -> SocketAddr {
        self.0
    }

    pub fn url(&self) -> String {
        format!("https://{}", self.0)
    }

    /// The flags of a replica that listens here, and has the API server call `called`.
    pub fn flags(&self, called: &Self) -> [String; 2] {
        [format!("--listen={}", self.0), format!("--webhook-url={}", called.url())]
    }

    pub fn start(&self, manager: &Daemon, more: &[&str]) {
        manager.start_with(|command| command.args(self.flags(self)).args(more));
    }
}

pub fn configuration(system_namespace: &str) -> Value {
    let name = format!("federation-webhook-{system_namespace}");
    object("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", "", &name)
}

fn renaming(target: &Value) -> Value {
    let mut declared = federated(target, &["a"]);
    declared["spec"]["overrides"] =
        json!([{"clusterName": "a", "clusterOverrides": [{"path": "/metadata/name", "value": "hunter2"}]}]);
    declared
}

async fn rehearse(f: &Federation, object: &Value) -> Reply {
    let path = format!("{}?dryRun=All", f.host.collection_path(object).await);
    f.host.request(Method::POST, &path, "application/json", object).await
}

/// Whether a faulty object in this namespace is refused, which takes a call that succeeds.
pub async fn is_guarded(f: &Federation, namespace: &str) -> bool {
    rehearse(f, &renaming(&settings(namespace, "trial"))).await.code == 403
}

pub async fn wait_until_guarded(f: &Federation, namespace: &str) {
    eventually("the webhook refuses", async || is_guarded(f, namespace).await, |refuses| *refuses).await;
}

async fn wait_for_refusal(f: &Federation, object: &Value, words: &str) -> String {
    let refusal = eventually("it is refused", async || rehearse(f, object).await, |reply| reply.code == 403).await;
    assert_mentions(&refusal.body["message"], words);
    refusal.body.to_string()
}

/// What kubectl prints on applying the object, which must be accepted.
async fn warnings(f: &Federation, object: &Value, more: &[&str]) -> String {
    let file = f.scratch().join("object.json");
    std::fs::write(&file, object.to_string()).unwrap();
    let apply = ["apply", "--server-side", "--force-conflicts", "--validate=false", "-f", file.to_str().unwrap()];
    let output = f.kubectl(apply.iter().chain(more)).await;
    output.clone().success();
    output.stderr
}

async fn wait_for_warnings(f: &Federation, object: &Value, expected: &[&str]) {
    let has_all = |printed: &String| {
        printed.lines().count() == expected.len() && expected.iter().all(|words| printed.contains(words))
    };
    eventually(
        &format!("kubectl warns of {expected:?}"),
        async || warnings(f, object, &["--dry-run=server"]).await,
        has_all,
    )
    .await;
}

/// How often the API server has called a webhook of ours.
async fn calls(f: &Federation) -> u64 {
    let metrics = f.host.get("/metrics").await.unwrap();
    let ours = metrics.as_str().unwrap().lines().filter(|line| {
        line.starts_with("apiserver_admission_webhook_admission_duration_seconds_count")
            && line.contains(".admission.kubefed.io")
    });
    ours.map(|line| line.rsplit(' ').next().unwrap().parse::<u64>().unwrap()).sum()
}

#[tokio::test]
async fn refuses_what_cannot_work_warns_of_the_doubtful_and_is_never_in_the_way() {
    let (f, port) = (two_members().without_manager().start().await, Port::free());
    let (namespace, unfederated) = (f.namespace().await, f.namespace().await);
    let legacy = f.host.create(&renaming(&settings(&namespace, "legacy"))).await;
    port.start(&f.manager, &["--use-service-account-credentials"]);
    deliver(&f, &federated(&object("v1", "Namespace", "", &namespace), &["*"])).await;
    wait_until_guarded(&f, &namespace).await;

    let mut secret = object("v1", "Secret", &namespace, "login");
    secret["stringData"] = json!({"password": "hunter2", "pin": ["hunter2"]});
    let mut twice = federated(&settings(&namespace, "twice"), &["a"]);
    twice["spec"]["overrides"] = json!([{"clusterName": "a"}, {"clusterName": "a"}]);
    let renamed = |stored: Option<Value>, kind, name| {
        let mut copy = f.system_object(kind, name);
        copy["spec"] = stored.unwrap()["spec"].take();
        copy
    };
    let twin = renamed(f.host.get(&f.system_object("KubeFedCluster", "a")).await, "KubeFedCluster", "twin");
    let mut garbled = twin.clone();
    garbled["spec"] = json!({"apiEndpoint": "127.0.0.1:1", "caBundle": "bm9uc2Vuc2U=", "secretRef": {"name": "none"}});
    let maps = f.host.get(&f.system_object("FederatedTypeConfig", "configmaps")).await;
    let mut rival = renamed(maps, "FederatedTypeConfig", "pods");
    rival["spec"]["targetType"] = json!({"version": "v1", "kind": "Pod", "pluralName": "pods", "scope": "Namespaced"});
    for (faulty, words) in [
        (renaming(&secret), "cannot change which object this is"),
        (federated(&secret, &["a"]), "stringData.pin must be a string"),
        (twice, "both name cluster a"),
        (
            policy(&namespace, json!({"agentImage": "agent:2"})),
            "spec.agentImage: only a policy in the system namespace",
        ),
        (policy(&namespace, json!({"selector": {"matchLabels": {"a b": "c"}}})), "spec.selector: "),
        (twin, "already joined as"),
        (garbled, "holds no PEM certificate"),
        (rival, "already stands for the type configmaps"),
    ] {
        assert!(!wait_for_refusal(&f, &faulty, words).await.contains("hunter2"));
    }

    let web = workload("Deployment", &namespace, "web");
    let mut typo = workload("Deployment", &unfederated, "web");
    typo["spec"]["template"]["spec"]["containers"][0]["imagePullPolcy"] = "Always".into();
    let lacks = "Deployment has no field spec.template.spec.containers[0].imagePullPolcy";
    let expected = ["\"z\", which is not a member", "the namespace is not federated", lacks];
    wait_for_warnings(&f, &federated(&typo, &["a", "z"]), &expected).await;
    assert_eq!(warnings(&f, &federated(&web, &["a", "b"]), &[]).await, "");
    f.host.create(&federated(&object("v1", "Namespace", "", &unfederated), &["a"])).await;
    assert_eq!(warnings(&f, &federated(&settings(&unfederated, "at-once"), &["a"]), &[]).await, "");
    let mut preference = object("scheduling.kubefed.io/v1alpha1", "ReplicaSchedulingPreference", &namespace, "web");
    preference["spec"] = json!({"targetKind": "Deployment", "totalReplicas": 4});
    wait_for_warnings(&f, &preference, &["is not an enabled federated kind"]).await;
    let unlabelled = policy(&namespace, json!({"stages": [stage("canary", json!({}))]}));
    wait_for_warnings(&f, &unlabelled, &["gives stage \"canary\" no member"]).await;

    // A custom type, enabled while the manager runs.
    let group = format!("{}.example.com", unique("knit"));
    let mut sock = definition(&group, "v1", "Sock");
    sock["spec"]["versions"][0]["schema"]["openAPIV3Schema"] = json!({"type": "object", "properties": {"spec": {"type": "object", "properties": {"size": {"type": "integer"}}}}});
    install(&f.host, &sock).await;
    f.cli(["enable", &format!("socks.{group}"), "--federated-group", &format!("federated.{group}")]).await.success();
    let mut sock = object("v1", "Sock", &namespace, "left");
    sock["spec"] = json!({"size": 9, "colour": "red"});
    let mut sock = federated(&sock, &["a"]);
    sock["apiVersion"] = format!("federated.{group}/v1beta1").into();
    wait_for_warnings(&f, &sock, &["Sock has no field spec.colour"]).await;

    // What was stored faulty can be edited, but not made worse.
    let mut edited = renaming(&settings(&namespace, "legacy"));
    edited["spec"]["template"]["data"]["mode"] = "second".into();
    assert_mentions(warnings(&f, &edited, &[]).await, "cannot change which object this is");
    let worse = json!([{"op": "add", "path": "/spec/overrides/-", "value": {"clusterName": "a"}}]);
    assert_eq!(f.host.try_patch(&legacy, worse).await.code, 403);
    let mistyped = f.host.try_patch(&legacy, annotate("kubefed.io/unknown-fields", Some("true"))).await;
    assert_mentions(&mistyped.body["message"], "takes only the value \\\"Ignore\\\"");

    // Of two creates, a label, a deletion, and the finalizers, status and mirror that follow, only the creates are sent.
    let before = calls(&f).await;
    let placed = place(&f, &settings(&namespace, "flags"), &["*"]).await;
    preference["spec"]["targetKind"] = "FederatedDeployment".into();
    f.host.create(&preference).await;
    f.host.wait_for(&federated(&web, &[]), |found| found["spec"]["overrides"].is_array()).await;
    f.host.patch(&legacy, label("team", Some("red"))).await;
    f.host.delete(&legacy).await;
    f.host.wait_until_gone(&legacy).await;
    assert_eq!(calls(&f).await - before, 2);
    assert!(!f.manager.log().contains("hunter2"));
    let refused =
        f.manager.port("metrics").await.metric("federation_admission_reviews_total{result=\"refused\"}").await;
    assert!(refused >= Some(8.0), "{refused:?}");

    // With nobody at the webhook's address, propagation and health go on.
    f.manager.stop().await;
    let nobody = Port::free();
    f.manager.start_with(|command| command.args(port.flags(&nobody)));
    let moved = |found: &Value| found["webhooks"][0]["clientConfig"]["url"] == format!("{}/admit", nobody.url());
    f.host.wait_for(&configuration(&f.system_namespace), moved).await;
    eventually("the webhook is passed over", async || is_guarded(&f, &namespace).await, |refuses| !refuses).await;
    assert!(is_ready(&edit(&f, &placed, set_mode("second")).await));
    cut_off(&f, "b").await;
}

#[tokio::test]
async fn each_installation_heals_and_removes_only_its_own_configuration() {
    let f = two_members().members(&[]).install_flags(&["--scope=Namespaced"]).without_manager().start().await;
    let (port, neighbours_port, neighbour) = (Port::free(), Port::free(), unique("neighbour"));
    let in_neighbour = format!("--kubefed-namespace={neighbour}");
    f.cli(["install", "--no-workload", "--scope=Namespaced", &in_neighbour]).await.success();
    let neighbours_manager = f.manager.replica();
    let [listen, url] = neighbours_port.flags(&neighbours_port);
    neighbours_manager.start_with_flags(&[&in_neighbour, &listen, &url]);
    port.start(&f.manager, &[]);
    wait_until_guarded(&f, &f.system_namespace).await;
    wait_until_guarded(&f, &neighbour).await;
    assert!(!is_guarded(&f, &f.namespace().await).await);
    let (ours, theirs) = (configuration(&f.system_namespace), f.host.get(&configuration(&neighbour)).await.unwrap());

    let whole = f.host.get(&ours).await.unwrap();
    for (path, value) in [("failurePolicy", json!("Fail")), ("clientConfig/caBundle", json!("")), ("rules", json!([]))]
    {
        f.host.patch(&ours, json!([{"op": "replace", "path": format!("/webhooks/0/{path}"), "value": value}])).await;
        f.host.wait_for(&ours, |found| found["webhooks"] == whole["webhooks"]).await;
    }
    f.host.delete(&ours).await;
    let healed = f.host.wait_for(&ours, |found| found["webhooks"] == whole["webhooks"]).await;
    f.cli(["install", "--no-workload"]).await.success();
    assert_eq!(f.host.get(&ours).await, Some(healed));

    f.manager.restart().await;
    f.host.wait_until_gone(&ours).await;
    f.manager.stop().await;
    port.start(&f.manager, &[]);
    wait_until_guarded(&f, &f.system_namespace).await;
    f.cli(["uninstall", "--yes"]).await.success();
    f.settle().await;
    assert_eq!(f.host.get(&ours).await, None);
    assert_eq!(crate::membership::host_secrets(&f).await, [Value::Null; 0]);
    assert_eq!(f.host.get(&theirs).await, Some(theirs));
    assert!(is_guarded(&f, &neighbour).await);

    // With rights in one namespace, what is cluster-scoped is skipped.
    let (team, teams_port) = (Team::new(&f).await, Port::free());
    team.cli(&["install", "--no-workload", "--scope=Namespaced"]).await.success();
    let [listen, url] = teams_port.flags(&teams_port);
    f.host.relay.forget_requests();
    let mut manager = team.spawn(&["manager", &listen, &url, "--degraded-inertia=0s"]);
    for words in
        ["not keeping validatingwebhookconfigurations", "not keeping customresourcedefinitions", "serving a new"]
    {
        manager.wait_for_output(words).await;
    }
    f.settle().await;
    let config =
        f.host.get(&object("core.kubefed.io/v1beta1", "KubeFedConfig", &team.namespace, "kubefed")).await.unwrap();
    assert_eq!(federation_testkit::condition(&config, "Degraded")["status"], "False", "{config}");
    let refused: Vec<_> = f.host.relay.requests().into_iter().filter(|request| request.code == Some(403)).collect();
    assert!(refused.is_empty(), "{refused:?}");
    team.cli(&["uninstall", "--yes"]).await.success();
}
