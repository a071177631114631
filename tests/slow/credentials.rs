//! Every credential that the manager issues, with a life of ten minutes, over three lives.

use std::time::{Duration, Instant};

use base64::prelude::{BASE64_STANDARD, Engine};
use federation_testkit::{Federation, Visitor, condition, eventually, is_ready, object};
use http::Method;
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::fixtures::*;

const LIFETIME: Duration = Duration::from_secs(600);
const LIVES: u32 = 3;
const PAUSE: Duration = Duration::from_secs(5);
/// The API server gives the webhook 3 s, so a call that was let through sooner has failed rather than been slow.
const WEBHOOK_TIMEOUT: Duration = Duration::from_secs(3);
const FLAGS: [&str; 4] = [
    "--cert-lifetime=10m",
    "--agent-cert-lifetime=10m",
    // So that the signer changes, and the first one expires, on the way.
    "--signer-lifetime=20m",
    "--use-service-account-credentials",
];

/// A gauge of the seconds that a credential has left.
struct Countdown {
    series: &'static str,
    metrics: Visitor,
    latest: f64,
    lowest: f64,
    renewals: u32,
}

impl Countdown {
    async fn find(metrics: &Visitor, series: &'static str) -> Self {
        let left = eventually(series, async || metrics.metric(series).await, Option::is_some).await.unwrap();
        Self { series, metrics: metrics.clone(), latest: left, lowest: left, renewals: 0 }
    }

    async fn check(&mut self) {
        // The manager shows an agent's time only while that is connected.
        let left = Self::find(&self.metrics, self.series).await.latest;
        assert!(left > 0.0 && left <= LIFETIME.as_secs_f64(), "{} is {left}", self.series);
        self.renewals += u32::from(left > self.latest);
        (self.latest, self.lowest) = (left, self.lowest.min(left));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn ten_minute_credentials_are_renewed_for_three_lifetimes_with_no_outage() {
    let f = setup().without_relays().taking_agents().members(&[]).without_manager().start().await;
    f.c.plane.stop();
    f.cli(["join", "a", "--token-lifetime=10m"]).await.success();
    let mut address = f.agent_address;
    address.set_port(8443);
    let webhook = [format!("--listen={address}"), format!("--webhook-url=https://{address}")];
    f.manager.start_with(|command| command.args(FLAGS).args(webhook));
    f.wait_until_started().await;
    f.join_pull("b").await;
    let joined = [f.wait_until_ready("a").await, f.wait_until_ready("b").await];
    let target = settings(&f.federated_namespace(&["*"]).await, "flags", "first");
    let declared = f.host.create(&everywhere(&target)).await;
    eventually("the webhook refuses", async || is_guarded(&f, &target).await, |refuses| *refuses).await;

    let (manager, agent) = (f.manager.port("metrics").await, f.b.agent.port("metrics").await);
    let mut countdowns = [
        Countdown::find(&manager, r#"federation_certificate_seconds_left{certificate="serving"}"#).await,
        Countdown::find(&manager, r#"federation_member_credentials_remaining_seconds{cluster="a"}"#).await,
        Countdown::find(&manager, r#"federation_agent_certificate_seconds_left{cluster="b"}"#).await,
        Countdown::find(&agent, "federation_agent_certificate_seconds_left").await,
    ];
    let (start, first_bundle, connections) = (Instant::now(), bundle(&f).await, f.b.wire.connections());
    let (mut probes, mut cuts, mut slowest) = (0, 0, Duration::ZERO);
    while cuts < LIVES {
        // An open stream proves nothing about the certificate that the agent would call with now.
        if start.elapsed() > LIFETIME * (cuts + 1) {
            f.b.wire.resume();
            cuts += 1;
        }
        slowest = slowest.max(time_to_deliver(&f, &declared, &target, &probes.to_string()).await);
        // Nor does the API server's open connection about the webhook's.
        Visitor::new(address).trusting(&bundle(&f).await, &address.ip().to_string()).get("/livez").await;
        assert_guarded(&f, &target).await;
        for countdown in &mut countdowns {
            countdown.check().await;
        }
        for cluster in &joined {
            let now = f.host.get(cluster).await.unwrap();
            let since = |cluster| &condition(cluster, "Ready")["lastTransitionTime"];
            assert!(is_ready(&now) && since(&now) == since(cluster), "a member was lost: {}", now["status"]);
        }
        probes += 1;
        sleep(PAUSE).await;
    }

    println!("{probes} probes in {:.0?}; the slowest edit took {slowest:.1?}", start.elapsed());
    for Countdown { series, lowest, renewals, .. } in countdowns {
        println!("{series}: {renewals} renewals, and never below {lowest:.0}");
        assert!(renewals >= LIVES, "{series} rose only {renewals} times");
    }
    assert_eq!(f.b.wire.connections(), connections + cuts as usize, "the agent lost its stream, or was refused");
    assert!(!bundle(&f).await.contains(&first_bundle), "the first signer is still trusted");
    let [push, pull] = [f.wait_until_ready("a").await, f.wait_until_ready("b").await];
    assert_eq!(condition(&push, "CredentialsExpiring")["reason"], "RenewedAutomatically");
    let expiry = |cluster: &Value| cluster["status"]["agent"]["certificateExpiryTime"].as_str().unwrap().to_owned();
    assert!(expiry(&pull) > expiry(&joined[1]), "the status still shows the first certificate");
}

async fn time_to_deliver(f: &Federation, declared: &Value, target: &Value, mode: &str) -> Duration {
    let start = Instant::now();
    f.host.patch(declared, set_mode(mode)).await;
    for member in [&f.a, &f.b] {
        member.wait_for(target, |copy| copy["data"]["mode"] == mode).await;
    }
    let took = start.elapsed();
    f.host.wait_for(declared, is_propagated).await;
    took
}

/// The authorities that the API server is told to trust.
async fn bundle(f: &Federation) -> String {
    let name = format!("federation-webhook-{}", f.system_namespace);
    let configuration = object("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", "", &name);
    let stored = f.host.get(&configuration).await.unwrap();
    let encoded = stored["webhooks"][0]["clientConfig"]["caBundle"].as_str().unwrap();
    String::from_utf8(BASE64_STANDARD.decode(encoded).unwrap()).unwrap()
}

/// Whether a faulty object is refused, which takes a call to the webhook that succeeds.
async fn is_guarded(f: &Federation, target: &Value) -> bool {
    let mut faulty = everywhere(target);
    faulty["metadata"]["name"] = "faulty".into();
    faulty["spec"]["overrides"] =
        json!([{"clusterName": "a", "clusterOverrides": [{"path": "/metadata/name", "value": "other"}]}]);
    let path = format!("{}?dryRun=All", f.host.collection_path(&faulty).await);
    f.host.request(Method::POST, &path, "application/json", &faulty).await.code == 403
}

/// A call that a busy machine made too slow gets one more try.
async fn assert_guarded(f: &Federation, target: &Value) {
    let start = Instant::now();
    let is_up = is_guarded(f, target).await || (start.elapsed() >= WEBHOOK_TIMEOUT && is_guarded(f, target).await);
    assert!(is_up, "the API server could not call the webhook");
}
