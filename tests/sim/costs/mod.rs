//! What a change costs in requests and in virtual time. With `--nocapture`, each test prints its figures.

mod fleet;
mod restores;
mod reviews;

use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::sleep;

use self::fleet::{Fleet, LIMA, OSLO, PUNE, placed_on};
use crate::{
    faults::{Ending, Fate},
    meter::Request,
    server::{Kind, Refusal, Verb, kinds::*},
    setup::SYSTEM,
    world::{CLUSTERS, HOST},
};

const SECOND: Duration = Duration::from_secs(1);

fn names(count: usize) -> impl Iterator<Item = String> {
    (0..count).map(|number| format!("n{number}"))
}

fn count(requests: &[Request], matches: impl Fn(&Request) -> bool) -> usize {
    requests.iter().filter(|request| matches(request)).count()
}

fn is_on_host(request: &Request, kind: &Kind) -> bool {
    request.cluster == HOST && request.kind == Some(kind)
}

/// The election's reads of its locks do not count, since they go on whatever happens.
fn is_host_read(request: &Request) -> bool {
    let is_lock = request.kind == Some(&LEASE) || request.name == "kubefed-controller-manager";
    request.cluster == HOST && request.is_read() && request.kind.is_some() && !is_lock
}

fn refuse(fate: &mut Fate) {
    (fate.arrives, fate.ending) = (false, Ending::Refused(Refusal::new(500, "InternalError", "it has failed")));
}

fn cut_off(fleet: &Fleet, member: usize) {
    fleet.add_rule(move |request, fate| {
        if request.cluster == member {
            (fate.arrives, fate.ending) = (false, Ending::Reset);
        }
    });
}

fn relabel(fleet: &Fleet, member: usize, round: usize) {
    fleet.patch(&CLUSTER, SYSTEM, CLUSTERS[member], json!({"metadata": {"labels": {"load": round.to_string()}}}));
}

/// How many objects say that a member is not ready.
fn not_ready(fleet: &Fleet) -> usize {
    fleet.count(HOST, &FEDERATED_CONFIG_MAP, |it| it["status"]["clusters"].to_string().contains("ClusterNotReady"))
}

#[test]
fn deleting_in_bulk_costs_at_most_one_and_a_half_host_reads_an_object() {
    const OBJECTS: usize = 100;
    let cases = [(1, 0, "false"), (1, 40, "false"), (50, 0, "false"), (1, 0, "true")];
    let reads = cases.map(|(namespaces, pause, is_protected)| {
        Fleet::run(async |fleet| {
            let keys = Vec::from_iter(names(OBJECTS).enumerate().map(|(at, it)| (format!("n{}", at % namespaces), it)));
            for namespace in names(namespaces) {
                fleet.add_namespace(&namespace);
                let patch = json!({"metadata": {"annotations": {"kubefed.io/protect": is_protected}}});
                fleet.patch(&FEDERATED_NAMESPACE, &namespace, &namespace, patch);
            }
            keys.iter().for_each(|(namespace, name)| fleet.add_object(namespace, name));
            fleet.settle().await;
            for (namespace, name) in &keys {
                fleet.delete(&FEDERATED_CONFIG_MAP, namespace, name);
                sleep(Duration::from_millis(pause)).await;
            }
            let time = fleet.time_until("they go", || fleet.count(HOST, &FEDERATED_CONFIG_MAP, |_| true) == 0).await;
            let requests = fleet.settle().await;
            assert_eq!(count(&requests, |it| it.verb == Verb::Delete && it.kind == Some(&CONFIG_MAP)), OBJECTS * 3);
            let reads = count(&requests, is_host_read);
            println!("{namespaces} namespaces, {pause} ms apart, protected {is_protected}: {reads} reads, {time:?}");
            reads
        })
    });
    assert!(reads.iter().all(|reads| (OBJECTS..=OBJECTS * 3 / 2).contains(reads)), "{reads:?}");
}

