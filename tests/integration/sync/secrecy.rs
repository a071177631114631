//! A Secret's value and the members' tokens, sent down every path of failure, come out nowhere.
//!
//! Each path is known to be reached by the reason and the words that it leaves.

mod commands;
mod objects;

use base64::prelude::{BASE64_STANDARD, Engine};
use federation_testkit::{Daemon, Federation, Request, federated, is_ready, object};
use serde_json::{Value, json};

use super::fixtures::*;
use crate::{
    canary::{Search, WORD, encoded},
    webhook::{Port, configuration},
};

#[tokio::test]
async fn no_secret_reaches_a_log_an_event_a_status_a_metric_or_an_output() {
    let gate = json!({"featureGates": [{"name": "RawResourceStatusCollection", "configuration": "Enabled"}]});
    let f = two_members().members(&[]).config(gate).without_manager().start().await;
    let (namespace, port, mut search) = (f.namespace().await, Port::free(), Search::new());
    let secrets = f.system_object("FederatedTypeConfig", "secrets");
    f.host.patch(&secrets, json!({"spec": {"statusCollection": "Enabled"}})).await;
    let placed = f.host.create(&federated(&object("v1", "Namespace", "", &namespace), &["*"])).await;
    // Before there is a webhook to refuse them.
    let faulty = objects::store_faulty(&f, &namespace).await;

    let first_list = |plural: &'static str| move |it: &Request| it.is_list() && it.path.ends_with(plural);
    let lists = [(&f.host, "/v1beta1/federatedsecrets"), (&f.a, "/v1/secrets")]
        .map(|(site, path)| site.relay.on(first_list(path)).times(1).fail_with(500, &echo()));
    f.manager.start_with(|command| command.args(port.flags(&port)).env("RUST_LOG", "trace"));
    // By then it has the certificate that a pull member's join waits for.
    f.host.wait_for(&configuration(&f.system_namespace), |_| true).await;
    join(&f, &mut search).await;
    f.host.wait_for(&placed, |placed| is_ready(placed) && placed["status"]["placedClusters"] == 1).await;
    f.manager.wait_for_log("cannot watch federatedsecrets").await;
    deliverer(&f).wait_for_log("cannot watch secrets").await;
    assert!(lists.iter().all(|rule| rule.hits() == 1));

    let (refusals, ..) = tokio::join!(
        objects::our_own_refusals(&f, &port, &faulty),
        objects::refusals_of_a_member(&f, &namespace),
        objects::refusals_of_a_members_webhook(&f, &namespace),
        objects::refusals_of_the_host(&f, &namespace),
        objects::conflicts_and_drift(&f, &namespace),
        objects::false_answers(&f, &namespace),
    );
    search.add("our webhook's refusals", refusals);
    commands::fail_to_federate(&f, &namespace, &mut search).await;
    refuse_the_token(&f, &mut search).await;

    for copy in f.a.list(&object("v1", "Secret", &namespace, "")).await {
        search.add("the metadata of a copy", &copy["metadata"]);
    }
    if f.is_pull() {
        search.add_process("the agent", &f.a.agent, &[]).await;
    }
    commands::fail_to_unjoin(&f, &mut search).await;
    search.add_process("the manager", &f.manager, &["/configz", "/version"]).await;
    search.add_reports(&f, &namespace).await;
    let findings = search.findings();
    assert!(findings.is_empty(), "{findings:#?}");
}

/// What a server or a proxy says that quotes a Secret.
fn echo() -> String {
    format!("cannot take {WORD}, or {}", encoded(WORD))
}

fn deliverer(f: &Federation) -> &Daemon {
    if f.is_pull() { &f.a.agent } else { &f.manager }
}

/// Joins `a`, after a refusal to store the token and, in pull mode, with a token that has expired.
async fn join(f: &Federation, search: &mut Search) {
    let address = format!("--manager-address={}", f.a.wire.address());
    let pull = ["join", "a", "--pull", "--no-workload", &address];
    let (command, keeper) = if f.is_pull() { (&pull[..], &f.a) } else { (&pull[..2], &f.host) };
    let stores_token =
        |it: &Request| it.is_write() && it.resource == "secrets" && it.json()["data"]["token"].is_string();
    let refusal = keeper.relay.on(stores_token).times(1).fail_with(422, &echo());
    search.cli(f, command).await.failure("withheld");
    assert_eq!(refusal.hits(), 1);

    search.cli(f, command).await.success();
    if f.is_pull() {
        let cluster = f.host.get(&f.system_object("KubeFedCluster", "a")).await.unwrap();
        let invitation = cluster["metadata"]["annotations"]["kubefed.io/join-token"].as_str().unwrap();
        let expired = format!("{}/1", invitation.split_once('/').unwrap().0);
        f.host.patch(&cluster, annotate("kubefed.io/join-token", Some(&expired))).await;
        f.a.agent.start_with(|command| command.env("RUST_LOG", "trace"));
        f.a.agent.wait_for_log("the join token has expired").await;
        search.cli(f, command).await.success();
    }
    f.wait_until_ready("a").await;

    let written = keeper.relay.requests_where(stores_token);
    assert!(written.len() >= 2, "{written:?}");
    for write in written {
        let token = BASE64_STANDARD.decode(write.json()["data"]["token"].as_str().unwrap()).unwrap();
        search.forbid(&String::from_utf8(token).unwrap());
    }
    f.sites().iter().for_each(|site| search.forbid(&site.plane.access().token));
}

/// A gateway in front of the member quotes the header that it refuses.
async fn refuse_the_token(f: &Federation, search: &mut Search) {
    let is_probe = |request: &Request| request.path == "/healthz";
    let probe = f.a.relay.requests_where(is_probe).pop().unwrap();
    let header = probe.headers["authorization"].to_str().unwrap();
    search.forbid(header.strip_prefix("Bearer ").unwrap());
    let refusal = f.a.relay.on(is_probe).fail_with(401, &format!("the gateway refuses \"Authorization: {header}\""));
    let says_so = |cluster: &Value| cluster["status"]["conditions"].to_string().contains("the gateway refuses");
    f.host.wait_for(&f.system_object("KubeFedCluster", "a"), says_so).await;
    refusal.lift();
}
