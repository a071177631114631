//! Restarts and relists with 5,000 objects, on one push and one pull member.

use std::{
    collections::BTreeSet,
    time::{Duration, Instant},
};

use federation_testkit::{Cluster, Daemon, Federation, Request, Site};
use futures::{StreamExt, future::join_all, stream};
use serde_json::Value;

use crate::{
    fixtures::*,
    vitals::{forget_peak, mib, peak_kib},
};

const MANAGED: usize = 5_000;
const UNMANAGED: usize = 20_000;
const CREATES_AT_ONCE: usize = 16;
const RELISTS: usize = 2;
/// For the manager and the agent, without their code.
const BUDGETS_MIB: [u64; 2] = [64, 32];
/// A tenth of the data in one member's unmanaged objects.
const NOISE_KIB: u64 = 2_000;
const SECOND: Duration = Duration::from_secs(1);
const QUIET: Duration = Duration::from_secs(10);

#[tokio::test(flavor = "multi_thread")]
async fn after_a_restart_a_new_object_goes_before_thousands_of_old_ones_which_cost_no_write() {
    let (f, namespace) = push_and_pull(setup()).await;
    let first_sync = seed(&f, &namespace).await;

    f.forget_requests();
    f.restart().await;
    let (start, target) = (Instant::now(), settings(&namespace, "newcomer", "first"));
    f.host.create(&everywhere(&target)).await;
    let arrivals = join_all([&f.a, &f.b].map(async |member| {
        poll(SECOND / 10, "the new object arrives", async || member.get(&target).await, Option::is_some).await;
        start.elapsed()
    }));
    let arrivals = arrivals.await;
    comes_to_rest(&f).await;

    println!("the first sync took {first_sync:.0?}; after the restart, push and pull took {arrivals:.1?}");
    let is_for_old = |write: &Request| write.resource.ends_with("configmaps") && write.name != "newcomer";
    let on_host = f.host.relay.writes().into_iter().filter(is_for_old).collect::<Vec<_>>();
    assert!(on_host.is_empty(), "the host got {on_host:?}");
    for member in [&f.a, &f.b] {
        let writes = member.relay.writes();
        assert!(writes.len() == 1 && writes[0].name == "newcomer", "{} got {writes:?}", member.name());
    }
    assert!(arrivals.iter().all(|took| *took < first_sync / 5), "{arrivals:?} against {first_sync:?} for all");
}

#[tokio::test(flavor = "multi_thread")]
async fn relisting_everything_at_once_keeps_the_lease_and_takes_no_memory_for_unmanaged_objects() {
    let (f, namespace) = push_and_pull(setup()).await;
    seed(&f, &namespace).await;
    let watches = [&f.host, &f.a, &f.b].map(|site| (site, open_watches(site)));
    let terms_before = [&f.manager, &f.b.agent].map(terms);
    let alone = peaks_of_relists(&f, &watches).await;

    // Their names fall among those of the copies, so every page of a list has to pass over some.
    let unmanaged = |n| settings(&namespace, &format!("flags-{}-local-{}", n % MANAGED, n / MANAGED), "local");
    join_all([&f.a, &f.b].map(|member| create_all(member, UNMANAGED, unmanaged))).await;
    let crowded = peaks_of_relists(&f, &watches).await;

    assert_eq!([&f.manager, &f.b.agent].map(terms), terms_before, "the manager or the agent lost its Lease");
    for (index, role) in ["the manager", "the agent"].into_iter().enumerate() {
        let (alone, crowded) = (alone[index], crowded[index]);
        println!("{role} peaked at {:.1} MiB, and at {:.1} MiB with unmanaged objects", mib(alone), mib(crowded));
        assert!(crowded <= BUDGETS_MIB[index] * 1024, "{role} is over its budget");
        assert!(crowded <= alone + alone / 10 + NOISE_KIB, "{role} pays for unmanaged objects");
    }
    // The new watches work.
    let target = settings(&namespace, "flags-0", "first");
    for member in [&f.a, &f.b] {
        member.delete(&target).await;
        member.wait_for(&target, |_| true).await;
    }
}