#[test]
fn a_flapping_member_voids_no_permit_of_another() {
    Fleet::run(async |fleet| {
        fleet.add_namespace("app");
        names(10).for_each(|name| fleet.add_object("app", &name));
        fleet.settle().await;
        let refuse_deletions = || {
            fleet.add_rule(|it, fate| {
                if it.verb == Verb::Delete {
                    refuse(fate)
                }
            })
        };
        refuse_deletions();
        names(10).for_each(|name| fleet.patch(&FEDERATED_CONFIG_MAP, "app", &name, placed_on(&[LIMA, PUNE])));
        fleet.settle().await;

        for round in 0..3 {
            relabel(fleet, LIMA, round);
            cut_off(fleet, LIMA);
            fleet.time_until("lima is down", || not_ready(fleet) == 10).await;
            fleet.lift_rules();
            refuse_deletions();
            fleet.time_until("lima is back", || not_ready(fleet) == 0).await;
        }
        fleet.lift_rules();
        fleet.time_until("the copies go", || fleet.count(OSLO, &CONFIG_MAP, |_| true) == 0).await;
        let reads = count(&fleet.settle().await, is_host_read);
        println!("10 permitted removals, 9 changes to another member: {reads} reads");
        assert_eq!(reads, 0);
    });
}

#[test]
fn a_member_that_changes_faster_than_the_host_answers_starves_no_removal_from_another() {
    Fleet::run(async |fleet| {
        fleet.add_namespace("app");
        fleet.add_object("app", "flags");
        fleet.settle().await;
        fleet.add_rule(|request, fate| fate.way_back += SECOND / 5 * u32::from(is_host_read(request)));
        fleet.patch(&FEDERATED_CONFIG_MAP, "app", "flags", placed_on(&[LIMA, PUNE]));
        for round in 0..50 {
            relabel(fleet, LIMA, round);
            sleep(SECOND / 10).await;
        }
        assert_eq!(fleet.count(OSLO, &CONFIG_MAP, |_| true), 0);
    });
}

#[test]
fn namespaces_that_leave_a_member_whose_lists_hang_delay_nothing_else() {
    Fleet::run(async |fleet| {
        names(100).chain(["app".into(), "other".into()]).for_each(|name| fleet.add_namespace(&name));
        names(50).for_each(|name| fleet.add_object("app", &name));
        fleet.settle().await;
        fleet
            .add_rule(|it, fate| fate.way_back += 90 * SECOND * u32::from(it.cluster == OSLO && it.verb == Verb::List));
        fleet.add_rule(|it, fate| fate.way_back += SECOND / 10 * u32::from(it.of_status));
        names(100).for_each(|name| fleet.patch(&FEDERATED_NAMESPACE, &name, &name, placed_on(&[LIMA, PUNE])));
        sleep(5 * SECOND).await;

        names(50).for_each(|name| fleet.edit_object("app", &name, "second"));
        let is_reported = |object: &Value| object["status"]["observedGeneration"] == 2;
        let edits =
            fleet.time_until("status is written", || fleet.count(HOST, &FEDERATED_CONFIG_MAP, is_reported) == 50);
        let edits = edits.await;
        fleet.patch(&FEDERATED_NAMESPACE, "other", "other", placed_on(&[OSLO, PUNE]));
        let is_kept = |it: &Value| it["metadata"]["name"] == "other" && it["metadata"]["deletionTimestamp"].is_null();
        let removal =
            fleet.time_until("the namespace leaves lima", || fleet.count(LIMA, &NAMESPACE, is_kept) == 0).await;
        println!(
            "beside 100 hanging namespaces: 50 statuses in {edits:?}, a removal from another member in {removal:?}"
        );
        assert!(edits < 2 * SECOND && removal < 4 * SECOND);
        assert_eq!(fleet.count(OSLO, &NAMESPACE, |it| !it["metadata"]["deletionTimestamp"].is_null()), 0);
    });
}

#[test]
fn a_hanging_webhook_in_one_namespace_delays_no_edit_in_another() {
    Fleet::run(async |fleet| {
        ["slow", "app"].into_iter().for_each(|name| fleet.add_namespace(name));
        fleet.add_object("app", "flags");
        fleet.settle().await;
        fleet.add_rule(|request, fate| {
            if request.cluster != HOST && request.is_write() && request.namespace == "slow" {
                refuse(fate);
                fate.way_back = 10 * SECOND;
            }
        });
        names(150).for_each(|name| fleet.add_object("slow", &name));
        let mut longest = Duration::ZERO;
        for release in names(12) {
            sleep(3 * SECOND).await;
            fleet.edit_object("app", "flags", &release);
            let has_it = |member| fleet.count(member, &CONFIG_MAP, |copy| copy["data"]["release"] == *release) == 1;
            longest = longest.max(fleet.time_until("the edit arrives", || has_it(OSLO) && has_it(PUNE)).await);
        }
        println!("beside 150 hanging objects, an edit takes up to {longest:?}");
        assert!(longest < SECOND / 2);
        fleet.lift_rules();
        fleet.time_until("the others arrive", || fleet.count(OSLO, &CONFIG_MAP, |_| true) == 151).await;
    });
}

