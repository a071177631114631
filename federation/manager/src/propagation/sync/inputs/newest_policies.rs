//! Keeps an edit from overtaking a RolloutPolicy that was created just before it.
//!
//! Policies and objects come over different watches, and either may lag. So before an edit goes to every member at once, a
//! list of its namespace's policies must agree with the cache. Edits that arrive together share that list, and
//! deletions share one across namespaces.

use std::{collections::BTreeSet, time::Duration};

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
/// The pause after a list for deletions. It doubles while they keep coming, so that their reviews come in batches too.
const FIRST_PAUSE_OF_DELETIONS: Duration = Duration::from_millis(100);
const LONGEST_PAUSE_OF_DELETIONS: Duration = Duration::from_secs(1);

/// The name under which the deletions of all namespaces wait. No namespace has it.
const DELETIONS: &str = "";

/// The pause before the next list for `batch`, after one that has served so many edits and followed the pause `last`.
fn pause_after(batch: &Key, edits: usize, last: Duration) -> Option<Duration> {
    match batch.name() {
        DELETIONS if edits > 1 => Some((last * 2).clamp(FIRST_PAUSE_OF_DELETIONS, LONGEST_PAUSE_OF_DELETIONS)),
        DELETIONS => Some(FIRST_PAUSE_OF_DELETIONS),
        _ => (edits > 1).then_some(PAUSE_IN_BURST),
    }
}

impl Controller {
    /// Whether the object's generation still waits for a list of its namespace's policies. The first call asks for one.
    pub fn awaits_policy_list(
        &self,
        unconfirmed: &mut HashMap<Key, Unconfirmed>,
        key: &Key,
        tracked: &mut Tracked,
        status: &FederatedStatus,
    ) -> bool {
        let Declared { ref uid, generation, deleting, .. } = tracked.object.declared;
        if status.observed_generation == Some(generation) || tracked.confirmed_generation == generation {
            return false;
        }
        if std::mem::replace(&mut tracked.asked_generation, generation) != generation {
            let batch = Key::new(None, if deleting { DELETIONS } else { key.namespace().unwrap_or_default() });
            let waiting = unconfirmed.entry(batch.clone()).or_default();
            waiting.edits.insert(key.clone(), Edit { uid: uid.clone(), generation });
            if !waiting.is_scheduled {
                self.policy_checks.push(batch, Priority::High);
            }
        }
        true
    }

    pub async fn confirm_policies(&self, batch: Key) {
        // Only a list that begins after an edit was seen says anything about that edit.
        let Some(Unconfirmed { edits, failures, pause, .. }) = self.state.lock().unconfirmed.remove(&batch) else {
            return;
        };
        let Some(first) = edits.keys().next() else { return };
        let scope = first.namespace().filter(|name| edits.keys().all(|key| key.namespace() == Some(name)));
        let pause = pause_after(&batch, edits.len(), pause);
        if let Some(pause) = pause {
            let mut state = self.state.lock();
            let next = state.unconfirmed.entry(batch.clone()).or_default();
            (next.is_scheduled, next.pause) = (true, pause);
        }
        let listed = self.list_policies(scope).await;
        match (&listed, pause) {
            (Ok(_), Some(pause)) => self.policy_checks.push_after(batch.clone(), pause, Priority::High),
            (Ok(_), None) => {}
            // The retry below sets the time of the next list.
            (Err(error), _) => {
                tracing::warn!(namespace = scope, "edits wait, because the RolloutPolicies cannot be listed: {error}");
            }
        }
        let mut state = self.state.lock();
        let State { objects, policies, unconfirmed, .. } = &mut *state;
        let is_unknown = |listed: &&Meta| {
            policies.get(&listed.key()).is_none_or(|it| *it.uid != listed.uid || it.generation < listed.generation)
        };
        let lagging: BTreeSet<_> =
            listed.iter().flatten().filter(is_unknown).map(|it| it.namespace.as_deref()).collect();
        let (confirmed, left): (Vec<_>, Vec<_>) =
            edits.into_iter().partition(|(key, _)| listed.is_ok() && !lagging.contains(&key.namespace()));
        if !left.is_empty() {
            let waiting = unconfirmed.entry(batch.clone()).or_default();
            (waiting.failures, waiting.is_scheduled) = (failures + 1, true);
            for (key, edit) in left {
                waiting.edits.entry(key).or_insert(edit);
            }
            self.policy_checks.push_after(batch, RETRY.after(failures + 1), Priority::Low);
        }
        for (key, edit) in confirmed {
            if let Some(tracked) = objects.get_mut(&key).filter(|it| it.object.declared.uid == edit.uid) {
                // An edit and the deletion after it wait for different lists, which may end in either order.
                tracked.confirmed_generation = tracked.confirmed_generation.max(edit.generation);
                if !tracked.plan_state.is_current() {
                    self.plan_queue.push(key, Priority::High);
                }
            }
        }
    }

    /// Lists the policies of one namespace, or of all.
    async fn list_policies(&self, namespace: Option<&str>) -> Result<Vec<Meta>, ApiError> {
        let query = Query { metadata_only: true, ..Query::all(Policy::resource(), namespace) };
        let mut listed = Vec::new();
        ignore_missing(list(&self.host.api, &query, |json| listed.extend(Meta::of(json))).await)?;
        Ok(listed)
    }
}
