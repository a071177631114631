//! Counts what each indirect cause would take from each member.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use federation_crds::core::DeletionGuard;

use super::{Cause, Causes, Choice, Surroundings, indirect_cause};
use crate::{
    Member,
    ledger::{Stored, entry, may_hold},
};

/// The copies that one cause takes from one member.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Batch {
    member: Arc<str>,
    cause: Cause,
    namespace: Option<Box<str>>,
}

impl Batch {
    pub fn new(member: &Member, cause: Cause, namespace: Option<&str>) -> Self {
        let is_confined = matches!(cause, Cause::NamespacePlacement | Cause::NamespaceDeletion);
        Self { member: member.name.clone(), cause, namespace: namespace.filter(|_| is_confined).map(Into::into) }
    }

    /// The only namespace in which its objects can be.
    pub fn namespace(&self) -> Option<&str> {
        self.namespace.as_deref()
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Size {
    pub listed: usize,
    /// Copies of objects whose status is behind.
    pub possible: usize,
}

impl Size {
    pub fn exceeds(self, settings: &DeletionGuard) -> bool {
        u32::try_from(self.listed).map_or(true, |listed| listed > settings.bulk_limit())
    }

    pub(super) fn may_exceed(self, settings: &DeletionGuard) -> bool {
        Self { listed: self.listed + self.possible, possible: 0 }.exceeds(settings)
    }
}

/// The copies that a Namespace would take along.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Inside {
    pub protected: bool,
    /// Some are held as part of a batch.
    pub held: bool,
}

/// A federated object, as the host has it.
pub struct Counted<'a> {
    pub namespace: Option<&'a str>,
    pub is_namespace: bool,
    pub protected: bool,
    pub stored: Stored<'a>,
    /// `None` if it is being deleted, or its placement is unusable.
    pub choice: Option<&'a Choice>,
}

#[derive(Debug, Default)]
pub struct Tally {
    batches: HashMap<Batch, Size>,
    inside: HashMap<(Arc<str>, Box<str>), Inside>,
}

impl Tally {
    pub fn add(&mut self, object: &Counted<'_>, around: &Surroundings, members: &BTreeMap<Arc<str>, Member>) {
        let status = object.stored.status;
        let candidates: Vec<&Member> = match object.stored.is_behind() {
            true => members.values().collect(),
            false => status.clusters.iter().filter_map(|entry| members.get(&*entry.name)).collect(),
        };
        for member in candidates {
            let entry = entry(status, &member.name).filter(|entry| may_hold(entry));
            if entry.is_none() && !object.stored.is_behind() {
                continue;
            }
            let cause = indirect_cause(object.choice, around, member);
            if let Some(cause) = cause {
                let size = self.batches.entry(Batch::new(member, cause, object.namespace)).or_default();
                *if entry.is_some() { &mut size.listed } else { &mut size.possible } += 1;
            }
            let held_for = entry.and_then(|entry| entry.hold.as_ref()).map(Causes::of).unwrap_or_default();
            let held = cause.is_some() && !held_for.among(Causes::BULK).is_empty();
            if let Some(namespace) = object.namespace.filter(|_| !object.is_namespace && (held || object.protected)) {
                let inside = self.inside.entry((member.name.clone(), namespace.into())).or_default();
                (inside.held, inside.protected) = (inside.held || held, inside.protected || object.protected);
            }
        }
    }

    pub fn size(&self, batch: &Batch) -> Size {
        self.batches.get(batch).copied().unwrap_or_default()
    }

    pub fn inside(&self, member: &Member, namespace: &str) -> Inside {
        self.inside.get(&(member.name.clone(), namespace.into())).copied().unwrap_or_default()
    }
}
