//! One replica leads, and only that one writes.

use std::time::{Duration, Instant};

use federation_testkit::{
    Daemon, Federation, Relay, Request, Signal, consistently, eventually, federated, is_ready, object, unique,
    write_kubeconfig,
};
use futures::future::join_all;
use serde_json::{Value, json};

use super::lease;
use crate::fixtures::*;

const PROMOTED: &str = "promoted as leader";
const DEPOSED: &str = "stopped every controller";
const LEASE: Duration = Duration::from_secs(4);

fn timing(lease: &str, renew: &str) -> Value {
    json!({"leaderElect": {"leaseDuration": lease, "renewDeadline": renew, "retryPeriod": "300ms"}})
}

fn is_round(request: &Request) -> bool {
    request.resource == "leases" && !request.is_watch() && !request.is_list()
}

/// A standby that reaches the host through a relay of its own.
async fn standby(f: &Federation, flags: &[&str]) -> (Daemon, Relay) {
    let (replica, relay) = (f.manager.replica(), Relay::start(f.host.plane.access()).await);
    let kubeconfig = f.scratch().join(unique("standby"));
    write_kubeconfig(&kubeconfig, [relay.access()]).unwrap();
    replica.start_with_flags(&[&["--kubeconfig", kubeconfig.to_str().unwrap()], flags].concat());
    replica.wait_for_log("standing by").await;
    (replica, relay)
}

#[tokio::test]
async fn a_warm_standby_takes_over_at_once_after_a_stop_and_within_the_lease_after_a_crash() {
    // Far longer than any wait here, so that only a release can hand over.
    let f = two_members().config(timing("10m", "5m")).without_manager().start().await;
    let kubefeds_lock =
        f.host.create(&object("v1", "ConfigMap", &f.system_namespace, "kubefed-controller-manager")).await;
    f.manager.start();
    let namespace = f.federated_namespace(&["*"]).await;
    let declared = place(&f, &settings(&namespace, "flags"), &["*"]).await;

    let (second, relay) = standby(&f, &[]).await;
    let is_config_maps = |request: &Request| request.resource == "federatedconfigmaps";
    relay.wait_for_request(|request| is_config_maps(request) && request.is_watch()).await;
    edit(&f, &declared, set_mode("second")).await;
    assert_eq!(relay.requests_where(Request::is_write).len(), 0);

    f.settle().await;
    f.forget_requests();
    relay.forget_requests();
    f.manager.stop().await;
    second.wait_for_log(PROMOTED).await;
    // An edit that has to wait for a member costs a second status.
    for member in [&f.a, &f.b] {
        member.relay.wait_for_request(|request| request.resource == "configmaps" && request.is_watch()).await;
    }
    let written = async || relay.writes().iter().map(Request::json).collect::<Vec<_>>();
    consistently(Duration::from_secs(1), "the handover writes nothing", written, Vec::is_empty).await;
    let edited = Instant::now();
    edit(&f, &declared, set_mode("third")).await;
    assert_eq!(relay.requests_where(|request| is_config_maps(request) && request.is_list()).len(), 0);
    assert_eq!(f.a.relay.writes().len(), 1);
    assert!((1..=1 + interim_statuses(edited)).contains(&relay.writes().len()), "{:?}", relay.writes());

    // A shorter deadline holds from the first try, which the others may have seen succeed.
    let unanswered = relay.on(is_round).fail(504);
    f.host.patch(&super::config(&f), json!({"spec": timing("4s", "3s")})).await;
    second.wait_for_log(DEPOSED).await;
    unanswered.lift();
    f.host.wait_for(&lease(&f), |lease| lease["spec"]["leaseDurationSeconds"] == LEASE.as_secs()).await;
    let (third, _relay) = standby(&f, &[]).await;
    let before = f.host.get(&lease(&f)).await.unwrap();
    let seen_at = Instant::now();
    f.host.wait_for(&lease(&f), |now| now["spec"]["renewTime"] != before["spec"]["renewTime"]).await;
    second.kill().await;
    // The dead leader's hold on KubeFed's lock must add no wait of its own.
    let record = json!({"holderIdentity": before["spec"]["holderIdentity"], "leaseDurationSeconds": 600}).to_string();
    f.host.patch(&kubefeds_lock, annotate("control-plane.alpha.kubernetes.io/leader", Some(&record))).await;
    third.wait_for_log(PROMOTED).await;
    assert!(seen_at.elapsed() >= LEASE - Duration::from_millis(500), "it took a live Lease");
    edit(&f, &declared, set_mode("fourth")).await;
    assert_eq!(f.host.get(&lease(&f)).await.unwrap()["spec"]["leaseTransitions"], 2);
}

