//! Enters a plan's copies into the index from which the guard counts a batch.

use super::batch::removal_group;
use crate::{
    index::{Group, Index, IndexedCopy},
    planner::{Phase, Plan},
    rollout::DeliveryState,
};

impl Plan<'_> {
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
