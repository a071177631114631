//! One view across types: how the copies of a group of objects stand in each member.
//!
//! Each sync controller knows only its own type. A rollout and the deletion guard both decide about many types at once,
//! and fill an [`Index`] to do so: the first from the controllers' reports, the second from fresh lists of the host.

use std::{collections::BTreeMap, sync::Arc};

use crate::{common::Cause, rollout::DeliveryState};

/// A set of federated objects, of any types, that a decision is about as a whole.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Group {
    All,
    /// The objects in a namespace, apart from its FederatedNamespace.
    Namespace(Arc<str>),
    /// The objects that the RolloutPolicy with this UID selects.
    Rollout(Arc<str>),
    /// The objects whose copies one indirect cause removes. A cause that concerns one namespace names it.
    Removal {
        cause: Cause,
        namespace: Option<Arc<str>>,
    },
}

/// What is known of one object's copy in one member.
#[derive(Clone, Copy, Debug)]
pub struct IndexedCopy<'a> {
    /// The kind and name of the federated object.
    pub kind: &'a str,
    pub name: &'a str,
    /// The revision that the member was given, or 0 where no rollout decides.
    pub revision: i64,
    /// [`DeliveryState::Unknown`] where the copy may or may not have been delivered.
    pub state: &'a DeliveryState,
}

/// The copies of one group in one member.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct GroupCopies {
    /// How many copies the member is known to have been given.
    pub known: usize,
    /// How many more it may have.
    pub unknown: usize,
    /// The first object, for messages.
    pub example: String,
    /// For each revision, the state of its worst copy.
    worst: BTreeMap<i64, DeliveryState>,
}

impl GroupCopies {
    /// The state of the worst copy. A copy of any other revision counts as `Unknown`.
    pub fn state_at(&self, revision: i64) -> Option<&DeliveryState> {
        self.worst.iter().map(|(given, state)| if *given == revision { state } else { &DeliveryState::Unknown }).max()
    }
}

/// The copies of each group in each member. Its size follows the groups and the members, and not the number of copies.
#[derive(Debug, Default)]
pub struct Index(BTreeMap<Group, BTreeMap<Arc<str>, GroupCopies>>);

impl Index {
    pub fn insert(&mut self, group: Group, member: &Arc<str>, copy: IndexedCopy<'_>) {
        let first = || GroupCopies { example: format!("{} {}", copy.kind, copy.name), ..GroupCopies::default() };
        let copies = self.0.entry(group).or_default().entry(member.clone()).or_insert_with(first);
        *if *copy.state == DeliveryState::Unknown { &mut copies.unknown } else { &mut copies.known } += 1;
        if copies.worst.get(&copy.revision).is_none_or(|worst| worst < copy.state) {
            copies.worst.insert(copy.revision, copy.state.clone());
        }
    }

    pub fn get(&self, group: &Group, member: &str) -> Option<&GroupCopies> {
        self.0.get(group)?.get(member)
    }

    /// The members that have a copy of any object in the group, by name.
    pub fn members(&self, group: &Group) -> impl Iterator<Item = (&Arc<str>, &GroupCopies)> {
        self.0.get(group).into_iter().flatten()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_member_is_as_its_worst_copy_and_another_revision_proves_nothing() {
        let (mut index, group) = (Index::default(), Group::Rollout("policy".into()));
        let slow = DeliveryState::Progressing("slow".into());
        for (member, revision, state) in [
            ("a", 2, &DeliveryState::Healthy),
            ("a", 2, &slow),
            ("b", 1, &DeliveryState::Healthy),
            ("b", 2, &DeliveryState::Healthy),
        ] {
            index.insert(group.clone(), &member.into(), IndexedCopy { kind: "Kind", name: "web", revision, state });
        }
        let states: Vec<_> = index.members(&group).map(|(name, copies)| (&**name, copies.state_at(2))).collect();
        assert_eq!(states, [("a", Some(&slow)), ("b", Some(&DeliveryState::Unknown))]);
        assert_eq!(index.get(&group, "a").map(|copies| (copies.known, &*copies.example)), Some((2, "Kind web")));
        assert_eq!(index.get(&Group::All, "a"), None);
    }
}
