//! Member connections and readiness.

use base64::prelude::{BASE64_STANDARD, Engine};
use federation_testkit::{
    Access, Certificate, Federation, Proxy, Relay, Request, condition, eventually, is_ready, object, unique,
};
use serde_json::{Value, json};

use crate::fixtures::*;

fn is_probe(request: &Request) -> bool {
    request.path == "/healthz"
}

/// Waits until the member is not ready under its present spec, and returns the message.
async fn wait_until_unready(f: &Federation, member: &str, reason: &str) -> String {
    let is_unready = |cluster: &Value| {
        condition(cluster, "Ready")["reason"] == reason
            && cluster["status"]["observedGeneration"] == cluster["metadata"]["generation"]
    };
    let cluster = f.host.wait_for(&f.system_object("KubeFedCluster", member), is_unready).await;
    condition(&cluster, "Ready")["message"].as_str().unwrap().to_owned()
}

async fn store_token(f: &Federation, member: &str, token: &str) {
    f.host.patch(&object("v1", "Secret", &f.system_namespace, member), json!({"stringData": {"token": token}})).await;
}

#[tokio::test]
async fn a_latency_profile_slows_probes_and_forgives_failures_without_a_relist() {
    let f = two_members().members(&["a"]).start().await;
    f.federated_namespace(&["a"]).await;
    f.settle().await;
    let cluster = f.system_object("KubeFedCluster", "a");
    let choose =
        async |profile: Option<&str>| f.host.patch(&cluster, json!({"spec": {"latencyProfile": profile}})).await;
    f.forget_requests();
    let generation = choose(Some("Medium")).await["metadata"]["generation"].take();
    f.host.wait_for(&cluster, |cluster| cluster["status"]["observedGeneration"] == generation).await;

    // Each change brings a probe, so these are more failures in a row than the configured threshold.
    let failing = f.a.relay.on(is_probe).fail(500);
    for (round, profile) in ["Slow", "Medium", "Slow", "Medium"].into_iter().enumerate() {
        choose(Some(profile)).await;
        failing.wait_for_hits(round + 1).await;
    }
    f.stays_quiet().await;
    assert_eq!(failing.hits(), 4);
    assert_eq!(condition(&f.host.get(&cluster).await.unwrap(), "Ready")["status"], "True");
    assert_eq!(f.a.relay.requests_where(Request::is_watch).len(), 0);

    choose(None).await;
    wait_until_unready(&f, "a", "ClusterNotReachable").await;
}

#[tokio::test]
async fn a_member_without_its_secret_says_so_and_the_others_carry_on() {
    let (f, namespace) = start().await;
    let target = settings(&namespace, "flags");
    let declared = place(&f, &target, &["*"]).await;
    f.manager.stop().await;
    f.host.delete(&object("v1", "Secret", &f.system_namespace, "b")).await;
    f.manager.start();
    assert_mentions(wait_until_unready(&f, "b", "ClusterConfigMalformed").await, "/b\" does not exist");
    f.host.patch(&declared, set_mode("second")).await;
    f.a.wait_for(&target, |copy| copy["data"]["mode"] == "second").await;
    wait_for_reason(&f, &declared, "b", "ClusterNotReady").await;

    f.register(&f.b, f.b.relay.access()).await;
    f.host.wait_for(&declared, is_ready).await;
    store_token(&f, "b", "two\nlines").await;
    assert_mentions(wait_until_unready(&f, "b", "ClusterConfigMalformed").await, "token");
    assert_no_deletes(&f);
}

#[tokio::test]
async fn new_credentials_endpoint_and_ca_are_used_without_a_restart() {
    let (f, namespace) = start().await;
    let target = settings(&namespace, "flags");
    let declared = place(&f, &target, &["a"]).await;
    let still_works = async |mode: &str| {
        edit(&f, &declared, set_mode(mode)).await;
        f.a.patch(&target, json!({"data": {"mode": "by hand"}})).await;
        f.a.wait_for(&target, |copy| copy["data"]["mode"] == mode).await;
    };
    let on_a =
        async |arguments: &[&str]| f.kubectl([&["--context=a", "-n", &namespace], arguments].concat()).await.success();
    let new_token = async |account: &str| {
        on_a(&["create", "serviceaccount", account]).await;
        let subject = format!("--serviceaccount={namespace}:{account}");
        on_a(&["create", "clusterrolebinding", &unique(account), "--clusterrole=cluster-admin", &subject]).await;
        on_a(&["create", "token", account]).await
    };

    store_token(&f, "a", &new_token("old").await).await;
    still_works("old token").await;
    // With the line end that `kubectl create secret --from-file` keeps.
    let token = new_token("new").await;
    store_token(&f, "a", &format!("{token}\r\n")).await;
    on_a(&["delete", "serviceaccount", "old"]).await;
    still_works("new token").await;

    let moved = Relay::start(f.a.plane.access()).await;
    let address =
        json!({"apiEndpoint": moved.access().url, "caBundle": BASE64_STANDARD.encode(&moved.access().ca_pem)});
    f.host.patch(&f.system_object("KubeFedCluster", "a"), json!({"spec": address})).await;
    eventually("the old connections close", async || f.a.relay.open_connections(), |open| *open == 0).await;
    still_works("new endpoint").await;
    assert!(moved.writes().iter().all(|write| write.headers["authorization"] == format!("Bearer {}", token.trim())));

    on_a(&["delete", "serviceaccount", "new"]).await;
    assert_mentions(wait_until_unready(&f, "a", "ClusterNotReachable").await, "refuses the stored credentials");
}

