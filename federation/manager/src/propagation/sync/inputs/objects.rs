//! Keeps the federated objects of one type current.
//!
//! A first list of many pages takes seconds, which an edit must not wait for. So meanwhile, whatever changes is read by
//! itself. Such a read is never older than the list, so the watch after the list brings all that follows it.

use federation_runtime::{
    Key, Meta, Priority, Queue,
    controller::watch::{Event, Query, follow, log_failure, recent_changes},
};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use crate::{
    framework::spans,
    propagation::sync::{
        Controller,
        state::{Input, InputStatus, State},
        tracked::{Tracked, WatchState},
    },
    shared::federated::HostObject,
};

/// A watch that breaks now and then is routine.
const FAILURES_TO_REPORT: u32 = 3;

/// Where a state of an object has come from.
#[derive(Clone, Copy, PartialEq)]
enum Via {
    List,
    Watch,
    ReadAhead,
}

impl Via {
    fn watch_state(self) -> WatchState {
        if self == Self::ReadAhead { WatchState::ReadAhead } else { WatchState::InStep }
    }
}

/// One try at a first list that has several pages.
#[derive(Clone, Default)]
struct FirstList {
    version: String,
    ended: CancellationToken,
}

impl Controller {
    pub async fn follow_objects(&self, report: &impl Fn(Option<String>)) {
        let query = Query::all(self.federated.clone(), self.host.confined_to());
        let (announce, initial_lists) = watch::channel(FirstList::default());
        let (mut is_first, mut under_way) = (true, None);
        let follow = follow(&self.host.api, &query, |event| match event {
            Event::ListStarted => {
                for tracked in
                    self.state.lock().objects.values_mut().filter(|it| it.object.declared.tombstone.is_none())
                {
                    tracked.watch = WatchState::Unlisted(tracked.object.version);
                }
                under_way = None;
            }
            Event::Listed(object) => self.object_seen(object, Via::List),
            Event::ListContinues { version } if is_first && under_way.is_none() => {
                let list = FirstList { version: version.into(), ended: CancellationToken::new() };
                under_way = Some(list.ended.clone().drop_guard());
                announce.send_replace(list);
            }
            Event::ListContinues { .. } => {}
            Event::Changed(object) => self.object_seen(object, Via::Watch),
            Event::Deleted(object) => self.object_deleted(object),
            Event::ListDone => {
                (is_first, under_way) = (false, None);
                self.list_done();
            }
            Event::Watching => self.input_trouble(Input::Objects, None, report),
            Event::Failed { error, failures } => {
                under_way = None;
                let trouble = format!("cannot watch {} on the host: {error}", self.federated.qualified_name());
                log_failure(&trouble, error, failures);
                if failures >= FAILURES_TO_REPORT {
                    self.input_trouble(Input::Objects, Some(trouble), report);
                }
            }
        });
        tokio::join!(follow, self.read_ahead(&query, initial_lists));
    }

    /// Reads each object that changes during a first list. After a failure here, the edit only waits for the list.
    async fn read_ahead(&self, query: &Query, mut initial_lists: watch::Receiver<FirstList>) {
        while initial_lists.changed().await.is_ok() {
            let (list, changed) = (&initial_lists.borrow_and_update().clone(), Queue::default());
            let read = |key, _| async move {
                if let Ok(Some((_, json))) = self.host.find(&self.federated, &key).await
                    && !list.ended.is_cancelled()
                {
                    self.object_seen(&json, Via::ReadAhead);
                }
            };
            let notice = recent_changes(&self.host.api, query, &list.version, |key| changed.push(key, Priority::High));
            let work = futures::future::join(notice, changed.work(self.host.api.limiter(), read));
            list.ended.run_until_cancelled(Box::pin(work)).await;
        }
    }

    fn list_done(&self) {
        let mut state = self.state.lock();
        let unlisted = state
            .objects
            .iter()
            .filter(|(_, it)| matches!(it.watch, WatchState::Unlisted(_)))
            .map(|(key, _)| key.clone());
        for key in unlisted.collect::<Vec<_>>() {
            self.object_gone(&mut state, key);
        }
        // A later list is also the resync.
        if state.inputs.has_listed(Input::Objects) {
            self.replan_all(&state);
        }
        drop(state);
        self.input_listed(Input::Objects);
    }

