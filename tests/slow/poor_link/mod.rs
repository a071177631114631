//! Twenty Secrets of 900 KiB go to a push member and a pull member, each over a link of 1 Mbit/s with 200 ms each way.
//! A third such link carries the same bytes by plain TCP.

mod network;

use std::{
    cell::Cell,
    net::Ipv4Addr,
    time::{Duration, Instant},
};

use base64::prelude::{BASE64_STANDARD, Engine};
use federation_testkit::{Federation, Site, condition, federated, is_ready, object};
use serde_json::{Value, json};
use tokio::{
    io::AsyncWriteExt,
    net::{TcpListener, TcpStream},
    time::{sleep, timeout},
};

use self::network::{Conditions, Network};
use crate::fixtures::*;

const SECRETS: usize = 20;
const SECRET_BYTES: usize = 900 << 10;
const SLOWEST_EDIT: Duration = Duration::from_secs(15);
/// Plain TCP with CUBIC needs about a quarter of an hour.
const LONGEST_RUN: Duration = Duration::from_mins(40);
const SECOND: Duration = Duration::from_secs(1);

#[tokio::test(flavor = "multi_thread")]
async fn cubic_without_loss() {
    measure("poor_link::cubic_without_loss", "cubic", 0.0).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn cubic_with_loss() {
    measure("poor_link::cubic_with_loss", "cubic", 0.02).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn bbr_with_loss() {
    measure("poor_link::bbr_with_loss", "bbr", 0.02).await;
}

/// How one member has fared.
#[derive(Debug)]
struct Delivery {
    took: Duration,
    /// How long each small edit took to arrive meanwhile.
    edits: Vec<Duration>,
}

async fn measure(test: &str, congestion_control: &'static str, loss: f64) {
    let Some(mut network) = Network::enter(test) else { return };
    let conditions = Conditions { bits_per_second: 1e6, delay: Duration::from_millis(200), loss, congestion_control };
    let f = join_over_links(&mut network, conditions).await;
    let namespace = f.federated_namespace(&["*"]).await;
    let ready_before = ready_since(&f).await;

    let secrets = Vec::from_iter((0..SECRETS).map(|number| random_secret(&namespace, &format!("large-{number}"))));
    let values = String::from_iter(secrets.iter().map(|secret| secret["data"]["value"].as_str().unwrap()));
    let declare = async {
        for secret in &secrets {
            f.host.metadata_only().create(&everywhere(secret)).await;
        }
    };
    let run = async {
        tokio::join!(
            declare,
            by_plain_tcp(&mut network, conditions, values.as_bytes()),
            follow(&f, &f.a, &namespace, &secrets),
            follow(&f, &f.b, &namespace, &secrets),
        )
    };
    let ((), floor, push, pull) = timeout(LONGEST_RUN, run).await.expect("the Secrets arrive");

    println!("{conditions:?}: plain TCP took {floor:.1?} for {} bytes", values.len());
    for (mode, Delivery { took, edits }) in [("push", &push), ("pull", &pull)] {
        let (ratio, slowest) = (took.div_duration_f64(floor), edits.iter().max().unwrap());
        let usual = median(edits.iter().copied());
        println!(
            "{mode}: {took:.1?}, {ratio:.2} times that; small edits {usual:.1?}, at most {slowest:.1?}: {edits:.1?}"
        );
    }
    assert_eq!(ready_since(&f).await, ready_before, "a member did not stay ready");
    assert_eq!(f.manager.log().matches("the member's agent has connected").count(), 1, "the agent's link broke");
    for Delivery { took, edits } in [push, pull] {
        assert!(took <= floor.mul_f64(1.5), "the Secrets took {took:?}, and plain TCP {floor:?}");
        assert!(
            edits.len() >= SECRETS && edits.iter().all(|edit| *edit <= SLOWEST_EDIT),
            "small edits took {edits:.1?}"
        );
    }
    for secret in &secrets {
        f.host.wait_for(&everywhere(secret), is_propagated).await;
        for member in [&f.a, &f.b] {
            assert!(member.get(secret).await.unwrap()["data"] == secret["data"], "{} differs", name(secret));
        }
    }
}

/// Starts a federation with default settings, whose manager reaches `a` over one link, and whose agent in `b` uses another.
async fn join_over_links(network: &mut Network, conditions: Conditions) -> Federation {
    let f = setup().without_relays().members(&["a"]).without_manager().start().await;
    f.c.plane.stop();
    let port = f.a.plane.access().url.rsplit_once(':').unwrap().1.parse().unwrap();
    let endpoint = format!("https://{}", network.link_to(port, conditions));
    let through_link = json!({"spec": {"apiEndpoint": endpoint, "tlsServerName": "localhost"}});
    f.host.patch(&f.system_object("KubeFedCluster", "a"), through_link).await;

    f.manager.start_with_flags(&["--agent-listen=127.0.0.1:8444"]);
    f.wait_until_started().await;
    let address = format!("--manager-address={}", network.link_to(8444, conditions));
    f.cli(["join", "b", "--pull", "--no-workload", &address]).await.success();
    f.b.agent.start();
    tokio::join!(f.wait_until_ready("a"), f.wait_until_ready("b"));
    f
}

async fn ready_since(f: &Federation) -> Vec<Value> {
    let clusters = f.host.list(&f.system_object("KubeFedCluster", "")).await;
    assert!(clusters.len() == 2 && clusters.iter().all(is_ready), "{clusters:#?}");
    clusters.iter().map(|cluster| condition(cluster, "Ready")["lastTransitionTime"].clone()).collect()
}

fn random_secret(namespace: &str, name: &str) -> Value {
    let (mut secret, mut value) = (object("v1", "Secret", namespace, name), vec![0; SECRET_BYTES]);
    fastrand::Rng::new().fill(&mut value);
    secret["data"] = json!({"value": BASE64_STANDARD.encode(value)});
    secret
}

async fn by_plain_tcp(network: &mut Network, conditions: Conditions, bytes: &[u8]) -> Duration {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.unwrap();
    let (address, began) = (network.link_to(listener.local_addr().unwrap().port(), conditions), Instant::now());
    let send = async { TcpStream::connect(address).await.unwrap().write_all(bytes).await.unwrap() };
    let receive = async { tokio::io::copy(&mut listener.accept().await.unwrap().0, &mut tokio::io::sink()).await };
    assert_eq!(tokio::join!(send, receive).1.unwrap(), bytes.len() as u64);
    began.elapsed()
}

/// Waits until the member has all the large Secrets. Meanwhile it edits a small one, of the same type and namespace.
async fn follow(f: &Federation, member: &Site, namespace: &str, secrets: &[Value]) -> Delivery {
    let (began, took) = (Instant::now(), Cell::new(None));
    let small = object("v1", "Secret", namespace, &format!("small-{}", member.name()));
    let wait_for_all = async {
        for secret in secrets {
            while member.metadata_only().get(secret).await.is_none() {
                sleep(SECOND / 2).await;
            }
        }
        took.set(Some(began.elapsed()));
    };
    let edit_meanwhile = async {
        // The edits begin once the manager has read all of this from the host. In a dev build that takes seconds of
        // processor time, whatever the link is like.
        let last = everywhere(secrets.last().unwrap());
        let read = async || f.host.metadata_only().get(&last).await.unwrap_or_default();
        poll(SECOND, "the last Secret is planned", read, |last| last["metadata"]["finalizers"].is_array()).await;
        let (declared, mut edits) = (f.host.create(&federated(&small, &[member.name()])).await, Vec::new());
        poll(SECOND, "the small Secret arrives", async || member.get(&small).await, Option::is_some).await;
        while took.get().is_none() {
            sleep(SECOND * 5).await;
            let (value, edited) = (BASE64_STANDARD.encode(edits.len().to_string()), Instant::now());
            f.host.patch(&declared, json!({"spec": {"template": {"data": {"value": value}}}})).await;
            let copy = async || member.get(&small).await.unwrap_or_default();
            poll(SECOND / 10, "a small edit arrives", copy, |copy| copy["data"]["value"] == value).await;
            edits.push(edited.elapsed());
        }
        edits
    };
    let ((), edits) = tokio::join!(wait_for_all, edit_meanwhile);
    Delivery { took: took.get().unwrap(), edits }
}
