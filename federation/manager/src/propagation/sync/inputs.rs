//! What is known of the inputs of a plan. Follows two of them: the members and the FederatedNamespaces.

use std::{collections::HashSet, sync::Arc};

use federation_deliver::{Notice, Notify};
use federation_runtime::{Key, Priority, controller::reflector::differences, hash};

use super::{Controller, State};
use crate::shared::{
    fleet::Fleet,
    members::{self, MemberHandle},
    namespaces::{Namespaces, key_for},
};

#[derive(Clone, Copy)]
pub(super) enum Input {
    Objects,
    Fleet,
    Namespaces,
    Preferences,
    Policies,
    Tombstones,
}

/// For each input, whether it has been listed once, and why it cannot be followed now.
#[derive(Default)]
pub(super) struct InputStatus {
    listed: [bool; 6],
    troubles: [Option<String>; 6],
    /// Names of copies whose objects the first list has yet to show or to rule out.
    pub awaiting_list: hash::HashSet<Key>,
}

impl InputStatus {
    pub fn has_listed(&self, input: Input) -> bool {
        self.listed[input as usize]
    }

    pub fn is_complete(&self) -> bool {
        self.listed == [true; 6]
    }

    /// Before that, a plan would mistake "not yet listed" for "not there". It needs no object but its own.
    pub fn allow_plans(&self) -> bool {
        self.listed.iter().enumerate().all(|(input, listed)| *listed || input == Input::Objects as usize)
    }
}

impl Controller {
    pub(super) fn input_listed(&self, input: Input) {
        let mut state = self.state.lock();
        if !std::mem::replace(&mut state.inputs.listed[input as usize], true) {
            self.replan_all(&state);
            if state.inputs.is_complete() {
                let awaited = std::mem::take(&mut state.inputs.awaiting_list);
                awaited.into_iter().for_each(|key| self.plan_queue.push(key, Priority::Low));
            }
            self.inputs_changed.notify_one();
        }
    }

    /// Nothing is queued until it can be planned, because on a standby the queue would grow for ever.
    pub(super) fn replan(&self, inputs: &InputStatus, key: &Key, priority: Priority) {
        if inputs.allow_plans() {
            self.plan_queue.push(key.clone(), priority);
        }
    }

    pub(super) fn replan_all(&self, state: &State) {
        if state.inputs.allow_plans() {
            state
                .objects
                .iter()
                .for_each(|(key, tracked)| self.plan_queue.push(key.clone(), tracked.object.priority()));
            state.tombstones.keys().for_each(|key| self.plan_queue.push(key.clone(), Priority::Low));
        }
    }

    pub(super) fn input_trouble(&self, input: Input, trouble: Option<String>, report: &impl Fn(Option<String>)) {
        let troubles = &mut self.state.lock().inputs.troubles;
        troubles[input as usize] = trouble;
        report(troubles.iter().flatten().next().cloned());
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
                let State { objects, namespaces, inputs, .. } = &mut *state;
                let before = std::mem::replace(namespaces, current);
                let changed: HashSet<_> = differences(&before, namespaces).map(Key::namespace).collect();
                for (key, tracked) in objects.iter_mut().filter(|(key, _)| changed.contains(&key.namespace())) {
                    // A verdict that is under way is about the namespace as it was, and must not take effect.
                    tracked.decided = false;
                    self.replan(inputs, key, Priority::Low);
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
        members::follow(fleet, |known| {
            self.input_trouble(Input::Fleet, known.as_ref().err().cloned().flatten(), report);
            let Ok(members) = known else { return Vec::new() };
            let mut state = self.state.lock();
            let State { handles, objects, .. } = &mut *state;
            // Now and not at the next dispatch, by when the name may stand for another registration.
            let stays = |name: &str, handle: &MemberHandle| {
                members.get(&Key::new(None, name)).is_some_and(|now| now.uid == handle.registered.uid)
            };
            let left =
                handles.iter().filter(|(name, handle)| !stays(name, handle)).map(|(name, _)| name.clone()).collect();
            let opened = members::update_handles(handles, members, &self.sync_spec, &notify);
            for (key, tracked) in objects {
                tracked.forget_members(&left);
                tracked.decided = false;
                // An edit that waits for its members must not wait for their lists too.
                let is_waiting = tracked.decision.as_ref().is_some_and(|decision| decision.pause.is_some());
                self.plan_queue.push(key.clone(), if is_waiting { tracked.object.priority() } else { Priority::Low });
            }
            drop(state);
            self.input_listed(Input::Fleet);
            opened
        })
        .await;
    }

    fn notifier(&self) -> Notify {
        let (plan_queue, host_queue, is_namespace) =
            (self.plan_queue.clone(), self.host_queue.clone(), self.target.is_namespace());
        let key_of = move |copy: &Key| if is_namespace { key_for(copy.name()) } else { copy.clone() };
        Arc::new(move |notice| match notice {
            Notice::Progress(copy) => host_queue.push(key_of(copy), Priority::Low),
            Notice::Unplanned(copy) => plan_queue.push(key_of(copy), Priority::Low),
            Notice::Minor(_) | Notice::Listed => {}
        })
    }
}
