//! The rollout index: the objects that policies select, and how their copies are. The sync controllers fill it.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use federation_plan::{
    kinds::Health,
    rollout::{DeliveryState, Selected},
};
use federation_runtime::{Key, Priority};
use tokio::time::Instant;

use super::Rollouts;

/// How long a policy waits before it takes note of an edit that an older policy releases. A burst of edits then costs it
/// one write, and the older policy goes first.
const OVERLAP_DELAY: Duration = Duration::from_secs(1);

/// An object, as it was last planned.
#[derive(PartialEq)]
pub(crate) struct PlannedObject {
    /// The policies that select the object, the oldest first. The oldest releases it.
    pub policies: Vec<PolicyRef>,
    pub generation: i64,
    pub labels: BTreeMap<String, String>,
    pub object: Selected,
}

#[derive(PartialEq)]
pub(crate) struct PolicyRef {
    pub key: Key,
    pub uid: Arc<str>,
}

/// How an object's copies are.
#[derive(PartialEq)]
pub(crate) struct DeliveryReport {
    /// The object, as `Kind/name`.
    pub object: String,
    /// What is wrong with the object as a whole.
    pub failure: Option<String>,
    pub copies: Vec<CopyReport>,
}

/// The revision that one member was given, and what has come of that.
#[derive(PartialEq)]
pub(crate) struct CopyReport {
    pub member: Arc<str>,
    pub revision: i64,
    pub state: DeliveryState,
    pub health: Option<Health>,
    /// The health may be from before the last write.
    pub may_lag: bool,
    /// For a workload, whether the copy has any replica.
    pub has_replicas: Option<bool>,
}

#[derive(Clone)]
pub(crate) struct IndexEntry {
    /// The `plural.group` of its federated type.
    pub type_name: Arc<str>,
    pub planned: Arc<PlannedObject>,
    pub report: Option<Arc<DeliveryReport>>,
}

#[derive(Default)]
pub(crate) struct RolloutIndex {
    entries: BTreeMap<(Key, Arc<str>), IndexEntry>,
    /// By policy: when an object last came, went or was edited.
    pub edited: BTreeMap<Key, Instant>,
}

/// One sync controller's handle to the index. Dropping it takes the objects of its type out.
pub(crate) struct RolloutReporter {
    pub rollouts: Rollouts,
    type_name: Arc<str>,
}

impl RolloutIndex {
    /// The objects that the policy selects, whether or not an older one has them.
    pub fn selected_by(&self, policy: &Key, uid: &str) -> Vec<IndexEntry> {
        let first = (Key::new(policy.namespace(), ""), Arc::from(""));
        let near = self.entries.range(first..).take_while(|((key, _), _)| key.namespace() == policy.namespace());
        let entries = near.map(|(_, entry)| entry);
        entries.filter(|entry| entry.planned.policies.iter().any(|each| *each.uid == *uid)).cloned().collect()
    }

    /// The policies that release an object with a copy on any of these members.
    pub fn policies_on(&self, members: &BTreeSet<&str>) -> BTreeSet<Key> {
        let is_on = |report: &Arc<DeliveryReport>| report.copies.iter().any(|copy| members.contains(&*copy.member));
        let placed = self.entries.values().filter(|entry| entry.report.as_ref().is_some_and(is_on));
        placed.filter_map(|entry| Some(entry.planned.policies.first()?.key.clone())).collect()
    }
}

impl RolloutReporter {
    pub fn new(rollouts: Rollouts, type_name: &str) -> Self {
        Self { rollouts, type_name: type_name.into() }
    }

    /// Enters an object. `None` takes it out, because no policy selects it or it has gone.
    pub fn set_object(&self, key: &Key, planned: Option<PlannedObject>) {
        let mut index = self.rollouts.index.lock();
        let slot = (key.clone(), self.type_name.clone());
        if index.entries.get(&slot).map(|entry| &*entry.planned) == planned.as_ref() {
            return;
        }
        let (old, new) = (index.entries.remove(&slot), planned.map(Arc::new));
        let is_same = |old: &&IndexEntry| {
            new.as_ref()
                .is_some_and(|new| (&new.object.uid, &new.policies) == (&old.planned.object.uid, &old.planned.policies))
        };
        let same = old.as_ref().filter(is_same);
        let is_edit = same.map(|old| old.planned.generation) != new.as_ref().map(|new| new.generation) || new.is_none();
        // While the object stays with the same policies, all but the oldest only record its generation.
        let (concerned, overlapping) = match (same, &new) {
            (Some(old), Some(new)) if old.planned.labels == new.labels && !new.policies.is_empty() => {
                (Vec::from_iter(&new.policies[..1]), &new.policies[1..])
            }
            _ => (old.iter().map(|old| &old.planned).chain(&new).flat_map(|it| &it.policies).collect(), &[][..]),
        };
        for PolicyRef { key: policy, .. } in concerned {
            if is_edit {
                index.edited.insert(policy.clone(), Instant::now());
            }
            self.rollouts.wake(policy);
        }
        for PolicyRef { key: policy, .. } in overlapping.iter().filter(|_| is_edit) {
            self.rollouts.queue.push_after(policy.clone(), OVERLAP_DELAY, Priority::Low);
        }
        let report = same.and_then(|old| old.report.clone());
        if let Some(planned) = new {
            index.entries.insert(slot, IndexEntry { type_name: self.type_name.clone(), planned, report });
        }
    }

    pub fn report(&self, key: &Key, report: DeliveryReport) {
        let mut index = self.rollouts.index.lock();
        if let Some(entry) = index.entries.get_mut(&(key.clone(), self.type_name.clone()))
            && entry.report.as_deref() != Some(&report)
        {
            entry.report = Some(report.into());
            if let Some(policy) = entry.planned.policies.first() {
                self.rollouts.wake(&policy.key);
            }
        }
    }
}

impl Drop for RolloutReporter {
    fn drop(&mut self) {
        self.rollouts.index.lock().entries.retain(|(_, type_name), _| *type_name != self.type_name);
        self.rollouts.wake_where(|_| true);
    }
}
