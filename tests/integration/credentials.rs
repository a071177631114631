//! The renewal of member tokens.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use federation_testkit::{Federation, Proxy, Request, condition, eventually, object};
use http::Method;
use serde_json::{Value, json};

use crate::{BINARY, fixtures::*, membership::*};

const QUICK: [&str; 2] = ["--member-token-renewal-age=1s", "--use-service-account-credentials"];

fn asks_for_token(request: &Request) -> bool {
    request.subresource == "token"
}

async fn secret_of(f: &Federation, member: &str) -> Value {
    let cluster = registration(f, member).await.unwrap();
    object("v1", "Secret", &f.system_namespace, text(&cluster["spec"]["secretRef"]["name"]))
}

async fn next_token(f: &Federation, member: &str) -> String {
    let before = stored_token(f, member).await;
    let is_new = async || stored_token(f, member).await != before;
    eventually("the token is renewed", is_new, |is_new| *is_new).await;
    stored_token(f, member).await
}

/// Stores a token of the joined account, as a person might.
async fn supply_token(f: &Federation, member: &str) -> String {
    let (context, account) = (format!("--context={member}"), format!("{member}-host"));
    let token = f.kubectl([&context, "-n", &f.system_namespace, "create", "token", &account]).await.success();
    f.host.patch(&secret_of(f, member).await, json!({"stringData": {"token": token.trim()}})).await;
    token.trim().into()
}

async fn wait_for_outlook(f: &Federation, member: &str, reason: &str) -> Value {
    let expiry = |cluster: &Value| condition(cluster, "CredentialsExpiring").clone();
    expiry(&f.host.wait_for(&f.system_object("KubeFedCluster", member), |it| expiry(it)["reason"] == reason).await)
}

#[tokio::test]
async fn a_proxys_password_is_kept_in_the_secret_alone_and_outlasts_a_renewal() {
    let f = Federation::setup(BINARY).members(&[]).without_manager().start().await;
    let proxy = Proxy::http_with_password("gate", "hunter2").await;
    edit_kubeconfig(&f, "cluster", "a", |cluster| cluster["proxy-url"] = json!(proxy.url()));
    f.cli(["join", "a", "--token-lifetime=10m"]).await.success();
    f.manager.start_with_flags(&QUICK);

    let cluster = f.wait_until_ready("a").await;
    assert_eq!(cluster["spec"]["proxyURL"], proxy.url().replace("gate:hunter2@", ""));
    assert!(!cluster.to_string().contains("hunter2"));
    // A renewal tries its token through the proxy, and the second one starts from the Secret that the first has written.
    next_token(&f, "a").await;
    next_token(&f, "a").await;
    assert!(!f.manager.log().contains("hunter2"));

    edit_kubeconfig(&f, "cluster", "a", |cluster| cluster["proxy-url"] = Value::Null);
    f.cli(["join", "a"]).await.success();
    assert_eq!(f.host.get(&secret_of(&f, "a").await).await.unwrap()["data"]["proxy-url"], Value::Null);
}