#[tokio::test]
async fn a_standby_whose_cache_is_behind_lists_again_before_it_leads() {
    let (f, namespace) = start().await;
    let [gone, kept] = ["gone", "kept"].map(|name| settings(&namespace, name));
    let (doomed, declared) = (place(&f, &gone, &["*"]).await, place(&f, &kept, &["*"]).await);
    let (second, relay) = standby(&f, &[]).await;
    relay.wait_for_request(|request| request.resource == "federatedconfigmaps" && request.is_watch()).await;
    let blind = relay.on(|request| request.resource == "federatedconfigmaps").fail(500);
    relay.cut_connections();
    blind.wait_for_hits(1).await;
    f.host.delete(&doomed).await;
    f.host.wait_until_gone(&doomed).await;

    f.manager.stop().await;
    f.forget_requests();
    second.wait_for_log(PROMOTED).await;
    f.a.relay.wait_for_request(|request| request.resource == "configmaps" && request.is_watch()).await;
    consistently(Duration::from_secs(1), "nothing is made again", async || f.a.get(&gone).await, Option::is_none).await;
    blind.lift();
    edit(&f, &declared, set_mode("second")).await;
    assert_eq!(f.a.get(&gone).await, None);
}

#[tokio::test]
async fn a_leader_that_was_paused_or_cut_off_past_its_deadline_writes_nothing_more() {
    let f = two_members().members(&["a"]).config(timing("4s", "3s")).start().await;
    let namespace = f.federated_namespace(&["*"]).await;
    let flags = settings(&namespace, "flags");
    place(&f, &flags, &["*"]).await;
    // It leads without syncing, so any repair would be the old leader's.
    let (idle, _relay) = standby(&f, &["--controllers=clusters"]).await;

    f.manager.signal(Signal::STOP);
    idle.wait_for_log(PROMOTED).await;
    f.a.patch(&flags, json!({"data": {"mode": "by hand"}})).await;
    let late = f.host.create(&federated(&settings(&namespace, "late"), &["*"])).await;
    f.forget_requests();
    f.manager.signal(Signal::CONT);
    f.manager.wait_for_log(DEPOSED).await;
    f.stays_quiet().await;
    assert_eq!(f.writes().len(), 0, "{:?}", f.writes());

    idle.stop().await;
    f.host.wait_for(&late, is_ready).await;
    f.a.wait_for(&flags, |copy| copy["data"]["mode"] == "first").await;

    // A repair that is stuck on its way must not land after the deadline either.
    let repairs = f.a.relay.on(Request::is_write).stall();
    f.a.patch(&flags, json!({"data": {"mode": "by hand"}})).await;
    repairs.wait_for_hits(1).await;
    let renewals = f.host.relay.on(|request| request.resource == "leases").stall();
    eventually("it steps down again", async || f.manager.log().matches(DEPOSED).count(), |count| *count == 2).await;
    f.stays_quiet().await;
    repairs.lift();
    f.stays_quiet().await;
    assert_eq!(f.a.get(&flags).await.unwrap()["data"]["mode"], "by hand");

    // A host that comes back refuses everybody at first, which must not end the process.
    let refusals = f.host.relay.on(is_round).fail(403);
    renewals.lift();
    refusals.wait_for_hits(5).await;
    refusals.lift();
    f.a.wait_for(&flags, |copy| copy["data"]["mode"] == "first").await;
}

#[tokio::test]
async fn the_lease_outlasts_clogged_clients_and_can_be_moved_or_switched_off() {
    let f = two_members().members(&["a"]).config(timing("4s", "3s")).without_manager().start().await;
    let shared = f.namespace().await;
    let elsewhere = format!("--leader-elect-resource-namespace={shared}");
    f.manager.start_with_flags(&[&elsewhere, "--rest-config-qps=20", "--rest-config-burst=1", "--workers=4"]);
    let namespace = f.federated_namespace(&["*"]).await;
    let name = format!("kubefed-controller-manager.{}", f.system_namespace);
    let moved = object("coordination.k8s.io/v1", "Lease", &shared, &name);
    let before = f.host.get(&moved).await.unwrap();

    let clogged = f.host.relay.on(|request| request.resource == "federatedconfigmaps" && request.is_write()).stall();
    let objects = (0..20).map(|index| federated(&settings(&namespace, &format!("flags-{index}")), &["*"]));
    let declared = join_all(objects.map(async |each| f.host.create(&each).await)).await;
    clogged.wait_for_hits(4).await;
    // Each queue may go one beyond the limit.
    let state = async || (f.manager.log().contains(DEPOSED), clogged.hits());
    consistently(LEASE, "it leads, with few calls in flight", state, |(deposed, hits)| !deposed && *hits <= 5).await;
    let lifted = Instant::now();
    clogged.lift();
    join_all(declared.iter().map(|each| f.host.wait_for(each, is_ready))).await;
    assert!(lifted.elapsed() > Duration::from_millis(1500), "35 more calls went faster than 20 a second");
    assert_eq!(f.host.get(&moved).await.unwrap()["spec"]["acquireTime"], before["spec"]["acquireTime"]);

    f.manager.stop().await;
    f.forget_requests();
    f.manager.start_with_flags(&["--leader-elect=false"]);
    edit(&f, &declared[0], set_mode("second")).await;
    assert_eq!(f.host.relay.requests_where(|request| request.resource == "leases").len(), 0);
    assert_eq!(f.host.get(&lease(&f)).await, None);
}