#[tokio::test]
async fn a_member_whose_health_check_fails_is_reachable_and_the_check_is_named() {
    for setup in [two_members(), two_members().pull()] {
        let f = setup.members(&["a"]).start().await;
        f.a.relay.on(is_probe).fail_with(500, "[+]ping ok\n[-]etcd failed: reason withheld\nhealthz check failed");
        assert_mentions(wait_until_unready(&f, "a", "ClusterNotReady").await, "failing checks: etcd");
    }
}

#[tokio::test]
async fn each_tls_option_skips_its_own_check_and_no_other() {
    let f = two_members().members(&["a"]).start().await;
    let upstream = f.a.plane.access();
    let misnamed = Relay::start_with(upstream, Certificate::WrongName).await;
    let expired = Relay::start_with(upstream, Certificate::Expired).await;
    let ca = |relay: &Relay| json!(BASE64_STANDARD.encode(&relay.access().ca_pem));
    for (relay, ca_bundle, skipped, server_name, complaint) in [
        (&misnamed, ca(&misnamed), "ValidityPeriod", "", Some("not valid for name")),
        (&misnamed, ca(&misnamed), "SubjectName", "", None),
        (&misnamed, ca(&expired), "SubjectName", "", Some("invalid peer certificate")),
        (&misnamed, Value::Null, "SubjectName", "", Some("invalid peer certificate")),
        (&misnamed, ca(&misnamed), "", Certificate::OTHER_NAME, None),
        (&expired, ca(&expired), "SubjectName", "", Some("expired")),
        (&expired, ca(&expired), "ValidityPeriod", "", None),
        (&expired, ca(&misnamed), "*", "", None),
    ] {
        let spec = json!({
            "apiEndpoint": relay.access().url.trim_start_matches("https://"),
            "caBundle": ca_bundle,
            "disabledTLSValidations": (!skipped.is_empty()).then_some([skipped]),
            "tlsServerName": (!server_name.is_empty()).then_some(server_name),
        });
        f.host.patch(&f.system_object("KubeFedCluster", "a"), json!({"spec": spec})).await;
        match complaint {
            Some(words) => {
                let message = async || wait_until_unready(&f, "a", "ClusterNotReachable").await;
                eventually(words, message, |message| message.contains(words)).await;
            }
            None => drop(f.wait_until_ready("a").await),
        }
    }
}

#[tokio::test]
async fn a_proxy_is_used_whatever_the_tls_options() {
    let (f, namespace) = start().await;
    let declared = place(&f, &settings(&namespace, "flags"), &["a"]).await;
    let proxies = [Proxy::http().await, Proxy::http_with_password("user", "secret").await, Proxy::socks5().await];
    for (round, proxy) in proxies.iter().enumerate() {
        let spec = json!({"proxyURL": proxy.url(), "disabledTLSValidations": ["SubjectName"]});
        f.host.patch(&f.system_object("KubeFedCluster", "a"), json!({"spec": spec})).await;
        f.wait_until_ready("a").await;
        edit(&f, &declared, set_mode(&round.to_string())).await;
        assert!(proxy.tunnels() > 0, "{}", proxy.url());
    }
}

#[tokio::test]
async fn a_client_certificate_works_in_place_of_a_token() {
    let f = two_members().members(&[]).start().await;
    let issued = f.a.plane.admin_certificate();
    f.register(&f.a, f.a.plane.access()).await;
    let credentials =
        json!({"data": {"token": null}, "stringData": {"tls.crt": issued.certificate_pem, "tls.key": issued.key_pem}});
    f.host.patch(&object("v1", "Secret", &f.system_namespace, "a"), credentials).await;
    f.federated_namespace(&["a"]).await;
    let cluster = f.system_object("KubeFedCluster", "a");
    f.host.wait_for(&cluster, |cluster| condition(cluster, "CredentialsExpiring")["reason"] == "NotRenewed").await;
}

#[tokio::test]
async fn a_ready_member_shows_its_version_zones_and_region() {
    let f = two_members().members(&["a"]).start().await;
    let mut nodes = Vec::new();
    for (prefix, zone) in [("topology.kubernetes.io", "north-2"), ("failure-domain.beta.kubernetes.io", "north-1")] {
        let mut node = object("v1", "Node", "", &unique("node"));
        node["metadata"]["labels"] = json!({format!("{prefix}/zone"): zone, format!("{prefix}/region"): "north"});
        nodes.push(f.a.create(&node).await);
    }
    let cluster = f.system_object("KubeFedCluster", "a");
    let status = f.host.wait_for(&cluster, |cluster| cluster["status"]["zones"] == json!(["north-1", "north-2"])).await
        ["status"]
        .take();
    assert_eq!(status["region"], "north");
    assert_eq!(status["kubernetesVersion"], f.a.get("/version").await.unwrap()["gitVersion"]);
    for node in &nodes {
        f.a.delete(node).await;
    }
}

#[tokio::test]
async fn a_second_name_for_one_cluster_is_refused_and_removes_nothing() {
    let (f, namespace) = start().await;
    let declared = place(&f, &settings(&namespace, "flags"), &["a"]).await;
    f.manager.stop().await;
    // The newcomer answers first, and its name sorts first.
    f.register(&f.a, &Access { name: "0-again".into(), ..f.a.plane.access().clone() }).await;
    let slow = f.a.relay.on(is_probe).stall();
    f.manager.start();
    assert_mentions(wait_until_unready(&f, "0-again", "DuplicateCluster").await, "already joined as \"a\"");
    slow.lift();
    edit(&f, &declared, set_mode("second")).await;
}
