//! The orders of events that real servers produce too rarely to test there.

use std::{sync::Arc, time::Duration};

use federation_plan::{
    Problem, Reason,
    copy::{AdoptionPolicy, Desired, History, Removal, Replace, Step},
    fleet::Cluster,
    kinds::Target,
    render::{Manifest, Renderer, SourceMark},
    source::{ApplyOptions, decode_spec},
};
use federation_runtime::{Key, Meta, Priority, Resource};
use serde_json::json;

use super::{
    copies::{CopyCache, Outage},
    decision::Knowledge,
    observation::Observation,
};
use crate::interface::{Notify, SyncStatus, TypeSyncSpec};

fn key() -> Key {
    Key::new(Some("shop"), "flags")
}

fn source() -> Arc<SourceMark> {
    Arc::new(SourceMark::new("us".into(), "object", 1))
}

fn manifest(value: &str) -> Arc<Manifest> {
    let spec = decode_spec(&json!({"template": {"data": {"k": value}}}).to_string()).unwrap();
    let member = Cluster { name: "a".into(), ..Cluster::default() };
    Renderer::new(&Target::new("", "v1", "ConfigMap"), Some("shop"), "flags", &spec).render(&member).unwrap()
}

fn want_present(cache: &mut CopyCache, value: &str) {
    let desired = Desired::Present {
        manifest: manifest(value),
        source: source(),
        options: ApplyOptions::default(),
        history: History::Nothing,
        replace: Replace::No,
    };
    cache.set_desired(&key(), Some(desired.into()), Priority::High);
}

fn want_absent(cache: &mut CopyCache) {
    cache.set_desired(
        &key(),
        Some(
            Desired::Absent { source: source(), options: ApplyOptions::default(), permit: None, accounted: true }
                .into(),
        ),
        Priority::High,
    );
}

/// The copy after a write of `value`; when `drifted`, somebody has since taken its data.
fn stored(value: &str, version: u64, drifted: bool) -> Observation {
    let marks = json!({"f:annotations": {"f:kubefed.io/digest": {}}, "f:labels": {"f:kubefed.io/managed": {}}});
    let (mut ours, mut theirs) = (json!({"f:metadata": marks}), json!({}));
    (if drifted { &mut theirs } else { &mut ours })["f:data"] = json!({"f:k": {}});
    let object = json!({"metadata": {
        "namespace": "shop", "name": "flags", "uid": "copy", "resourceVersion": version.to_string(),
        "labels": {"kubefed.io/managed": "true"},
        "annotations": {"kubefed.io/source": "us/object/1", "kubefed.io/digest": manifest(value).digest().to_string()},
        "managedFields": [
            {"manager": "federation", "operation": "Apply", "fieldsV1": ours},
            {"manager": "rival", "operation": "Update", "fieldsV1": theirs},
        ],
    }});
    Observation { is_sole_owner: false, meta: Meta::of(object.to_string().as_bytes()).unwrap(), observed: None }
}

fn synced() -> CopyCache {
    synced_for(Target::new("", "v1", "ConfigMap"), Arc::new(|_| {}))
}

fn synced_for(target: Target, notify: Notify) -> CopyCache {
    let spec = TypeSyncSpec {
        target,
        resource: Resource::new("", "v1", "configmaps"),
        namespace: None,
        federation_id: "us".into(),
        policy: AdoptionPolicy { adopt: true, overwrite: false, host_namespaces: false, marked_only: false },
        collects_status: false,
        observes_only: false,
    };
    let mut cache = CopyCache::new(Arc::new(spec), Arc::default(), notify);
    cache.list_done();
    cache
}

fn next(cache: &CopyCache) -> Option<Step> {
    cache.decide(&key(), Knowledge::FromThisTurn).map(|decision| decision.step)
}

fn write(cache: &mut CopyCache, value: &str, version: u64) {
    let decision = cache.decide(&key(), Knowledge::FromThisTurn).unwrap();
    cache.applied(&key(), &decision, stored(value, version, false), &manifest(value));
    cache.went_idle(&key());
}

fn delivered(version: u64) -> CopyCache {
    let mut cache = synced();
    want_present(&mut cache, "one");
    write(&mut cache, "one", version);
    cache
}

#[test]
fn a_late_event_does_not_undo_the_answer_to_a_write() {
    let mut cache = delivered(5);
    want_present(&mut cache, "two");
    write(&mut cache, "two", 6);
    cache.changed(stored("one", 5, false));
    assert_eq!((cache.status(&key()), next(&cache)), (SyncStatus::InSync, None));
}

#[test]
fn a_late_answer_does_not_bring_back_a_deleted_copy() {
    let mut cache = synced();
    want_present(&mut cache, "one");
    let create = cache.decide(&key(), Knowledge::FromThisTurn).unwrap();
    cache.changed(stored("one", 5, false));
    cache.left_watch(stored("one", 6, false));
    cache.applied(&key(), &create, stored("one", 5, false), &manifest("one"));
    assert_eq!(next(&cache), Some(Step::Read));
}

#[test]
fn a_permit_for_one_member_is_none_for_another_with_the_same_desired_state() {
    let desired =
        Arc::new(Desired::Absent { source: source(), options: ApplyOptions::default(), permit: None, accounted: true });
    let mut caches = [delivered(5), delivered(5)];
    caches.iter_mut().for_each(|cache| cache.set_desired(&key(), Some(desired.clone()), Priority::High));
    drop(desired);
    caches[0].permit(&key(), Removal::Delete(Default::default()));
    assert_eq!(caches.each_ref().map(next), [Some(Step::Delete), None]);
    assert_eq!(caches[1].status(&key()), SyncStatus::AwaitingPermit);
}

