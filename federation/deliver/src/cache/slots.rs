//! What the cache keeps for each copy. There is one slot for each object in each member, so its size limits the
//! fleet's.

use std::{hash::BuildHasher, sync::Arc};

use federation_plan::{
    Problem,
    copy::{CopyRecord, Desired, Label, Observed, Replace, Seen, Step, next_step, with_obstacle},
};
use federation_runtime::{Key, Priority, Version, hash::Salt};
use hashbrown::HashTable;

use super::decision::needs_request;
use crate::interface::TypeSyncSpec;

/// A hash table of slots by key. It stores pointers, because up to half of a hash table's buckets are empty.
#[derive(Default)]
pub(super) struct Slots {
    table: HashTable<Box<Slot>>,
    salt: Salt,
}

pub(super) struct Slot {
    pub key: Key,
    pub desired: Option<Arc<Desired>>,
    pub seen: Seen,
    /// The health and status in the last observation. For a kind that runs once, they outlast the copy.
    pub observed: Option<Arc<Observed>>,
    /// The latest version seen, also of a deletion. Watch events and answers arrive in any order.
    pub version: Version,
    pub priority: Priority,
    /// The copy has been in its desired state once, so a further write undoes somebody's change.
    pub delivered: bool,
    /// The list in progress has shown the object.
    pub listed: bool,
    /// The object has our marks only because an operator copied them from its owner, so it counts as a copy only while
    /// it has a desired state.
    pub has_inherited_marks: bool,
}

impl Slots {
    pub fn get(&self, key: &Key) -> Option<&Slot> {
        self.table.find(self.salt.hash_one(key), |slot| slot.key == *key).map(Box::as_ref)
    }

    pub fn get_mut(&mut self, key: &Key) -> Option<&mut Slot> {
        self.table.find_mut(self.salt.hash_one(key), |slot| slot.key == *key).map(Box::as_mut)
    }

    /// The slot for this key. A new one starts as `seen`.
    pub fn get_or_add(&mut self, key: &Key, seen: Seen) -> &mut Slot {
        let hash = |key: &Key| self.salt.hash_one(key);
        let entry = self.table.entry(hash(key), |slot| slot.key == *key, |slot| hash(&slot.key));
        entry.or_insert_with(|| Slot::new(key.clone(), seen).into()).into_mut()
    }

    pub fn remove(&mut self, key: &Key) {
        if let Ok(entry) = self.table.find_entry(self.salt.hash_one(key), |slot| slot.key == *key) {
            entry.remove();
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = &Slot> {
        self.table.iter().map(Box::as_ref)
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut Slot> {
        self.table.iter_mut().map(Box::as_mut)
    }
}

impl Slot {
    fn new(key: Key, seen: Seen) -> Self {
        let (version, priority) = (Version::default(), Priority::Low);
        Self {
            key,
            desired: None,
            seen,
            observed: None,
            version,
            priority,
            delivered: false,
            listed: false,
            has_inherited_marks: false,
        }
    }

    /// Notes in the desired state what has become of the copy since the controller set it.
    pub fn revise_desired(&mut self) {
        let Some(desired) = &mut self.desired else { return };
        if let Some(observed) = &self.observed {
            desired.note_run(observed);
        }
        // A permit to replace is for the copy whose update was refused, and not for a later object of that name.
        if !matches!(self.seen, Seen::Present(_)) {
            desired.set_replace(Replace::No);
        }
    }

    /// Checks the copy for drift. Returns the priority of its next request, if it needs one.
    pub fn check(&mut self, spec: &TypeSyncSpec) -> Option<Priority> {
        let desired = self.desired.as_deref()?;
        if let (Desired::Present { manifest, options, .. }, Seen::Present(copy)) = (desired, &mut self.seen)
            && copy.digest == Some(manifest.digest())
        {
            copy.check(&spec.target, manifest, *options, None);
        }
        let step = next_step(desired, &self.seen, spec.policy);
        self.delivered |= step == Step::InSync;
        needs_request(&step).then_some(if self.delivered { Priority::High } else { self.priority })
    }

    /// Adds to `problem` what a terminating Namespace's own status says of the cause.
    pub fn explain(&self, spec: &TypeSyncSpec, problem: Problem) -> Problem {
        let message = self.observed.as_ref().and_then(|observed| observed.message.as_deref());
        match message.filter(|_| spec.target.is_namespace()) {
            Some(obstacle) => with_obstacle(problem, obstacle),
            None => problem,
        }
    }

    pub fn copy(&self) -> Option<&CopyRecord> {
        match &self.seen {
            Seen::Present(copy) => Some(copy),
            _ => None,
        }
    }

    /// Whether the object lacks our label, so that no watch event will tell of a change.
    pub fn is_unwatched(&self) -> bool {
        self.copy().is_some_and(|copy| copy.label != Label::Managed)
    }
}