    fn object_seen(&self, json: &[u8], via: Via) {
        let Ok(meta) = <Meta>::of(json) else {
            return tracing::warn!(kind = self.federated_kind, "skipping an object whose metadata cannot be decoded");
        };
        let (key, version) = (meta.key(), meta.resource_version);
        let mut state = self.state.lock();
        let State { objects, inputs, .. } = &mut *state;
        if let Some(tracked) = objects.get(&key).filter(|it| it.object.declared.tombstone.is_some()) {
            // Another finalizer keeps the deleted object on the host, or the watch is behind.
            if *tracked.object.declared.uid == meta.uid && meta.is_deleting() {
                return;
            }
            objects.remove(&key);
        }
        if let Some(tracked) = objects.get_mut(&key) {
            if let WatchState::Unlisted(known) = tracked.watch {
                tracked.watch = WatchState::InStep;
                if known != version && known.supersedes(version) {
                    // Left at the version that the host has forgotten, the object gets neither a permit nor a status write.
                    return self.report_restore(&key);
                }
            }
            if via == Via::ReadAhead {
                tracked.watch = WatchState::ReadAhead;
            }
            if tracked.is_ahead_of(version) {
                return;
            }
            tracked.watch = via.watch_state();
        }
        // The stored key is reused, so that every member's cache shares its allocation.
        let key = objects.get_key_value(&key).map_or(key, |(kept, _)| kept.clone());
        let Some(tracked) = objects.get_mut(&key).filter(|tracked| *tracked.object.declared.uid == meta.uid) else {
            let object = HostObject::decode(meta, json);
            self.replan(inputs, &key, object.priority());
            objects.insert(key, Box::new(Tracked { watch: via.watch_state(), ..Tracked::new(object) }));
            return;
        };
        // An event may be the echo of our own write. A list is believed even if it is older, since the watch brings the
        // rest.
        let known = tracked.object.version;
        if via != Via::List && (version == known || !version.supersedes(known)) {
            return;
        }
        self.object_changed(inputs, key, tracked, HostObject::decode(meta, json));
    }

    /// Takes on another state of a tracked object, and queues the object for as much as that calls for.
    fn object_changed(&self, inputs: &InputStatus, key: Key, tracked: &mut Tracked, object: HostObject) {
        let (known, version) = (tracked.object.version, object.version);
        let before = std::mem::replace(&mut tracked.object, object);
        tracked.object.declared.deletion = tracked.object.declared.deletion.after(before.declared.deletion);
        if tracked.object.declared.spec == before.declared.spec {
            // The manifests and any rollout share the earlier text, so it would stay in memory beside this one.
            tracked.object.declared.spec = before.declared.spec.clone();
        }
        // A restored host may give the same version to another state of the object, or a later one to an earlier
        // generation.
        let is_reused = version == known && before.declared != tracked.object.declared;
        let has_gone_back =
            version.supersedes(known) && tracked.object.declared.generation < before.declared.generation;
        if version.precondition().is_some() && (is_reused || has_gone_back) {
            // Until the controller has stopped, the plan of the forgotten state must lead to no write at this version.
            tracked.plan_state.invalidate();
            self.report_restore(&key);
        } else if before.declared != tracked.object.declared || before.has_finalizer() != tracked.object.has_finalizer()
        {
            tracked.plan_state.invalidate();
            tracked.removing_since = None;
            self.replan(inputs, &key, Priority::High);
        } else if self.has_outgrown_plan(tracked, &before, &tracked.object.status()) {
            tracked.plan_state.invalidate();
            self.replan(inputs, &key, Priority::Low);
        } else if inputs.allow_plans() {
            self.host_queue.push(key, Priority::Low);
        }
    }

    fn report_restore(&self, key: &Key) {
        let _span = spans::object(&self.federated_kind, key).entered();
        tracing::warn!("an object has gone back, as after a restore of the host");
        self.host.restored.cancel();
    }

    fn object_deleted(&self, json: &[u8]) {
        let Ok(meta) = <Meta>::of(json) else { return };
        let (key, mut state) = (meta.key(), self.state.lock());
        // What was read ahead is a later object of this name, and a tombstone outlasts its object.
        let stays = |it: &Tracked| it.is_ahead_of(meta.resource_version) || it.object.declared.tombstone.is_some();
        if !state.objects.get(&key).is_some_and(|tracked| stays(tracked)) {
            self.object_gone(&mut state, key);
        }
    }

    pub fn object_gone(&self, state: &mut State, key: Key) {
        state.objects.remove(&key);
        state.blocked.remove(&key);
        self.gauges.set(&key, None);
        self.wake_scheduler(state, &key);
        self.replan(&state.inputs, &key, Priority::High);
    }
}
