//! What the sync controllers tell of the objects that policies select.

use std::{collections::BTreeMap, sync::Arc};

use federation_plan::{
    kinds::Health,
    rollout::{DeliveryState, Selected},
};
use federation_runtime::Key;
use tokio::time::Instant;

use super::Releases;

/// An object, as it was last planned.
#[derive(PartialEq)]
pub(crate) struct Posting {
    /// The key and UID of each policy that selects it. The first releases it.
    pub policies: Vec<(Key, Arc<str>)>,
    pub generation: i64,
    pub labels: BTreeMap<String, String>,
    pub object: Selected,
}

/// How an object's copies are.
#[derive(PartialEq)]
pub(crate) struct Findings {
    /// The object, as `Kind/name`.
    pub object: String,
    /// What is wrong with the object as a whole.
    pub failure: Option<String>,
    pub copies: Vec<CopyFinding>,
}

/// The revision that one member was ordered to hold, and what has come of that.
#[derive(PartialEq)]
pub(crate) struct CopyFinding {
    pub member: Arc<str>,
    pub revision: i64,
    pub sight: DeliveryState,
    pub health: Option<Health>,
    /// That health may be from before the last write.
    pub may_lag: bool,
    /// For a workload, whether the copy has any replica.
    pub has_replicas: Option<bool>,
}

#[derive(Clone)]
pub(crate) struct Entry {
    /// The `plural.group` of its federated type.
    pub type_name: Arc<str>,
    pub posting: Arc<Posting>,
    pub findings: Option<Arc<Findings>>,
}

#[derive(Default)]
pub(crate) struct Board {
    entries: BTreeMap<(Key, Arc<str>), Entry>,
    /// By policy: when an object last came, went or was edited.
    pub edited: BTreeMap<Key, Instant>,
}

/// One type's place on the board. Its objects are taken down when it is dropped.
pub(crate) struct Desk {
    pub releases: Releases,
    type_name: Arc<str>,
}

impl Board {
    /// The objects that the policy selects, whether or not an older one has them.
    pub fn selected_by(&self, policy: &Key, uid: &str) -> Vec<Entry> {
        let first = (Key::new(policy.namespace(), ""), Arc::from(""));
        let near = self.entries.range(first..).take_while(|((key, _), _)| key.namespace() == policy.namespace());
        let entries = near.map(|(_, entry)| entry);
        entries.filter(|entry| entry.posting.policies.iter().any(|(_, each)| **each == *uid)).cloned().collect()
    }
}

impl Desk {
    pub fn new(releases: Releases, type_name: &str) -> Self {
        Self { releases, type_name: type_name.into() }
    }

    /// With `None`, no policy selects the object, or it is going.
    pub fn post(&self, key: &Key, posting: Option<Posting>) {
        let mut board = self.releases.board.lock();
        let place = (key.clone(), self.type_name.clone());
        if board.entries.get(&place).map(|entry| &*entry.posting) == posting.as_ref() {
            return;
        }
        let (old, new) = (board.entries.remove(&place), posting.map(Arc::new));
        let is_same = |old: &&Entry| {
            new.as_ref()
                .is_some_and(|new| (&new.object.uid, &new.policies) == (&old.posting.object.uid, &old.posting.policies))
        };
        let same = old.as_ref().filter(is_same);
        let is_edit = same.map(|old| old.posting.generation) != new.as_ref().map(|new| new.generation) || new.is_none();
        for (policy, _) in old.iter().map(|old| &old.posting).chain(&new).flat_map(|posting| &posting.policies) {
            if is_edit {
                board.edited.insert(policy.clone(), Instant::now());
            }
            self.releases.wake(policy);
        }
        let findings = same.and_then(|old| old.findings.clone());
        if let Some(posting) = new {
            board.entries.insert(place, Entry { type_name: self.type_name.clone(), posting, findings });
        }
    }

    pub fn report(&self, key: &Key, findings: Findings) {
        let mut board = self.releases.board.lock();
        if let Some(entry) = board.entries.get_mut(&(key.clone(), self.type_name.clone()))
            && entry.findings.as_deref() != Some(&findings)
        {
            entry.findings = Some(findings.into());
            entry.posting.policies.iter().take(1).for_each(|(policy, _)| self.releases.wake(policy));
        }
    }
}

impl Drop for Desk {
    fn drop(&mut self) {
        self.releases.board.lock().entries.retain(|(_, type_name), _| *type_name != self.type_name);
        self.releases.wake_where(|_| true);
    }
}
