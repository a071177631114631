//! `federation join`

use base64::prelude::{BASE64_STANDARD, Engine};
use federation_testkit::{Certificate, Federation, Proxy, Relay, config_map, object};
use serde_json::{Value, json};

use crate::{BINARY, membership::*};

const CLUSTER_ACCOUNT: [&str; 3] = ["ServiceAccount", "ClusterRole", "ClusterRoleBinding"];

fn route_through(federation: &Federation, name: &str, relay: &Relay, extra: Value) {
    edit_kubeconfig(federation, "cluster", name, |cluster| {
        *cluster = extra;
        cluster["server"] = json!(relay.access().url);
        cluster["certificate-authority-data"] = json!(BASE64_STANDARD.encode(&relay.access().ca_pem));
    });
}

#[tokio::test]
async fn a_join_stores_a_working_token_and_the_identity_and_never_prints_the_token() {
    let federation = bare_host().await;
    let mut command = federation.cli_command(["join", "a"]);
    let output = federation_testkit::Process::spawn(command.env("RUST_LOG", "trace")).wait().await;

    let token = stored_token(&federation, "a").await;
    assert!(!output.stderr.contains(&token) && !output.stderr.contains(&BASE64_STANDARD.encode(&token)));
    assert_eq!(output.success(), "");
    assert_eq!(lifetime_of(&token), 7 * 24 * 3600);
    federation.a.with_token(&token).create(&object("v1", "Namespace", "", "made-with-the-joined-token")).await;
    let identity = &federation.a.get(&system_namespace(&federation)).await.unwrap()["metadata"]["uid"];
    let cluster = registration(&federation, "a").await.unwrap();
    assert_eq!(&cluster["metadata"]["annotations"]["kubefed.io/cluster-id"], identity);
    assert_eq!(account_objects(&federation, &federation.a).await, CLUSTER_ACCOUNT);

    // A context that trusts the machine's roots gets the cluster's own authority, which the manager can rely on.
    let (direct, roots) = (federation.b.plane.access(), federation.scratch().join("roots.pem"));
    std::fs::write(&roots, &direct.ca_pem).unwrap();
    edit_kubeconfig(&federation, "cluster", "b", |cluster| *cluster = json!({"server": direct.url}));
    let mut command = federation.cli_command(["join", "b"]);
    federation_testkit::Process::spawn(command.env("SSL_CERT_FILE", &roots)).wait().await.success();
    let stored = &registration(&federation, "b").await.unwrap()["spec"]["caBundle"];
    assert_eq!(text(stored), BASE64_STANDARD.encode(&direct.ca_pem));
}

#[tokio::test]
async fn a_join_that_is_interrupted_after_any_write_succeeds_when_rerun() {
    let federation = bare_host().await;
    let writes = writes_of(&federation, ["join", "b"]).await;
    assert_eq!(writes.len(), 7, "{writes:?}");
    federation.cli(["unjoin", "b"]).await.success();

    for write in &writes {
        interrupt_after(&federation, "join", write).await;
        federation.join("a").await;

        assert_eq!(host_secrets(&federation).await.len(), 1, "after {write:?}");
        assert_eq!(account_objects(&federation, &federation.a).await, CLUSTER_ACCOUNT, "after {write:?}");
        // Saves waiting for the namespace to go in every round.
        add_tenant(&federation, &federation.a).await;
        federation.cli(["unjoin", "a"]).await.success();
    }
}

#[tokio::test]
async fn a_second_join_changes_nothing_and_a_new_secret_name_leaves_no_old_secret() {
    let federation = bare_host().await;
    federation.join("a").await;
    let before = registration(&federation, "a").await;

    let report: Value = serde_json::from_str(&federation.cli(["join", "a", "-o", "json"]).await.success()).unwrap();
    let actions: Vec<_> = report["changes"].as_array().unwrap().iter().map(|change| text(&change["action"])).collect();
    assert_eq!(actions, ["unchanged"; 5]);
    assert_eq!(registration(&federation, "a").await, before);

    federation.cli(["join", "a", "--secret-name", "chosen"]).await.success();
    let secrets = host_secrets(&federation).await;
    assert_eq!(secrets.iter().map(|secret| text(&secret["metadata"]["name"])).collect::<Vec<_>>(), ["chosen"]);
}

