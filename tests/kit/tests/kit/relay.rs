use std::time::Duration;

use federation_testkit::{Certificate, Cluster, Relay, Request, config_map, eventually};
use http::{Method, Version};
use serde_json::{Value, json};
use tokio::time::timeout;

use crate::{admin, kubectl_version, server};

/// How long something must fail to happen for a test to believe that it is held.
const A_WHILE: Duration = Duration::from_millis(300);

struct Scene {
    relay: Relay,
    relayed: Cluster,
    direct: Cluster,
    flags: Value,
}

async fn scene() -> Scene {
    let ((direct, namespace), relay) = (admin().await, Relay::start(server().await).await);
    let flags = config_map(&namespace, "flags", json!({"colour": "red"}));
    Scene { relayed: Cluster::new(relay.access()), relay, direct, flags }
}

async fn wait_for_open_connections(relay: &Relay, count: usize) {
    eventually("the connections are as many as expected", async || relay.open_connections(), |&open| open == count)
        .await;
}

#[tokio::test]
async fn requests_are_recorded_and_keep_their_callers_identity() {
    let Scene { relay, relayed, flags, .. } = scene().await;

    relayed.apply(&flags).await;
    assert_eq!(relayed.with_token("unknown").try_create(&flags).await.code, 401);

    let [apply, create] = &relay.writes()[..] else { panic!("{:?}", relay.requests()) };
    assert_eq!((&apply.method, apply.version, apply.code), (&Method::PATCH, Version::HTTP_2, Some(201)));
    assert_eq!((&*apply.resource, &*apply.name, apply.parameter("force")), ("configmaps", "flags", Some("true")));
    assert_eq!((create.json(), create.code), (flags, Some(401)));
    assert_eq!((relay.open_connections(), relay.total_connections()), (1, 1));
    relay.forget_requests();
    assert!(relay.requests().is_empty());
}

#[tokio::test]
async fn http_1_is_served_too() {
    let relay = Relay::start(server().await).await;

    kube::Client::try_from(relay.access().config()).unwrap().apiserver_version().await.unwrap();

    assert_eq!(relay.requests()[0].version, Version::HTTP_11);
}

#[tokio::test]
async fn a_rule_fails_only_the_requests_that_it_counts_off() {
    let Scene { relay, relayed, direct, flags } = scene().await;
    let rule = relay.on(|request| request.json()["data"]["colour"] == "blue").after(1).times(2).fail(503);
    direct.create(&flags).await;

    let mut codes = Vec::new();
    for colour in ["blue", "red", "blue", "blue", "blue"] {
        codes.push(relayed.try_patch(&flags, json!({"data": {"colour": colour}})).await.code);
    }

    assert_eq!((codes, rule.hits()), (vec![200, 200, 503, 503, 200], 2));
}

#[tokio::test]
async fn a_failure_reads_as_a_status_until_the_relay_resumes() {
    let relay = Relay::start(server().await).await;

    relay.on(|_| true).fail_with(403, "not today");
    kubectl_version(relay.access(), None).await.failure("(Forbidden): not today");

    relay.resume();
    kubectl_version(relay.access(), None).await.success();
}

#[tokio::test]
async fn a_stalled_request_reaches_the_server_only_when_released() {
    let Scene { relay, relayed, direct, flags } = scene().await;
    let rule = relay.on(Request::is_write).stall();

    tokio::join!(relayed.create(&flags), async {
        rule.wait_for_hits(1).await;
        assert_eq!(relayed.get(&flags).await, None);
        assert_eq!(relay.writes()[0].code, None);
        rule.lift();
    });

    assert!(direct.get(&flags).await.is_some());
}

#[tokio::test]
async fn a_write_takes_effect_while_its_reply_is_withheld() {
    let Scene { relay, relayed, direct, flags } = scene().await;
    let rule = relay.on(Request::is_write).withhold_reply();
    let mut create = std::pin::pin!(relayed.create(&flags));

    tokio::select! {
        _ = &mut create => panic!("the reply came through"),
        () = rule.wait_for_hits(1) => assert!(direct.get(&flags).await.is_some()),
    }
    assert!(timeout(A_WHILE, &mut create).await.is_err());

    rule.lift();
    assert_eq!(create.await["data"], flags["data"]);
}

#[tokio::test]
async fn a_frozen_relay_passes_no_event_until_it_resumes() {
    let Scene { relay, relayed, direct, flags } = scene().await;
    let path = format!("{}?fieldSelector=metadata.name=flags", direct.collection_path(&flags).await);
    let mut watch = relayed.watch(&path).await;
    direct.create(&flags).await;
    assert_eq!(watch.next().await.unwrap()["type"], "ADDED");

    relay.freeze();
    direct.delete(&flags).await;
    assert!(timeout(A_WHILE, watch.next()).await.is_err());

    relay.resume();
    assert_eq!(watch.next().await.unwrap()["type"], "DELETED");
}

#[tokio::test]
async fn a_frozen_relay_accepts_callers_and_notices_when_they_leave() {
    let relay = Relay::start(server().await).await;
    relay.freeze();

    let mut caller = tokio::net::TcpStream::connect(relay.access().url.trim_start_matches("https://")).await.unwrap();
    tokio::io::AsyncWriteExt::write_all(&mut caller, b"not a handshake").await.unwrap();
    wait_for_open_connections(&relay, 1).await;
    assert!(timeout(A_WHILE, caller.readable()).await.is_err(), "an open relay would answer with an alert");

    drop(caller);
    wait_for_open_connections(&relay, 0).await;
}

#[tokio::test]
async fn a_refusing_relay_cuts_watches_and_turns_callers_away() {
    let Scene { relay, relayed, .. } = scene().await;
    let mut watch = relayed.watch("/api/v1/nodes").await;

    relay.refuse();
    assert_eq!(watch.next().await, None);
    wait_for_open_connections(&relay, 0).await;
    assert!(kube::Client::try_from(relay.access().config()).unwrap().apiserver_version().await.is_err());
    assert_eq!(relay.total_connections(), 2);

    relay.resume();
    assert!(relayed.get("/version").await.is_some());
}

#[tokio::test]
async fn a_certificate_has_only_the_fault_asked_for() {
    let expired = Relay::start_with(server().await, Certificate::Expired).await;
    kubectl_version(expired.access(), None).await.failure("certificate has expired");

    let misnamed = Relay::start_with(server().await, Certificate::WrongName).await;
    kubectl_version(misnamed.access(), None).await.failure("cannot validate certificate for 127.0.0.1");
    let mut config = misnamed.access().config();
    config.tls_server_name = Some(Certificate::OTHER_NAME.into());
    kube::Client::try_from(config).unwrap().apiserver_version().await.unwrap();
}
