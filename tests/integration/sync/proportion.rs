//! The work that a change causes stays in proportion to it, and trouble in one place delays nothing elsewhere.

use std::time::{Duration, Instant};

use federation_testkit::{Federation, Request, federated, is_ready, object};
use futures::future::join_all;
use serde_json::Value;

use super::fixtures::*;

/// Far more than one request takes on a busy machine, and less than it takes for one that hangs to time out.
const PROMPTLY: Duration = Duration::from_secs(12);

async fn place_many(f: &Federation, namespace: &str, count: usize) -> Vec<Value> {
    join_all((0..count).map(async |n| place(f, &settings(namespace, &format!("flags-{n}")), &["*"]).await)).await
}

fn reads_object(request: &Request) -> bool {
    request.method == "GET" && request.resource == "federatedconfigmaps" && !request.name.is_empty()
}

/// The reads that confirm a removal.
fn is_evidence(request: &Request) -> bool {
    let kinds = ["federatedconfigmaps", "federatednamespaces", "namespaces", "kubefedclusters", "rolloutpolicies"];
    let is_definition = request.name == "federatedconfigmaps.types.kubefed.io";
    request.method == "GET" && !request.is_watch() && (is_definition || kinds.contains(&&*request.resource))
}

#[tokio::test]
async fn deletions_share_their_reads_but_none_that_began_before_them() {
    const OBJECTS: usize = 64;
    let (f, namespace) = start().await;
    let declared = place_many(&f, &namespace, OBJECTS).await;
    f.settle().await;
    f.forget_requests();

    // The others are deleted while the first one's last read is under way, with an answer that is older than they are.
    let first = f.host.relay.on(|it| it.is_list() && it.resource == "kubefedclusters").times(1).withhold_reply();
    f.host.delete(&declared[0]).await;
    first.wait_for_hits(1).await;
    join_all(declared[1..].iter().map(|each| f.host.delete(each))).await;
    let later = f.host.relay.on(|it| it.is_list() && it.resource == "kubefedclusters").stall();
    first.lift();
    f.host.wait_until_gone(&declared[0]).await;
    later.wait_for_hits(1).await;
    assert_eq!(f.b.relay.requests_where(|request| request.method == "DELETE").len(), 1);
    later.lift();
    join_all(declared.iter().map(|each| f.host.wait_until_gone(each))).await;
    let reads = f.host.relay.requests_where(is_evidence);
    assert!(reads.len() <= OBJECTS * 3 / 2, "{reads:#?}");
}

#[tokio::test]
async fn an_outage_costs_two_status_writes_and_voids_no_permit_of_another_member() {
    let (f, namespace) = start().await;
    let target = settings(&namespace, "flags");
    let (leaving, staying) = (place(&f, &target, &["*"]).await, place(&f, &settings(&namespace, "menu"), &["*"]).await);
    let refusal = f.a.relay.on(|request| request.method == "DELETE").fail(500);
    f.host.patch(&leaving, place_on(&["b"])).await;
    wait_for_reason(&f, &leaving, "a", "DeletionFailed").await;
    f.forget_requests();

    f.host.patch(&f.system_object("KubeFedCluster", "b"), label("load", Some("high"))).await;
    lose_touch(&f, "b").await;
    wait_for_reason(&f, &staying, "b", "ClusterNotReady").await;
    regain_touch(&f.b);
    f.host.wait_for(&staying, is_ready).await;
    refusal.lift();
    f.a.wait_until_gone(&target).await;
    let reviews = f.host.relay.requests_where(reads_object);
    assert!(reviews.is_empty(), "{reviews:#?}");
    // The member may be seen to fail, with a status of its own, before it is found not to be ready.
    let writes = f.host.relay.requests_where(|request| request.name == "menu" && request.code == Some(200));
    let says_down = writes.iter().filter(|write| write.json().to_string().contains("ClusterNotReady"));
    assert_eq!(says_down.count(), 1, "{writes:#?}");
}

#[tokio::test]
async fn writes_that_hang_in_one_namespace_delay_no_edit_in_another() {
    let (f, namespace) = with_namespace(two_members().members(&["a"])).await;
    let declared = place(&f, &settings(&namespace, "flags"), &["a"]).await;
    let slow = f.federated_namespace(&["a"]).await;
    let webhook = f.a.relay.on(|request| request.is_write() && request.name.starts_with("slow-")).stall();
    let create = async |n| f.host.create(&federated(&settings(&slow, &format!("slow-{n}")), &["a"])).await;
    join_all((0..40).map(create)).await;
    webhook.wait_for_hits(2).await;
    f.settle().await;

    let began = Instant::now();
    edit(&f, &declared, set_mode("second")).await;
    assert!(began.elapsed() < PROMPTLY);
}

#[tokio::test]
async fn namespaces_that_wait_for_a_members_lists_hold_none_of_the_hosts_calls() {
    let (f, namespace) = with_namespace(two_members().manager_flags(&["--workers=2"])).await;
    let leaving = join_all((0..3).map(|_| f.federated_namespace(&["a", "b"]))).await;
    f.a.relay.on(|request| request.is_list() && !request.namespace.is_empty()).stall();
    for name in &leaving {
        f.host.patch(&federated(&object("v1", "Namespace", "", name), &[]), place_on(&["b"])).await;
        f.a.relay.wait_for_request(|request| request.is_list() && request.namespace == *name).await;
    }

    let began = Instant::now();
    let writes = f.host.relay.on(|request| request.resource == "federatedconfigmaps" && request.is_write()).stall();
    for name in ["flags", "menu"] {
        f.host.create(&federated(&settings(&namespace, name), &["a"])).await;
    }
    writes.wait_for_hits(2).await;
    assert!(began.elapsed() < PROMPTLY);
    assert_no_deletes(&f);
}

#[tokio::test]
async fn large_copies_that_hang_delay_no_small_one_beside_them() {
    let (f, namespace) = start().await;
    let declared = place(&f, &settings(&namespace, "flags"), &["a"]).await;
    let hanging = f.a.relay.on(|request| request.name.starts_with("large-")).stall();
    // They are more than a member's calls at once.
    let large = Vec::from_iter((0..40).map(|number| {
        let mut target = settings(&namespace, &format!("large-{number}"));
        target["data"]["payload"] = "x".repeat(100 << 10).into();
        federated(&target, &["a"])
    }));
    join_all(large.iter().map(|each| f.host.create(each))).await;
    // A write whose body has been sent holds up no other, so these are not sent one at a time.
    hanging.wait_for_hits(4).await;

    let began = Instant::now();
    edit(&f, &declared, set_mode("second")).await;
    assert!(began.elapsed() < PROMPTLY, "the edit took {:?}", began.elapsed());
    hanging.lift();
    join_all(large.iter().map(|each| f.host.wait_for(each, is_ready))).await;
    let writes = f.a.relay.requests_where(|request| request.method == "PATCH" && request.name.starts_with("large-"));
    assert_eq!(writes.len(), large.len());
}