#[tokio::test]
async fn renewals_disturb_nothing_spare_other_tokens_and_end_with_unjoin() {
    let f = Federation::setup(BINARY).members(&["c"]).without_manager().start().await;
    f.cli(["join", "a", "--token-lifetime=10m"]).await.success();
    f.cli(["join", "b", "--token-lifetime=unlimited"]).await.success();
    let not_ours = [stored_token(&f, "b").await, supply_token(&f, "c").await];
    f.manager.start_with_flags(&QUICK);
    let target = settings(&f.federated_namespace(&["a", "b", "c"]).await, "flags");
    place(&f, &target, &["a", "b", "c"]).await;
    assert_eq!(wait_for_outlook(&f, "a", "RenewedAutomatically").await["status"], "False");
    wait_for_outlook(&f, "c", "NotRenewed").await;
    assert_eq!(condition(&f.wait_until_ready("b").await, "CredentialsExpiring"), &Value::Null);
    next_token(&f, "a").await;
    f.wait_until_started().await;

    f.forget_requests();
    let tokens = [next_token(&f, "a").await, next_token(&f, "a").await, next_token(&f, "a").await];
    let secret = secret_of(&f, "a").await;
    for (cluster, write) in f.writes() {
        let stores_token = write.resource == "secrets" && secret["metadata"]["name"] == write.name;
        // A controller asks the host for the token of its own account when it first has work, which may be now.
        assert!(
            (["a", "host"].contains(&cluster) && asks_for_token(&write)) || (cluster == "host" && stores_token),
            "{write:?}"
        );
    }
    let relists = f.a.relay.requests_where(|it| it.is_watch() || (it.is_list() && it.resource != "nodes"));
    assert!(relists.is_empty(), "{relists:?}");
    let statuses = f.host.relay.requests_where(|it| it.resource == "kubefedclusters" && it.is_write());
    let stays_ready = |write: &Request| write.name == "a" && condition(&write.json(), "Ready")["status"] == "True";
    assert!(statuses.iter().all(stays_ready), "{statuses:?}");
    assert_eq!([stored_token(&f, "b").await, stored_token(&f, "c").await], not_ours);
    assert!(tokens.iter().all(|token| lifetime_of(token) == 600 && !f.manager.log().contains(token)));

    let metrics = f.manager.port("metrics").await;
    let remaining = async |member: &str| {
        metrics.metric(&format!("federation_member_credentials_remaining_seconds{{cluster=\"{member}\"}}")).await
    };
    assert!(remaining("a").await.is_some_and(|seconds| (540.0..=600.0).contains(&seconds)));
    assert_eq!(metrics.metric(r#"federation_member_credentials_expiring{cluster="a"}"#).await, Some(0.0));
    assert!(remaining("b").await.is_none() && remaining("c").await > Some(3000.0));

    // Delivery has moved on to the new tokens too.
    f.a.patch(&target, json!({"data": {"mode": "by hand"}})).await;
    let repair = f.a.relay.wait_for_request(|it| it.resource == "configmaps" && it.is_write()).await;
    let issued_at = |token: &str| claims(token)["iat"].as_u64().unwrap();
    assert!(issued_at(repair.headers["authorization"].to_str().unwrap()) >= issued_at(&tokens[1]));

    f.cli(["unjoin", "a"]).await.success();
    let account = f.a.with_token(&tokens[0]);
    let answer = async || account.request(Method::GET, "/api", "application/json", &Value::Null).await.code;
    eventually("the member refuses the token", answer, |code| *code == 401).await;
    assert_eq!(remaining("a").await, None);
}

#[tokio::test]
async fn a_token_is_replaced_only_by_a_proven_one_and_only_if_nobody_was_quicker() {
    let setup = Federation::setup(BINARY).install_flags(&["--scope", "Namespaced"]).members(&["a"]);
    let f = setup.manager_flags(&[QUICK[0], "--degraded-inertia=0s"]).start().await;
    next_token(&f, "a").await;
    let secret = secret_of(&f, "a").await;

    let mut fault = f.a.relay.on(asks_for_token).fail_with(403, "no tokens today");
    let failed = wait_for_outlook(&f, "a", "RenewalFailed").await;
    assert!(failed["status"] == "True" && text(&failed["message"]).contains("no tokens today"), "{failed}");
    wait_for_finding(&f, "CredentialsDegraded", "a (RenewalFailed)").await;
    let good = stored_token(&f, "a").await;

    for trial in ["refused", "another cluster", "no rights"] {
        let old = format!("Bearer {good}");
        let on = |resource: &'static str| {
            f.a.relay.on(move |it| it.resource == resource && it.headers["authorization"] != old.as_str())
        };
        let next = match trial {
            "refused" => on("namespaces").fail(401),
            "another cluster" => on("namespaces").answer(|_| json!({"metadata": {"uid": "another"}})),
            _ => on("selfsubjectaccessreviews").answer(|_| json!({"status": {"allowed": false}})),
        };
        std::mem::replace(&mut fault, next).lift();
        // Any change to the Secret ends the backoff.
        f.host.patch(&secret, annotate("trial", Some(trial))).await;
        fault.wait_for_hits(2).await;
        assert!(stored_token(&f, "a").await == good, "{trial}");
    }
    fault.lift();
    assert_eq!(lifetime_of(&next_token(&f, "a").await), 7 * 24 * 3600);
    assert_eq!(wait_for_outlook(&f, "a", "RenewedAutomatically").await["status"], "False");

    let slow = f.a.relay.on(asks_for_token).withhold_reply();
    slow.wait_for_hits(1).await;
    let supplied = supply_token(&f, "a").await;
    f.forget_requests();
    slow.lift();
    f.host.relay.wait_for_request(|it| it.resource == "secrets" && it.code == Some(409)).await;
    wait_for_outlook(&f, "a", "NotRenewed").await;
    f.settle().await;
    assert!(stored_token(&f, "a").await == supplied);

    // No server issues a token that ends within a test, so this one only says that it has.
    let lapsed = format!("e30.{}.c2ln", BASE64_URL_SAFE_NO_PAD.encode(r#"{"iat": 0, "exp": 600}"#));
    f.host.patch(&secret, json!({"stringData": {"token": lapsed}})).await;
    assert_mentions(&wait_for_outlook(&f, "a", "Expired").await["message"], "expired at 1970-01-01T00:10:00Z");
    f.join("a").await;
    wait_for_outlook(&f, "a", "RenewedAutomatically").await;
    f.wait_until_ready("a").await;
}