#[test]
fn a_late_not_found_does_not_hide_a_copy() {
    let mut cache = synced();
    want_absent(&mut cache);
    let read = cache.decide(&key(), Knowledge::FromThisTurn).unwrap();
    cache.changed(stored("one", 5, false));
    cache.not_found(&key(), &read);
    assert_eq!(cache.status(&key()), SyncStatus::AwaitingPermit);
}

#[test]
fn an_absence_seen_before_a_create_does_not_confirm_a_removal() {
    let mut cache = synced();
    want_present(&mut cache, "one");
    let decision = cache.decide(&key(), Knowledge::FromThisTurn).unwrap();
    cache.not_found(&key(), &decision);
    want_absent(&mut cache);
    assert_eq!((cache.status(&key()), next(&cache)), (SyncStatus::Pending, Some(Step::Read)));
}

#[test]
fn a_relist_finds_deletions_and_restored_members() {
    for (listed, expected) in [(Some(50), None), (None, Some(Step::Read)), (Some(7), Some(Step::Read))] {
        let mut cache = delivered(50);
        cache.list_started();
        listed.into_iter().for_each(|version| cache.listed(stored("one", version, false)));
        cache.list_done();
        assert_eq!(next(&cache), expected, "listed at {listed:?}");
    }
}

#[test]
fn a_type_that_cannot_be_watched_is_never_called_gone() {
    let mut cache = delivered(5);
    want_absent(&mut cache);
    let failure = Problem::transient(Reason::CachedRetrievalFailed, "forbidden");
    cache.set_outage(Some(Outage::WatchFailed(failure.clone())));
    assert_eq!((cache.status(&key()), next(&cache)), (SyncStatus::Problem(failure), None));
}

#[test]
fn any_change_to_a_copy_of_a_custom_kind_is_announced() {
    for (group, expected) in [("example.com", 1), ("", 0)] {
        let notices = Arc::new(parking_lot::Mutex::new(0));
        let heard = notices.clone();
        let mut cache = synced_for(Target::new(group, "v1", "Pool"), Arc::new(move |_| *heard.lock() += 1));
        cache.changed(stored("one", 5, false));
        *notices.lock() = 0;
        cache.changed(stored("one", 6, false));
        assert_eq!(*notices.lock(), expected, "{group:?}");
    }
}

#[test]
fn a_label_that_the_member_keeps_on_ends_the_turn_and_is_reported() {
    let mut cache = delivered(5);
    want_absent(&mut cache);
    cache.permit(&key(), Removal::Orphan);
    let decision = cache.decide(&key(), Knowledge::FromThisTurn).unwrap();
    cache.orphaned(&key(), &decision, stored("one", 6, false));
    assert!(cache.take_stop(&key()));
    assert!(
        matches!(cache.status(&key()), SyncStatus::Problem(problem) if problem.reason == Reason::LabelRemovalFailed)
    );
}

#[tokio::test(start_paused = true)]
async fn an_arrival_hastens_only_transient_failures() {
    for (stalled, expected) in [(false, 1), (true, 0)] {
        let mut cache = synced();
        want_present(&mut cache, "one");
        let decision = cache.decide(&key(), Knowledge::FromThisTurn).unwrap();
        cache.queue = Arc::default();
        cache.failed(
            &key(),
            &decision,
            Problem { stalled, ..Problem::transient(Reason::CreationFailed, "") },
            Duration::ZERO,
        );
        cache.retry_failed(Some("shop"));
        let mut turns = 0;
        tokio::time::timeout(
            Duration::from_millis(100),
            cache.queue.drain(|_, _| {
                turns += 1;
                1
            }),
        )
        .await
        .unwrap_err();
        assert_eq!(turns, expected, "stalled: {stalled}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_fight_is_slowed_and_reported_until_the_other_writer_stops() {
    let mut cache = delivered(1);
    let mut version = 1;
    let mut rounds = 0;
    while rounds < 1_000 {
        version += 2;
        cache.changed(stored("one", version, true));
        if next(&cache).is_none() {
            break;
        }
        write(&mut cache, "one", version + 1);
        rounds += 1;
    }
    assert_eq!(rounds, 30);

    tokio::time::advance(Duration::from_secs(1)).await;
    write(&mut cache, "one", version + 1);
    assert!(matches!(cache.status(&key()), SyncStatus::Problem(problem) if problem.message.contains("\"rival\"")));

    tokio::time::advance(Duration::from_secs(10)).await;
    cache.went_idle(&key());
    assert_eq!(cache.status(&key()), SyncStatus::InSync);
}

#[tokio::test(start_paused = true)]
async fn a_slow_fight_is_reported_until_the_other_writer_has_missed_three_turns() {
    for (pause, reported_from) in [(1, None), (15, Some(4)), (300, Some(4)), (600, None)] {
        let (mut cache, pause) = (delivered(1), Duration::from_secs(pause));
        for round in 1..=8 {
            tokio::time::advance(pause).await;
            cache.went_idle(&key());
            cache.changed(stored("one", round * 2, true));
            write(&mut cache, "one", round * 2 + 1);
            cache.went_idle(&key());
            let is_reported =
                matches!(cache.status(&key()), SyncStatus::Problem(it) if it.message.contains("ignore-fields"));
            assert_eq!(is_reported, reported_from.is_some_and(|first| round >= first), "round {round} of {pause:?}");
        }
        tokio::time::advance(pause * 3).await;
        cache.went_idle(&key());
        assert_eq!(cache.status(&key()), SyncStatus::InSync, "{pause:?}");
    }
}