#[tokio::test]
async fn a_cluster_gets_one_name_and_a_name_one_cluster() {
    let federation = bare_host().await;
    federation.join("a").await;
    federation.forget_requests();

    for flag in ["--error-on-existing=true", "--error-on-existing=false"] {
        federation.cli(["join", "a2", "--cluster-context", "a", flag]).await.failure(r#"already joined as "a""#);
        federation.cli(["join", "a", "--cluster-context", "b", flag]).await.failure("taken by another cluster");
    }
    assert!(federation.writes().is_empty(), "{:?}", federation.writes());
}

#[tokio::test]
async fn what_kubefed_made_is_taken_over_only_on_request() {
    let federation = bare_host().await;
    join_as_kubefed_did(&federation, &federation.a).await;

    federation.cli(["join", "a"]).await.failure("--error-on-existing=false");
    federation.cli(["join", "a2", "--cluster-context", "a"]).await.failure(r#"already joined as "a""#);
    assert!(federation.writes().is_empty(), "{:?}", federation.writes());

    federation.cli(["join", "a", "--error-on-existing=false"]).await.success();
    let spec = &registration(&federation, "a").await.unwrap()["spec"];
    assert_eq!((text(&spec["secretRef"]["name"]), &spec["disabledTLSValidations"]), ("a-q4z9w", &Value::Null));
    assert_eq!(host_secrets(&federation).await.len(), 1);
}

#[tokio::test]
async fn an_account_of_another_federation_is_not_taken_over() {
    let federation = bare_host().await;
    federation.join("a").await;
    let other = format!("{}-other", federation.system_namespace);
    federation.cli(["install", "--no-workload", "--kubefed-namespace", &other]).await.success();

    federation.cli(["join", "a", "--kubefed-namespace", &other]).await.failure("belongs to another join");
    federation.cli(["join", "a", "--kubefed-namespace", &other, "--host-cluster-name", "two"]).await.success();
}

#[tokio::test]
async fn a_dry_run_lists_the_changes_and_makes_none() {
    let federation = bare_host().await;
    let report = federation.cli(["join", "a", "--dry-run", "-o", "yaml"]).await.success();
    assert_eq!(report.matches("action: created").count(), 6, "{report}");
    assert!(federation.writes().is_empty(), "{:?}", federation.writes());

    federation.join("a").await;
    federation.forget_requests();
    let report = federation.cli(["unjoin", "a", "--dry-run", "-o", "yaml"]).await.success();
    assert_eq!(report.matches("action: deleted").count(), 6, "{report}");
    assert!(federation.writes().is_empty(), "{:?}", federation.writes());
}

#[tokio::test]
async fn only_a_permanent_token_needs_the_controller_manager_and_a_short_lived_one_retires_it() {
    let federation = bare_host().await;
    let permanent = ["join", "a", "--token-lifetime=unlimited"];
    federation.a.plane.controller_manager().stop();
    federation.cli(permanent).await.failure("kube-controller-manager");
    assert_eq!(registration(&federation, "a").await, None);
    federation.join("a").await;

    federation.a.plane.start_controller_manager().unwrap();
    federation.cli(permanent).await.success();
    federation.join("a").await;
    assert_eq!(claims(&stored_token(&federation, "a").await)["exp"], Value::Null);
    assert!(account_objects(&federation, &federation.a).await.contains(&"Secret"));

    federation.cli(["join", "a", "--token-lifetime=1h"]).await.success();
    assert_eq!(lifetime_of(&stored_token(&federation, "a").await), 3600);
    assert_eq!(account_objects(&federation, &federation.a).await, CLUSTER_ACCOUNT);

    // Deleting the account revokes its tokens, though the server remembers them for a moment.
    let revoked = stored_token(&federation, "a").await;
    federation.a.delete(&object("v1", "ServiceAccount", &federation.system_namespace, "a-host")).await;
    federation.join("a").await;
    let token = stored_token(&federation, "a").await;
    assert!(token != revoked && lifetime_of(&token) == 3600);
}

#[tokio::test]
async fn nothing_is_registered_when_the_stored_token_would_not_work() {
    let federation = bare_host().await;
    let admin = format!("Bearer {}", federation.a.relay.access().token);
    let is_other = move |request: &federation_testkit::Request| request.headers["authorization"] != admin.as_str();
    federation.a.relay.on(is_other).fail_with(401, "only people may pass this gateway");

    federation.cli(["join", "a"]).await.failure("the settings that the manager would use");

    assert_eq!(registration(&federation, "a").await, None);
    assert!(host_secrets(&federation).await.is_empty());
    federation.cli(["unjoin", "a"]).await.success();
    assert_eq!(account_objects(&federation, &federation.a).await, [""; 0]);
}

#[tokio::test]
async fn a_member_behind_a_gateway_is_joined_at_its_own_address_which_is_tried_before_any_write() {
    let federation = Federation::setup(BINARY).members(&[]).start().await;
    let (gateway, own) = (&federation.a.relay, federation.a.plane.access());
    let persons = format!("Bearer {}", gateway.access().token);
    gateway.on(move |request| request.headers["authorization"] != persons.as_str()).fail(401);
    let join = async |flags: &[&str]| federation.cli(["join", "a"].iter().chain(flags)).await;
    let at = |url: &str| format!("--api-endpoint={url}");

    let closed = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
    join(&[&at(&closed)]).await.failure("--skip-endpoint-check");
    join(&[&at(&federation.b.plane.access().url)]).await.failure("certificate");
    join(&[&at(&own.url), "--tls-server-name=elsewhere.test"]).await.failure("certificate");
    join(&[&at("under_score.test"), "--skip-endpoint-check"]).await.failure("spec.apiEndpoint");
    for flags in [&["--api-endpoint=http://127.0.0.1"][..], &["--skip-endpoint-check"], &[&at(&own.url), "--pull"]] {
        assert_eq!(join(flags).await.code, Some(2), "{flags:?}");
    }
    assert!(gateway.writes().is_empty(), "{:?}", gateway.writes());
    assert!(registration(&federation, "a").await.is_none());

    join(&[]).await.failure("join again with --api-endpoint");
    join(&[&at(&own.url)]).await.success();
    let spec = federation.wait_until_ready("a").await["spec"].take();
    assert_eq!([&spec["apiEndpoint"], &spec["caBundle"]], [&own.url, &BASE64_STANDARD.encode(&own.ca_pem)]);
    join(&[]).await.success();
    assert_eq!(registration(&federation, "a").await.unwrap()["spec"], spec);

    let untried = join(&[&at(&closed), "--skip-endpoint-check"]).await;
    assert!(untried.code == Some(0) && untried.stderr.contains("was not tried"), "{untried:?}");
    assert_eq!(registration(&federation, "a").await.unwrap()["spec"]["caBundle"], spec["caBundle"]);
    gateway.resume();
    join(&[&at("")]).await.success();
    join(&[]).await.success();
    assert_eq!(federation.wait_until_ready("a").await["spec"]["apiEndpoint"], gateway.access().url);
}

#[tokio::test]
async fn members_behind_a_proxy_another_server_name_or_an_unchecked_certificate_become_ready() {
    let federation = Federation::setup(BINARY).members(&[]).start().await;
    let proxy = Proxy::http().await;
    route_through(&federation, "a", &federation.a.relay, json!({"proxy-url": proxy.url()}));
    let renamed = Relay::start_with(federation.b.plane.access(), Certificate::WrongName).await;
    route_through(&federation, "b", &renamed, json!({}));
    federation.cli(["join", "b"]).await.failure("tls-server-name");
    route_through(&federation, "b", &renamed, json!({"tls-server-name": Certificate::OTHER_NAME}));
    let expired = Relay::start_with(federation.c.plane.access(), Certificate::Expired).await;
    edit_kubeconfig(&federation, "cluster", "c", |cluster| {
        *cluster = json!({"server": expired.access().url, "insecure-skip-tls-verify": true});
    });

    for member in ["a", "b", "c"] {
        federation.join(member).await;
    }

    assert_eq!(federation.wait_until_ready("a").await["spec"]["proxyURL"], proxy.url());
    assert_eq!(federation.wait_until_ready("b").await["spec"]["tlsServerName"], Certificate::OTHER_NAME);
    assert_eq!(federation.wait_until_ready("c").await["spec"]["disabledTLSValidations"], json!(["*"]));
    assert!(proxy.tunnels() > 0);
}

#[tokio::test]
async fn in_scope_namespaced_the_account_has_its_namespace_and_what_health_needs_and_no_more() {
    let setup = Federation::setup(BINARY).install_flags(&["--scope", "Namespaced"]);
    let federation = setup.members(&["a"]).without_manager().start().await;
    let account = federation.a.with_token(&stored_token(&federation, "a").await);

    account.create(&config_map(&federation.system_namespace, "allowed", json!({}))).await;
    assert!(account.get(&system_namespace(&federation)).await.is_some());
    assert!(account.list("/api/v1/nodes").await.is_empty());
    assert_eq!(account.try_create(&config_map("default", "forbidden", json!({}))).await.code, 403);

    federation.cli(["unjoin", "a"]).await.success();
    assert_eq!(account_objects(&federation, &federation.a).await, [""; 0]);
}

#[tokio::test]
async fn bad_input_is_explained_and_nothing_is_written() {
    let federation = bare_host().await;
    let join = async |arguments: &[&str]| federation.cli(["join"].iter().chain(arguments)).await;

    join(&["nowhere"]).await.failure("--cluster-context (known contexts: a, b, c, host)");
    join(&["a", "--host-cluster-context", "b"]).await.failure("federation install");
    assert_eq!(join(&["Not_A_Name"]).await.code, Some(2));
    assert_eq!(join(&["a", "--token-lifetime=5m"]).await.code, Some(2));
    assert_eq!(join(&["a", "--host-cluster-name", "arn:aws/host"]).await.code, Some(2));

    federation.a.relay.refuse();
    join(&["a"]).await.failure("cannot reach the API server");
    federation.a.relay.freeze();
    join(&["a"]).await.failure("no answer within 8s");

    edit_kubeconfig(&federation, "user", "b", |user| user["token"] = json!("expired"));
    join(&["b"]).await.failure("does not accept this context's credentials");
    edit_kubeconfig(&federation, "user", "c", |user| user["as"] = json!("nobody"));
    join(&["c"]).await.failure(r#"User "nobody" cannot get resource "namespaces""#);
    assert!(federation.writes().is_empty(), "{:?}", federation.writes());
}

#[tokio::test]
async fn a_servers_words_cannot_steer_the_terminal() {
    let federation = bare_host().await;
    federation.a.relay.on(|request| request.is_write()).fail_with(403, "\u{1b}[2Jno\nJoined a.");
    federation.cli(["join", "a"]).await.failure(r"\u{1b}[2Jno\nJoined a.");
}
