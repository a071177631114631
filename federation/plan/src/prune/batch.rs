//! A batch: the copies that one indirect cause would take from one member, and when they are too many.

use federation_crds::core::DeletionGuard;

use crate::{
    common::Cause,
    index::{Group, Index},
};

/// A change of labels that takes most of a member's copies is held only if it takes at least this many.
const FEWEST_FOR_MAJORITY: usize = 5;

/// The group that the cause takes from a member, together with an object of this namespace.
pub fn removal_group(cause: Cause, namespace: Option<&str>) -> Group {
    let is_confined = matches!(cause, Cause::NamespacePlacement | Cause::NamespaceDeletion);
    Group::Removal { cause, namespace: namespace.filter(|_| is_confined).map(Into::into) }
}

/// How many copies one cause would take from one member.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct BatchSize {
    /// The copies that statuses list.
    pub listed: usize,
    /// The copies of objects whose status is behind.
    pub possible: usize,
    /// All listed copies of the member, for a cause that concerns the whole member.
    pub among: Option<usize>,
}

impl BatchSize {
    /// Reads the size from `index`, which must have every object that can be in `group`.
    pub fn of(index: &Index, group: &Group, member: &str) -> Self {
        let copies = index.get(group, member);
        let is_member_wide =
            matches!(group, Group::Removal { cause: Cause::MemberLabels | Cause::NamespaceSelector, .. });
        Self {
            listed: copies.map_or(0, |copies| copies.known),
            possible: copies.map_or(0, |copies| copies.unknown),
            among: index.get(&Group::All, member).filter(|_| is_member_wide).map(|all| all.known),
        }
    }

    /// Whether the listed copies are more than the guard lets go without an approval.
    pub fn exceeds(self, settings: &DeletionGuard) -> bool {
        let is_majority = self.listed >= FEWEST_FOR_MAJORITY && self.among.is_some_and(|all| self.listed * 2 > all);
        is_majority || u32::try_from(self.listed).map_or(true, |listed| listed > settings.bulk_limit())
    }

    /// Whether it would be over a limit if every possible copy existed.
    pub(super) fn may_exceed(self, settings: &DeletionGuard) -> bool {
        let among = self.among.map(|all| all + self.possible);
        Self { listed: self.listed + self.possible, possible: 0, among }.exceeds(settings)
    }
}
