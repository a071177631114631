//! Enters a plan into the index from which the guard counts.

use super::{Phase, Plan, Why};
use crate::{
    Cluster,
    guard::{Cause, indirect_cause, removal_group},
    index::{Group, Index, IndexedCopy},
    rollout::DeliveryState,
};

/// The host's namespace controller waits five seconds before it deletes what is in a namespace. An object that was
/// deleted within this many seconds of its namespace was therefore named by a person, as in `kubectl delete -f`.
const DELETED_BY_NAME_WITHIN: i64 = 2;

impl Plan<'_> {
    /// The cause that takes the member's copy although the object's owner did not ask for that, if there is one.
    pub fn indirect_cause(&self, member: &Cluster) -> Option<Cause> {
        let namespace = self.world.namespace;
        let is_deleted_by_name = (self.source.deleted_at.zip(namespace.deleted_at))
            .is_some_and(|(own, of_namespace)| own <= of_namespace + DELETED_BY_NAME_WITHIN);
        let planned = self.member(&member.name);
        match planned.map(|planned| planned.why) {
            // A slip is an edit, also where status no longer shows that there was one.
            _ if planned.is_some_and(|planned| planned.slip.is_some()) && namespace.deleted_at.is_none() => None,
            _ if self.inventory.deleting && is_deleted_by_name => None,
            Some(Why::Purge) => Some(Cause::Purge),
            Some(Why::Placement(_)) if self.inventory.deleting => namespace.departure(member),
            _ if self.inventory.deleting => indirect_cause(None, namespace, member),
            _ => indirect_cause(self.placement().map(|placement| &placement.choice), namespace, member),
        }
    }

    /// Adds each copy that the inventory lists or cannot rule out.
    pub fn count_into(&self, index: &mut Index) {
        let inventory = self.inventory;
        // The finalizer has been removed, so the copies are dealt with and the status is out of date.
        if (inventory.deleting && !inventory.has_finalizer) || matches!(self.phase, Phase::BoundsOnly(_)) {
            return;
        }
        let home = self.source.copy_namespace().map(|name| Group::Namespace(name.into()));
        for member in self.world.members {
            let state = match inventory.listed_entry(&member.name) {
                // The count asks only whether there is a copy, so any state but `Unknown` serves.
                Some(_) => &DeliveryState::Healthy,
                None if inventory.may_omit_copies() => &DeliveryState::Unknown,
                None => continue,
            };
            let copy = IndexedCopy { kind: self.source.kind, name: self.source.name, revision: 0, state };
            let removal = self.indirect_cause(member).map(|cause| removal_group(cause, self.source.namespace));
            for group in [Some(Group::All), home.clone(), removal].into_iter().flatten() {
                index.insert(group, &member.name, copy);
            }
        }
    }
}
