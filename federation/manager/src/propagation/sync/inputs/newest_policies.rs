//! Keeps an edit from overtaking a RolloutPolicy that was created just before it.
//!
//! Policies and objects come over different watches, and either may lag. So before an edit goes to every member at once, a
//! list of its namespace's policies must agree with the cache. Edits that arrive together share that list.

use std::time::Duration;

use federation_crds::federated::FederatedStatus;
use federation_runtime::{
    ApiError, Backoff, Key, Meta, Priority,
    controller::watch::{Query, list},
    hash::HashMap,
};

use crate::{
    host::ignore_missing,
    propagation::sync::{
        Controller,
        state::{Edit, State, Unconfirmed},
        tracked::Tracked,
    },
    shared::{federated::Declared, rollouts::Policy},
};

const RETRY: Backoff = Backoff { first: Duration::from_millis(20), longest: Duration::from_secs(5) };

/// The pause after a list that served several edits. Without it a burst would cost the host a list for every few objects.
const PAUSE_IN_BURST: Duration = Duration::from_millis(50);

impl Controller {
    /// Whether the object's generation still waits for a list of its namespace's policies. The first call asks for one.
    pub fn awaits_policy_list(
        &self,
        unconfirmed: &mut HashMap<Key, Unconfirmed>,
        key: &Key,
        tracked: &mut Tracked,
        status: &FederatedStatus,
    ) -> bool {
        let Declared { ref uid, generation, .. } = tracked.object.declared;
        if status.observed_generation == Some(generation) || tracked.confirmed_generation == generation {
            return false;
        }
        if std::mem::replace(&mut tracked.asked_generation, generation) != generation {
            let namespace = Key::new(None, key.namespace().unwrap_or_default());
            let waiting = unconfirmed.entry(namespace.clone()).or_default();
            waiting.edits.insert(key.clone(), Edit { uid: uid.clone(), generation });
            if !waiting.is_scheduled {
                self.policy_checks.push(namespace, Priority::High);
            }
        }
        true
    }

    pub async fn confirm_policies(&self, namespace: Key) {
        // Only a list that begins after an edit was seen says anything about that edit.
        let Some(Unconfirmed { edits, failures, .. }) = self.state.lock().unconfirmed.remove(&namespace) else {
            return;
        };
        if edits.is_empty() {
            return;
        }
        if edits.len() > 1 {
            self.state.lock().unconfirmed.entry(namespace.clone()).or_default().is_scheduled = true;
            self.policy_checks.push_after(namespace.clone(), PAUSE_IN_BURST, Priority::High);
        }
        let listed = self.list_policies(namespace.name()).await;
        let mut state = self.state.lock();
        let State { objects, policies, unconfirmed, .. } = &mut *state;
        let is_known = |listed: &Meta| {
            policies.get(&listed.key()).is_some_and(|it| *it.uid == listed.uid && it.generation >= listed.generation)
        };
        if let Err(error) = &listed {
            tracing::warn!(%namespace, "edits wait, because the RolloutPolicies cannot be listed: {error}");
        }
        if !listed.is_ok_and(|listed| listed.iter().all(is_known)) {
            let waiting = unconfirmed.entry(namespace.clone()).or_default();
            (waiting.failures, waiting.is_scheduled) = (failures + 1, true);
            for (key, edit) in edits {
                waiting.edits.entry(key).or_insert(edit);
            }
            return self.policy_checks.push_after(namespace, RETRY.after(failures + 1), Priority::Low);
        }
        for (key, edit) in edits {
            if let Some(tracked) = objects.get_mut(&key).filter(|it| it.object.declared.uid == edit.uid) {
                tracked.confirmed_generation = edit.generation;
                if !tracked.plan_state.is_current() {
                    self.plan_queue.push(key, Priority::High);
                }
            }
        }
    }

    async fn list_policies(&self, namespace: &str) -> Result<Vec<Meta>, ApiError> {
        let query = Query { metadata_only: true, ..Query::all(Policy::resource(), Some(namespace)) };
        let mut listed = Vec::new();
        ignore_missing(list(&self.host.api, &query, |json| listed.extend(Meta::of(json))).await)?;
        Ok(listed)
    }
}
