//! Follows the inputs of a plan, and queues the objects that a change concerns.

mod newest_policies;
mod objects;
pub mod policies;
mod preferences;
mod tombstones;

use std::{
    collections::{BTreeMap, HashSet},
    sync::Arc,
};

use federation_deliver::{Notice, Notify};
use federation_runtime::{
    Key, Priority,
    controller::reflector::{Store, differences},
};
use tokio::sync::broadcast::{self, error::TryRecvError};

use super::{
    Controller,
    member_changes::FleetChange,
    state::{Input, InputStatus, State},
    tracked::Tracked,
};
use crate::shared::{
    fleet::Fleet,
    members,
    namespaces::{FederatedNamespace, Namespaces, key_for},
};

impl Controller {
    pub fn input_listed(&self, input: Input) {
        let mut state = self.state.lock();
        if state.inputs.set_listed(input) {
            self.replan_all(&state);
            if state.inputs.is_complete() {
                let awaited = std::mem::take(&mut state.inputs.awaiting_list);
                for key in awaited {
                    self.plan_queue.push(key, Priority::Low);
                }
            }
            self.inputs_changed.notify_one();
        }
    }

    /// Queues an object for a new plan. Nothing is queued until plans are allowed, because a standby's queue would grow
    /// for ever.
    pub fn replan(&self, inputs: &InputStatus, key: &Key, priority: Priority) {
        if inputs.allow_plans() {
            self.plan_queue.push(key.clone(), priority);
        }
    }

    pub fn replan_all(&self, state: &State) {
        if state.inputs.allow_plans() {
            for (key, tracked) in &state.objects {
                self.plan_queue.push(key.clone(), tracked.object.priority());
            }
            for key in state.tombstones.keys() {
                self.plan_queue.push(key.clone(), Priority::Low);
            }
        }
    }

    pub fn input_trouble(&self, input: Input, trouble: Option<String>, report: &impl Fn(Option<String>)) {
        report(self.state.lock().inputs.set_trouble(input, trouble));
    }

    /// Hands each state of a cached input to `replace`. Without a store, the input does not concern this type.
    async fn follow_input<T>(
        &self,
        input: Input,
        store: Option<Store<T>>,
        report: &impl Fn(Option<String>),
        replace: impl Fn(BTreeMap<Key, Arc<T>>),
    ) {
        let Some(mut store) = store else { return self.input_listed(input) };
        loop {
            let known = store.borrow_and_update().known();
            self.input_trouble(input, known.as_ref().err().cloned().flatten(), report);
            if let Ok(current) = known {
                replace(current);
                self.input_listed(input);
            }
            if store.changed().await.is_err() {
                return;
            }
        }
    }

    pub async fn follow_namespaces(&self, namespaces: Option<Namespaces>, report: &impl Fn(Option<String>)) {
        let replace = |current| self.replace_namespaces(current);
        let Some(Namespaces { mut store, changes: Some(changes), .. }) = namespaces else {
            return self.follow_input(Input::Namespaces, namespaces.map(|it| it.store), report, replace).await;
        };
        let mut changes = changes.subscribe();
        loop {
            let known = store.borrow_and_update().known();
            self.input_trouble(Input::Namespaces, known.as_ref().err().cloned().flatten(), report);
            if let Ok(current) = known {
                replace(current);
                self.input_listed(Input::Namespaces);
                // The whole map is compared again only after changes have been missed.
                while let Some(keys) = changed_keys(&mut changes).await {
                    self.update_namespaces(&store, &keys);
                }
                store.mark_changed();
            }
            if store.changed().await.is_err() {
                return;
            }
        }
    }

    fn replace_namespaces(&self, current: BTreeMap<Key, Arc<FederatedNamespace>>) {
        let state = &mut *self.state.lock();
        let before = std::mem::replace(&mut state.namespaces, current);
        let changed: Vec<_> = differences(&before, &state.namespaces).cloned().collect();
        self.replan_namespaces(state, &changed);
    }