/// Cuts every connection at once, a few times, and returns the most memory that the manager and the agent then held.
async fn peaks_of_relists(f: &Federation, watches: &[(&Site, BTreeSet<String>)]) -> [u64; 2] {
    let daemons = [&f.manager, &f.b.agent];
    daemons.into_iter().for_each(forget_peak);
    for _ in 0..RELISTS {
        f.forget_requests();
        let start = Instant::now();
        f.sites().iter().for_each(|site| site.relay.cut_connections());
        f.b.wire.resume();
        for (site, watched) in watches {
            let missing = async || watched - &(&subjects(site, Request::is_list) & &open_watches(site));
            poll(SECOND, "everything is listed and watched again", missing, BTreeSet::is_empty).await;
        }
        println!("{} watches listed again in {:.1?}", watches.iter().flat_map(|it| &it.1).count(), start.elapsed());
        comes_to_rest(f).await;
        for member in [&f.a, &f.b] {
            assert!(member.relay.writes().is_empty(), "{} got {:?}", member.name(), member.relay.writes());
        }
    }
    daemons.map(peak_kib)
}

fn open_watches(site: &Site) -> BTreeSet<String> {
    let watches = subjects(site, Request::is_watch);
    // Leases are judged by who holds them, and an agent's is on no record.
    watches.into_iter().filter(|subject| !subject.contains("/leases")).collect()
}

/// What the successful requests of one sort were about.
fn subjects(site: &Site, is_of_sort: fn(&Request) -> bool) -> BTreeSet<String> {
    let requests = site.relay.requests_where(|request| is_of_sort(request) && request.code == Some(200));
    let subject =
        |it: &Request| format!("{} {:?} {:?}", it.path, it.parameter("labelSelector"), it.parameter("fieldSelector"));
    requests.iter().map(subject).collect()
}

/// Has the objects delivered, and returns how long it took until the last copy was written.
async fn seed(f: &Federation, namespace: &str) -> Duration {
    let start = Instant::now();
    create_all(&f.host, MANAGED, |n| everywhere(&settings(namespace, &format!("flags-{n}"), "first"))).await;
    let objects = f.host.collection_path(&everywhere(&settings(namespace, "", ""))).await;
    let propagated = async || {
        comes_to_rest(f).await;
        count_in_pages(&f.host, &objects, is_propagated).await
    };
    poll(SECOND, "every object is propagated", propagated, |count| *count == MANAGED).await;
    for member in [&f.a, &f.b] {
        let copies = member.collection_path(&settings(namespace, "", "")).await;
        assert_eq!(count_in_pages(member, &copies, |copy| copy["data"]["mode"] == "first").await, MANAGED);
    }
    [&f.a, &f.b].iter().flat_map(|member| member.relay.writes()).map(|write| write.arrived).max().unwrap() - start
}

async fn create_all(cluster: &Cluster, count: usize, object: impl Fn(usize) -> Value) {
    let cluster = cluster.metadata_only();
    let create = async |number| drop(cluster.create(&object(number)).await);
    stream::iter(0..count).for_each_concurrent(CREATES_AT_ONCE, create).await;
}

async fn count_in_pages(cluster: &Cluster, collection: &str, counts: impl Fn(&Value) -> bool) -> usize {
    let (mut count, mut next) = (0, String::new());
    loop {
        let page = cluster.get(&format!("{collection}?limit=500&continue={next}")).await.unwrap();
        count += page["items"].as_array().unwrap().iter().filter(|item| counts(item)).count();
        match page["metadata"]["continue"].as_str() {
            Some("") | None => return count,
            Some(token) => next = token.into(),
        }
    }
}

/// Waits until no queue holds work, and nothing has been listed or written for a while.
async fn comes_to_rest(f: &Federation) {
    let start = Instant::now();
    let is_work = |request: &Request| {
        let is_paged = request.is_list() && request.resource.ends_with("configmaps");
        request.arrived.elapsed() < QUIET && (is_paged || (request.is_write() && !request.is_heartbeat()))
    };
    let work = async || {
        let requests: usize = f.sites().iter().map(|site| site.relay.requests_where(is_work).len()).sum();
        requests + queued(&f.manager).await + queued(&f.b.agent).await
    };
    poll(QUIET / 2, "all work is done", work, |work| *work == 0 && start.elapsed() > QUIET).await;
}

async fn queued(daemon: &Daemon) -> usize {
    let metrics = daemon.port("metrics").await.get("/metrics").await.text();
    let depths = metrics.lines().filter(|line| line.starts_with("workqueue_depth{"));
    depths.map(|line| line.rsplit(' ').next().unwrap().parse::<usize>().unwrap()).sum()
}
