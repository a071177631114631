//! Follows what a plan depends on: the objects, the members and the FederatedNamespaces.

use std::{collections::HashSet, sync::Arc};

use federation_deliver::{Notice, Notify};
use federation_runtime::{
    Key, Meta, Priority,
    store::differences,
    watch::{Event, Query, follow},
};

use super::{
    Controller, State,
    object::{HostObject, Tracked},
};
use crate::{
    clusters::Fleet,
    namespaces::{Namespaces, key_for},
    seats::{self, Seat},
};

/// A watch that breaks now and then is routine.
const FAILURES_TO_REPORT: u32 = 3;

#[derive(Clone, Copy)]
pub(super) enum Input {
    Objects,
    Fleet,
    Namespaces,
    Preferences,
    Policies,
}

/// For each input, whether it has been listed once, and why it cannot be followed now.
#[derive(Default)]
pub(super) struct Knowledge {
    listed: [bool; 5],
    troubles: [Option<String>; 5],
}

impl Knowledge {
    pub fn is_complete(&self) -> bool {
        self.listed == [true; 5]
    }
}

/// An object whose status is behind goes ahead of those that only need checking.
fn urgency(object: &HostObject) -> Priority {
    let is_news = object.status().observed_generation != Some(object.declared.generation);
    if is_news { Priority::Fresh } else { Priority::CatchUp }
}

impl Controller {
    pub(super) fn input_listed(&self, input: Input) {
        let mut state = self.state.lock();
        if !std::mem::replace(&mut state.inputs.listed[input as usize], true) {
            self.replan_all(&state);
            self.inputs_changed.notify_one();
        }
    }

    /// Nothing is queued until every input is known, because on a standby the queue would grow for ever.
    pub(super) fn replan(&self, inputs: &Knowledge, key: &Key, priority: Priority) {
        if inputs.is_complete() {
            self.dispatch.push(key.clone(), priority);
        }
    }

    fn replan_all(&self, state: &State) {
        if state.inputs.is_complete() {
            state.objects.iter().for_each(|(key, tracked)| self.dispatch.push(key.clone(), urgency(&tracked.object)));
        }
    }

    pub(super) fn input_trouble(&self, input: Input, trouble: Option<String>, report: &impl Fn(Option<String>)) {
        let troubles = &mut self.state.lock().inputs.troubles;
        troubles[input as usize] = trouble;
        report(troubles.iter().flatten().next().cloned());
    }

    pub(super) async fn follow_objects(&self, report: &impl Fn(Option<String>)) {
        let query = Query::all(self.federated.clone(), self.host.confined_to());
        follow(&self.host.api, &query, |event| match event {
            Event::ListStarted => {
                self.state.lock().objects.values_mut().for_each(|it| it.unlisted = Some(it.object.version));
            }
            Event::Listed(object) => self.object_seen(object, true),
            Event::Changed(object) => self.object_seen(object, false),
            Event::Deleted(object) => {
                if let Ok(meta) = <Meta>::of(object) {
                    self.object_gone(&mut self.state.lock(), meta.key());
                }
            }
            Event::ListDone => {
                let mut state = self.state.lock();
                let unlisted = state.objects.iter().filter(|(_, it)| it.unlisted.is_some()).map(|(key, _)| key.clone());
                unlisted.collect::<Vec<_>>().into_iter().for_each(|key| self.object_gone(&mut state, key));
                // A later list is also the resync.
                self.replan_all(&state);
                drop(state);
                self.input_listed(Input::Objects);
            }
            Event::Watching => self.input_trouble(Input::Objects, None, report),
            Event::Failed { error, failures } => {
                let trouble = format!("cannot watch {} on the host: {error}", self.federated.qualified_name());
                tracing::warn!("{trouble}");
                if failures >= FAILURES_TO_REPORT {
                    self.input_trouble(Input::Objects, Some(trouble), report);
                }
            }
        })
        .await;
    }