    fn update_namespaces(&self, store: &Store<FederatedNamespace>, keys: &[Key]) {
        let state = &mut *self.state.lock();
        let mut changed = Vec::new();
        for key in keys {
            let now = store.borrow().synced().and_then(|all| all.get(key).cloned());
            let before = match &now {
                Some(now) => state.namespaces.insert(key.clone(), now.clone()),
                None => state.namespaces.remove(key),
            };
            changed.extend((before != now).then(|| key.clone()));
        }
        self.replan_namespaces(state, &changed);
    }

    /// Plans the objects in the namespaces of these FederatedNamespaces again.
    fn replan_namespaces(&self, State { objects, inputs, .. }: &mut State, changed: &[Key]) {
        let changed: HashSet<_> = changed.iter().map(Key::namespace).collect();
        for (key, tracked) in objects.iter_mut().filter(|(key, _)| changed.contains(&key.namespace())) {
            // A review that is under way is about the namespace as it was, and must not take effect.
            tracked.plan_state.invalidate();
            self.replan(inputs, key, Priority::Low);
        }
    }

    /// Plans each object again whose holds have been answered.
    pub async fn follow_approvals(&self) {
        let mut published = self.guard.approvals.clone();
        published.mark_changed();
        while published.changed().await.is_ok() {
            let current = published.borrow_and_update().clone();
            let mut state = self.state.lock();
            let State { objects, approvals, inputs, .. } = &mut *state;
            let before = std::mem::replace(approvals, current);
            let answered: HashSet<&str> = before.differences(approvals).collect();
            for (key, tracked) in objects.iter_mut().filter(|(_, it)| answered.contains(&*it.object.declared.uid)) {
                tracked.plan_state.invalidate();
                tracked.failures = 0;
                self.replan(inputs, key, Priority::High);
            }
        }
    }

    pub async fn follow_fleet(&self, fleet: Fleet, report: &impl Fn(Option<String>)) {
        let notify = self.notifier();
        members::follow(fleet, |known| {
            self.input_trouble(Input::Fleet, known.as_ref().err().cloned().flatten(), report);
            let Ok(members) = known else { return Vec::new() };
            let mut state = self.state.lock();
            let State { handles, objects, member_changes, .. } = &mut *state;
            let change = member_changes.record(handles, &members);
            let opened = members::update_handles(handles, members, &self.sync_spec, &notify);
            for (key, tracked) in objects {
                self.pass_on_fleet_change(key, tracked, &change);
            }
            drop(state);
            self.input_listed(Input::Fleet);
            opened
        })
        .await;
    }

    /// Queues an object for as much as a change to the members calls for.
    fn pass_on_fleet_change(&self, key: &Key, tracked: &mut Tracked, change: &FleetChange) {
        // Members that have left are dropped now, because by the next plan the name may stand for another registration.
        tracked.forget_members(&change.left);
        // An edit whose status waits for its members keeps its priority, so that it does not wait for their lists too.
        let is_waiting = tracked.plan_state.last().is_some_and(|decision| decision.pause.is_some());
        let priority = if is_waiting { tracked.object.priority() } else { Priority::Low };
        match tracked.plan_state.current_mut() {
            Some(decision) if !change.is_redeclared && !decision.has_any_of(&change.connected) => {
                // A member that is out of reach takes no desired state, so only the status changes.
                if decision.has_any_of(&change.disconnected) {
                    decision.priority = priority;
                    self.host_queue.push(key.clone(), priority);
                }
            }
            _ => {
                tracked.plan_state.invalidate_members();
                self.plan_queue.push(key.clone(), priority);
            }
        }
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

/// Waits for a change, and returns all that have come. `None` if some have been missed.
async fn changed_keys(changes: &mut broadcast::Receiver<Key>) -> Option<Vec<Key>> {
    let mut keys = vec![changes.recv().await.ok()?];
    loop {
        match changes.try_recv() {
            Ok(key) => keys.push(key),
            Err(TryRecvError::Empty) => return Some(keys),
            Err(_) => return None,
        }
    }
}
