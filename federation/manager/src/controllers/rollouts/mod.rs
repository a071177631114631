//! Takes each RolloutPolicy's rollout step by step, and keeps its revisions.
//!
//! The sync controllers enter the selected objects in the rollout index, and deliver by the assignments that come back.
//! Assignments are only ever made from a stored status, so no member has a revision that the next leader would not know
//! of.

mod agents;
mod edits;
mod members;
mod reconcile;
mod revisions;
mod selector_edits;
mod state;
mod tombstones;

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use federation_link::server::Peers;
use federation_runtime::{
    Backoff, Events, Key, Limiter, Priority, Resource, controller::reflector::differences, hash::HashMap,
};
use futures::FutureExt;
use k8s_openapi::api::core::v1::Secret;
use parking_lot::Mutex;
use tracing::Instrument;

use self::state::PolicyState;
use crate::{
    framework::{
        controller::{Context, Descriptor, Requirement, related},
        metrics::{Outcome, Reconciles},
        rights::{Right, RightScope},
        spans,
    },
    host::Host,
    shared::{
        fleet::Fleet,
        members::FleetSnapshot,
        rollouts::{POLICY_QUEUE, Policy, Rollouts, StoredTombstone},
    },
};

const RECONCILES_AT_ONCE: usize = 16;
const RETRY: Backoff = Backoff { first: Duration::from_millis(50), longest: Duration::from_secs(10) };

struct Controller {
    host: Arc<Host>,
    rollouts: Rollouts,
    fleet: Fleet,
    peers: Arc<Peers>,
    events: Events,
    reconciles: Reconciles,
    policy_states: Mutex<HashMap<Key, PolicyState>>,
}

pub(crate) const CONTROLLER: Descriptor = Descriptor {
    requires: &[Requirement::Controller("types")],
    apis: || vec![Policy::resource()],
    rights: Some(|| {
        let on_policies = |verbs| Right::new(RightScope::Federated, Policy::resource(), verbs);
        vec![
            on_policies(&["get"]),
            on_policies(&["patch"]).status(),
            Right::on_federated_types(&["list"]),
            Right::new(RightScope::System, Resource::of::<Secret>(), &["get", "list", "create", "delete"]),
            Right::new(RightScope::System, StoredTombstone::resource(), &["patch"]),
            Right::events(RightScope::Federated),
        ]
    }),
    related: |_| vec![related(&Policy::resource(), "", "")],
    ..Descriptor::new("rollouts", |context| Box::pin(run(context).map(Ok)))
};

async fn run(Context { host, shared, .. }: Context) {
    host.leading().await;
    let limiter = Limiter::fixed(RECONCILES_AT_ONCE);
    let (events, write_events) = Events::new(&host.api, format!("{POLICY_QUEUE}-controller"));
    let controller = Controller {
        host,
        rollouts: shared.rollouts.clone(),
        fleet: shared.fleet.subscribe(),
        peers: shared.peers.clone(),
        events,
        reconciles: Reconciles::new(POLICY_QUEUE, &limiter),
        policy_states: Mutex::default(),
    };
    let reconciles = controller.rollouts.queue.work(&limiter, |key, _| {
        let span = spans::object("RolloutPolicy", &key);
        controller.handle(key).instrument(span)
    });
    tokio::join!(
        reconciles,
        controller.follow_fleet(),
        controller.follow_tombstones(),
        controller.wake_owners_of_revisions(),
        write_events
    );
}

impl Controller {
    /// Wakes the policies that a change to the members concerns. A member's connectivity concerns only those that have
    /// an object on it, or that upgrade agents.
    async fn follow_fleet(&self) {
        let (mut fleet, mut known) = (self.fleet.clone(), None);
        fleet.mark_changed();
        while fleet.changed().await.is_ok() {
            let current = fleet.borrow_and_update().known().ok();
            match known.as_ref().zip(current.as_ref()).and_then(|(before, now)| only_reconnected(before, now)) {
                Some(members) => {
                    let policies = self.rollouts.index.lock().policies_on(&members);
                    policies.iter().for_each(|policy| self.rollouts.wake(policy));
                    self.rollouts.wake_where(|policy| policy.is_for_agents);
                }
                None => self.rollouts.wake_where(|_| true),
            }
            known = current;
        }
    }

    async fn handle(&self, key: Key) {
        let mut reconcile = self.reconciles.begin();
        let mut policy_state = self.policy_states.lock().remove(&key).unwrap_or_default();
        let pause = match self.reconcile(&key, &mut policy_state).await {
            Ok(pause) => {
                policy_state.failures = 0;
                pause
            }
            Err(error) => {
                reconcile.note(Outcome::of(&error));
                if !error.is_conflict() && !error.is_missing() {
                    tracing::warn!("cannot reconcile the RolloutPolicy: {}", error.without_values());
                }
                policy_state.failures += 1;
                Some(RETRY.after(policy_state.failures).max(error.retry_after()))
            }
        };
        if let Some(pause) = pause {
            self.rollouts.queue.push_after(key.clone(), pause, Priority::High);
        }
        if policy_state.failures > 0 || !policy_state.uid.is_empty() {
            self.policy_states.lock().insert(key, policy_state);
        }
    }
}

/// The members whose connectivity has changed, unless anything else has too.
fn only_reconnected<'a>(before: &'a FleetSnapshot, now: &'a FleetSnapshot) -> Option<BTreeSet<&'a str>> {
    let name = |key: &'a Key| before.get(key)?.is_declared_like(now.get(key)?).then(|| key.name());
    differences(before, now).map(name).collect()
}
