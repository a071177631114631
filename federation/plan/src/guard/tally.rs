//! Counts what each indirect cause would take from each member.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use federation_crds::core::DeletionGuard;

use super::{Cause, Choice, Surroundings, indirect_cause};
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

/// A federated object, as the host has it.
pub struct Counted<'a> {
    pub namespace: Option<&'a str>,
    /// Its kind and name, unless it is the FederatedNamespace.
    pub content: Option<(&'a str, &'a str)>,
    pub stored: Stored<'a>,
    /// `None` if it is being deleted, or its placement is unusable.
    pub choice: Option<&'a Choice>,
}

#[derive(Debug, Default)]
pub struct Tally {
    batches: HashMap<Batch, Size>,
    /// For a member and a namespace, one object that may have a copy there.
    inside: HashMap<(Arc<str>, Box<str>), String>,
}

impl Tally {
    pub fn add(&mut self, object: &Counted<'_>, around: &Surroundings, members: &BTreeMap<Arc<str>, Member>) {
        // We have let it go, and its status is out of date.
        if object.stored.deleting && !object.stored.has_finalizer {
            return;
        }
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
            if let Some(cause) = indirect_cause(object.choice, around, member) {
                let size = self.batches.entry(Batch::new(member, cause, object.namespace)).or_default();
                *if entry.is_some() { &mut size.listed } else { &mut size.possible } += 1;
            }
            if let Some((namespace, (kind, name))) = object.namespace.zip(object.content) {
                self.inside.entry((member.name.clone(), namespace.into())).or_insert_with(|| format!("{kind} {name}"));
            }
        }
    }

    pub fn size(&self, batch: &Batch) -> Size {
        self.batches.get(batch).copied().unwrap_or_default()
    }

    /// An object in the namespace that may still have a copy in the member.
    pub fn inside(&self, member: &Member, namespace: &str) -> Option<String> {
        self.inside.get(&(member.name.clone(), namespace.into())).cloned()
    }
}
