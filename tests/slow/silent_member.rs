//! A member that accepts connections and never answers, while 500 objects are edited.

use std::{
    collections::HashSet,
    time::{Duration, Instant},
};

use federation_testkit::{Daemon, Federation, Setup, Site};
use futures::{StreamExt, future::join_all, stream};
use serde_json::Value;
use tokio::time::sleep;

use crate::{fixtures::*, vitals::Vitals};

const OBJECTS: usize = 500;
const EDITS_AT_ONCE: usize = 5;
const ROUNDS: usize = 3;
/// Long enough for calls and pings to time out, and for new connections to hang too.
const SILENCE: Duration = Duration::from_secs(60);
const SECOND: Duration = Duration::from_secs(1);
/// Without a connection each request dials for itself: the member's 32 calls, a call and a watch more for each of the
/// ten types, and a probe.
const SPARE_SOCKETS: u64 = 32 + 2 * 10 + 1;

#[tokio::test(flavor = "multi_thread")]
async fn a_silent_push_member_slows_no_other_and_costs_little() {
    compare_with_a_healthy_fleet(setup()).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_silent_pull_member_slows_no_other_and_costs_little() {
    compare_with_a_healthy_fleet(setup().pull()).await;
}

async fn compare_with_a_healthy_fleet(setup: Setup) {
    let f = setup.members(&["a", "b"]).start().await;
    f.c.plane.stop();
    let namespace = f.federated_namespace(&["*"]).await;
    let create = async |n| f.host.create(&everywhere(&settings(&namespace, &format!("flags-{n}"), "first"))).await;
    let objects: Vec<_> = stream::iter(0..OBJECTS).map(create).buffered(8).collect().await;
    let copies = settings(&namespace, "", "");
    catches_up(&f.b, &copies, "first").await;
    let mut daemons = vec![("the manager", &f.manager)];
    daemons.extend(f.is_pull().then_some(("the silent member's agent", &f.b.agent)));

    // The two take turns, so that a change in the machine's load strikes both.
    let (mut latencies, mut baseline) = (Vec::new(), None);
    for round in 0..ROUNDS {
        let [first, second] = ["healthy", "silent"].map(|state| format!("{state}-{round}"));
        let (healthy, usual) = highest_during(&daemons, edit_all(&f, &objects, &copies, &first)).await;
        catches_up(&f.b, &copies, &first).await;

        f.b.relay.freeze();
        let silence = async { tokio::join!(edit_all(&f, &objects, &copies, &second), sleep(SILENCE)).0 };
        let (silent, highest) = highest_during(&daemons, silence).await;
        assert_eq!(copies_at(&f.b, &copies, &second).await, 0, "the member was not cut off");
        f.b.relay.resume();
        catches_up(&f.b, &copies, &second).await;

        println!("round {round}: {healthy:.0?} with both members, {silent:.0?} with one silent");
        latencies.push([healthy, silent]);
        for (((role, _), usual), highest) in daemons.iter().zip(baseline.get_or_insert(usual)).zip(highest) {
            println!("  {role}: {highest}, against {usual}");
            assert!(highest.memory_kib <= usual.memory_kib * 3 / 2, "{role} grew from {usual} to {highest}");
            assert!(highest.sockets <= usual.sockets + SPARE_SOCKETS, "{role} grew from {usual} to {highest}");
        }
    }
    let [healthy, silent] = [0, 1].map(|state| median(latencies.iter().map(|round| round[state])));
    assert!(silent <= healthy * 2, "an edit took {silent:?} with one member silent, and {healthy:?} with none");
}

/// Edits every object, a few at a time, and returns the time within which nine in ten of those batches reached a.
async fn edit_all(f: &Federation, objects: &[Value], copies: &Value, mode: &str) -> Duration {
    let (mut watch, mut latencies) = (f.a.watch(copies).await, Vec::new());
    for batch in objects.chunks(EDITS_AT_ONCE) {
        let (start, mut awaited) = (Instant::now(), batch.iter().map(name).collect::<HashSet<_>>());
        join_all(batch.iter().map(|object| f.host.patch(object, set_mode(mode)))).await;
        while !awaited.is_empty() {
            let copy = watch.next().await.expect("the watch lasts")["object"].take();
            if copy["data"]["mode"] == mode {
                awaited.remove(name(&copy));
            }
        }
        latencies.push(start.elapsed());
    }
    latencies.sort();
    latencies[latencies.len() * 9 / 10]
}

async fn highest_during<T>(daemons: &[(&str, &Daemon)], work: impl Future<Output = T>) -> (T, Vec<Vitals>) {
    let (mut work, mut highest) = (std::pin::pin!(work), vec![Vitals::default(); daemons.len()]);
    loop {
        let outcome = tokio::time::timeout(SECOND / 4, &mut work).await;
        for (highest, (_, daemon)) in highest.iter_mut().zip(daemons) {
            *highest = highest.max(Vitals::of(daemon));
        }
        if let Ok(outcome) = outcome {
            return (outcome, highest);
        }
    }
}

async fn copies_at(member: &Site, copies: &Value, mode: &str) -> usize {
    member.list(copies).await.iter().filter(|copy| copy["data"]["mode"] == mode).count()
}

async fn catches_up(member: &Site, copies: &Value, mode: &str) {
    let what = format!("{} has every copy at {mode}", member.name());
    poll(SECOND * 3, &what, async || copies_at(member, copies, mode).await, |count| *count == OBJECTS).await;
}
