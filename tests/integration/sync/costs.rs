//! What the manager asks of the servers.

use std::time::Instant;

use federation_testkit::{Federation, eventually, federated};
use futures::future::join_all;
use serde_json::json;

use super::fixtures::*;

/// Writes on the host, a and b since the last call.
async fn writes(f: &Federation) -> [usize; 3] {
    f.settle().await;
    let counts = [&f.host, &f.a, &f.b].map(|site| site.relay.writes().len());
    f.forget_requests();
    counts
}

/// Asserts that `step` costs each member one write, and the host `host_writes`.
async fn assert_cost<T>(f: &Federation, host_writes: usize, step: impl Future<Output = T>) -> T {
    let started = Instant::now();
    let outcome = step.await;
    let allowed = host_writes..=host_writes + interim_statuses(started);
    let [host, a, b] = writes(f).await;
    assert_eq!([a, b], [1, 1]);
    assert!(allowed.contains(&host), "the host got {host} writes");
    outcome
}

#[tokio::test]
async fn a_copy_costs_one_member_write_and_an_object_two_host_writes() {
    let (f, namespace) = start().await;
    writes(&f).await;
    let declared = assert_cost(&f, 2, place(&f, &settings(&namespace, "flags"), &["*"])).await;
    assert_cost(&f, 1, edit(&f, &declared, set_mode("second"))).await;
    assert_cost(&f, 1, async {
        f.host.delete(&declared).await;
        f.host.wait_until_gone(&declared).await;
    })
    .await;
}

#[tokio::test]
async fn edits_made_while_a_write_is_in_flight_cost_one_more() {
    let (f, namespace) = start().await;
    let target = settings(&namespace, "flags");
    let declared = place(&f, &target, &["*"]).await;
    f.forget_requests();
    let stall = f.b.relay.on(|request| request.is_write()).stall();
    for round in 0..10 {
        f.host.patch(&declared, set_mode(&round.to_string())).await;
        stall.wait_for_hits(1).await;
    }
    f.a.wait_for(&target, |copy| copy["data"]["mode"] == "9").await;
    stall.lift();
    f.b.wait_for(&target, |copy| copy["data"]["mode"] == "9").await;
    assert_eq!(writes(&f).await[2], 2);
}

#[tokio::test]
async fn a_restart_writes_nothing_even_with_objects_in_trouble() {
    let (f, namespace) = start().await;
    f.register(&f.c, f.c.relay.access()).await;
    f.wait_until_ready("c").await;
    join_all(
        (0..20)
            .map(|n| settings(&namespace, &format!("flags-{n}")))
            .map(async |target| place(&f, &target, &["*"]).await),
    )
    .await;
    place(&f, &workload("Deployment", &namespace, "web"), &["*"]).await;
    let mut opted_out = settings(&namespace, "theirs");
    opted_out["metadata"]["labels"] = json!({MANAGED: "false"});
    f.a.create(&opted_out).await;
    let blocked = f.host.create(&federated(&settings(&namespace, "theirs"), &["a", "b", "typo"])).await;
    wait_for_reason(&f, &blocked, "a", "ManagedLabelFalse").await;
    cut_off(&f, "c").await;
    writes(&f).await;

    f.restart().await;
    for resource in ["configmaps", "deployments", "namespaces"] {
        f.a.relay.wait_for_request(|request| request.is_watch() && request.resource == resource).await;
    }
    f.settle().await;
    assert!(f.writes().is_empty(), "{:#?}", f.writes());
}

#[tokio::test]
async fn members_are_watched_by_label_and_metadata_over_two_connections() {
    let (f, namespace) = start().await;
    place(&f, &settings(&namespace, "flags"), &["*"]).await;
    let watches = async || f.a.relay.requests_where(|request| request.is_watch());
    let watches = eventually("every type is watched", watches, |all| all.len() >= 10).await;
    assert_eq!(watches.len(), 10);
    for watch in watches {
        assert_eq!(watch.parameter("labelSelector"), Some("kubefed.io/managed=true"));
        let is_read_whole = ["deployments", "ingresses", "jobs", "namespaces", "replicasets", "services"]
            .contains(&watch.resource.as_str());
        assert_eq!(watch.headers["accept"].to_str().unwrap().contains("as=PartialObjectMetadata;"), !is_read_whole);
    }
    assert!(f.a.relay.requests().iter().all(|request| request.version == http::Version::HTTP_2));
    // An agent has more, for its Lease and its own Secrets.
    let expected = if f.is_pull() { 2..=8 } else { 2..=2 };
    eventually("spare connections close", async || f.a.relay.open_connections(), |open| expected.contains(open)).await;
}