    fn object_seen(&self, json: &[u8], listed: bool) {
        let Ok(meta) = <Meta>::of(json) else {
            return tracing::warn!(kind = self.federated_kind, "skipping an object whose metadata cannot be decoded");
        };
        let key = meta.key();
        let mut state = self.state.lock();
        let before_list = state.objects.get_mut(&key).and_then(|tracked| tracked.unlisted.take());
        if before_list.is_some_and(|known| known != meta.resource_version && known.supersedes(meta.resource_version)) {
            // Left at the version that the host has forgotten, the object passes neither the gate nor a status write.
            tracing::warn!(kind = self.federated_kind, %key, "an object has gone back, as after a restore of the host");
            return self.host.restored.cancel();
        }
        let Some(tracked) = state.objects.get_mut(&key).filter(|tracked| *tracked.object.declared.uid == meta.uid)
        else {
            let object = HostObject::decode(meta, json);
            self.replan(&state.inputs, &key, urgency(&object));
            state.objects.insert(key, Tracked::new(object));
            return;
        };
        // An event may be the echo of our own write. A list is believed even when older, and the watch brings the rest.
        let known = tracked.object.version;
        if meta.resource_version == known || !(listed || meta.resource_version.supersedes(known)) {
            return;
        }
        let before = std::mem::replace(&mut tracked.object, HostObject::decode(meta, json));
        if before.declared != tracked.object.declared || before.has_finalizer() != tracked.object.has_finalizer() {
            tracked.decided = false;
            self.replan(&state.inputs, &key, Priority::Fresh);
        } else if state.inputs.is_complete() {
            self.settle.push(key, Priority::CatchUp);
        }
    }

    fn object_gone(&self, state: &mut State, key: Key) {
        state.objects.remove(&key);
        state.blocked.remove(&key);
        self.gauges.set(&key, None);
        self.wake_scheduler(state, &key);
        self.replan(&state.inputs, &key, Priority::Fresh);
    }

    pub(super) async fn follow_namespaces(&self, namespaces: Option<Namespaces>, report: &impl Fn(Option<String>)) {
        let Some(Namespaces { mut store, .. }) = namespaces else {
            return self.input_listed(Input::Namespaces);
        };
        loop {
            let known = store.borrow_and_update().known();
            self.input_trouble(Input::Namespaces, known.as_ref().err().cloned().flatten(), report);
            if let Ok(current) = known {
                let mut state = self.state.lock();
                let before = std::mem::replace(&mut state.namespaces, current);
                let changed: HashSet<_> = differences(&before, &state.namespaces).map(Key::namespace).collect();
                for key in state.objects.keys().filter(|key| changed.contains(&key.namespace())) {
                    self.replan(&state.inputs, key, Priority::CatchUp);
                }
                drop(state);
                self.input_listed(Input::Namespaces);
            }
            if store.changed().await.is_err() {
                return;
            }
        }
    }

    pub(super) async fn follow_fleet(&self, fleet: Fleet, report: &impl Fn(Option<String>)) {
        let notify = self.notifier();
        seats::follow(fleet, |known| {
            self.input_trouble(Input::Fleet, known.as_ref().err().cloned().flatten(), report);
            let Ok(members) = known else { return Vec::new() };
            let mut state = self.state.lock();
            let State { seats, objects, .. } = &mut *state;
            // Now and not at the next dispatch, by when the name may stand for another registration.
            let stays = |name: &str, seat: &Seat| {
                members.get(&Key::new(None, name)).is_some_and(|now| now.uid == seat.registered.uid)
            };
            let left: Vec<_> =
                seats.iter().filter(|(name, seat)| !stays(name, seat)).map(|(name, _)| name.clone()).collect();
            let opened = seats::reseat(seats, members, &self.channel, &notify);
            for (key, tracked) in objects {
                left.iter().for_each(|name| tracked.forget_member(name));
                tracked.decided = false;
                self.dispatch.push(key.clone(), Priority::CatchUp);
            }
            drop(state);
            self.input_listed(Input::Fleet);
            opened
        })
        .await;
    }

    fn notifier(&self) -> Notify {
        let (dispatch, settle, is_namespace) = (self.dispatch.clone(), self.settle.clone(), self.target.is_namespace());
        let key_of = move |copy: &Key| if is_namespace { key_for(copy.name()) } else { copy.clone() };
        Arc::new(move |notice| match notice {
            Notice::Progress(copy) => settle.push(key_of(copy), Priority::CatchUp),
            Notice::Unordered(copy) => dispatch.push(key_of(copy), Priority::CatchUp),
            Notice::Minor(_) | Notice::Listed => {}
        })
    }
}