#[test]
fn a_short_outage_costs_no_status_write_and_a_long_one_two_for_each_object_on_the_member() {
    Fleet::run(async |fleet| {
        fleet.add_namespace("app");
        names(30).for_each(|name| fleet.add_object("app", &name));
        names(10).for_each(|name| fleet.patch(&FEDERATED_CONFIG_MAP, "app", &name, placed_on(&[OSLO])));
        let patient = json!({"spec": {"clusterHealthCheck": {"failureThreshold": 3}}});
        fleet.patch(&CONFIG, SYSTEM, "kubefed", patient);
        fleet.settle().await;
        for (seconds, expected) in [(15, 0), (60, 40)] {
            cut_off(fleet, LIMA);
            sleep(seconds * SECOND).await;
            assert_eq!(not_ready(fleet), expected / 2);
            fleet.lift_rules();
            let requests = fleet.settle().await;
            let writes = count(&requests, |it| is_on_host(it, &FEDERATED_CONFIG_MAP) && it.is_write());
            println!("an outage of {seconds} s in a member with 20 objects: {writes} status writes");
            assert_eq!((writes, not_ready(fleet)), (expected, 0));
            assert_eq!(count(&requests, |it| it.kind == Some(&CONFIG_MAP) && it.is_write()), 0);
        }
    });
}

fn policy() -> Value {
    let stages = json!([{"name": "all", "clusterSelector": {}}]);
    json!({"spec": {"selector": {"matchLabels": {"app": "shop"}}, "stages": stages}})
}

#[test]
fn an_edit_costs_each_overlapping_policy_one_write_and_no_list() {
    const POLICIES: usize = 400;
    Fleet::run(async |fleet| {
        fleet.add_namespace("app");
        fleet.add_object("app", "flags");
        fleet.settle().await;
        names(POLICIES).for_each(|name| fleet.create(&POLICY, "app", &name, policy()));
        fleet.settle().await;
        fleet.edit_object("app", "flags", "second");
        let has_it = |member| fleet.count(member, &CONFIG_MAP, |copy| copy["data"]["release"] == "second") == 1;
        let time = fleet.time_until("the edit arrives", || [OSLO, LIMA, PUNE].into_iter().all(has_it)).await;
        let requests = fleet.settle().await;
        let lists = count(&requests, |it| is_host_read(it) && it.verb == Verb::List);
        let reads = count(&requests, |it| is_on_host(it, &POLICY) && it.verb == Verb::Get);
        let writes = count(&requests, |it| is_on_host(it, &POLICY) && it.is_write());
        println!("an edit under {POLICIES} policies: {lists} lists, {reads} reads, {writes} writes, {time:?}");
        assert!(lists < 10 && reads < POLICIES * 2 + 40 && writes < POLICIES + 20);
    });
}

#[test]
fn an_outage_wakes_only_the_policies_with_objects_on_the_member() {
    Fleet::run(async |fleet| {
        for (namespace, member) in [("near", LIMA), ("far", OSLO)] {
            fleet.add_namespace(namespace);
            fleet.create(&POLICY, namespace, "shop", policy());
            fleet.add_object(namespace, "flags");
            fleet.patch(&FEDERATED_CONFIG_MAP, namespace, "flags", placed_on(&[member]));
        }
        fleet.settle().await;
        cut_off(fleet, LIMA);
        fleet.time_until("lima is down", || not_ready(fleet) == 1).await;
        let requests = fleet.settle().await;
        let reads = ["near", "far"].map(|name| count(&requests, |it| is_on_host(it, &POLICY) && it.namespace == name));
        assert!(reads[0] > 0 && reads[1] == 0, "{reads:?}");
    });
}
