//! The *inventory* of a federated object: the members that may have a copy, as recorded in its `status.clusters`.
//!
//! A member is listed before its first copy is written, and dropped only after a read confirms that the copy is gone.
//! So a new leader always knows where to look.

mod stored;

use federation_crds::federated::{ClusterStatus, FederatedStatus};

pub use self::stored::decode_status;
pub(crate) use self::stored::{
    PROPAGATION, READY, RECONCILING, RELEASED, STALLED, condition, has_reason, stored_entry, was_planned,
};
use crate::{
    common::{Cause, Causes, Digest, Reason},
    copy::History,
};

/// What the inventory says of one member. It goes back to `Clear` only once a read has confirmed that no copy is there.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum InventoryState {
    /// The member has no copy.
    Clear,
    /// There may be a copy, but nothing says that it was placed on the member as it is now registered.
    Unaccounted,
    /// The member may have a copy that was placed there.
    Listed,
}

/// An object's stored status, with the metadata that says how far that status can be trusted.
#[derive(Clone, Copy, Debug)]
pub struct Inventory<'a> {
    pub status: &'a FederatedStatus,
    pub generation: i64,
    pub deleting: bool,
    pub has_finalizer: bool,
}

impl<'a> Inventory<'a> {
    /// What the inventory says of the member. `registered` is the RFC 3339 time at which its KubeFedCluster was
    /// created.
    pub fn state_of(&self, member: &str, registered: &str) -> InventoryState {
        let entry = self.listed_entry(member);
        let written = condition(self.status, PROPAGATION).and_then(|condition| condition.last_update_time.as_deref());
        if entry.is_none() && !self.may_omit_copies() {
            InventoryState::Clear
        } else if entry.is_some_and(is_unaccounted) || written.is_some_and(|written| written < registered) {
            InventoryState::Unaccounted
        } else {
            InventoryState::Listed
        }
    }

    /// What was last found when `manifest` was wanted in the member.
    pub fn history(&self, member: &str, manifest: Digest) -> History {
        let namesakes = [Reason::AlreadyExists, Reason::ManagedLabelFalse, Reason::OwnedElsewhere];
        match self.entry(member) {
            Some(entry) if entry.created_digest.as_deref().and_then(Digest::parse) == Some(manifest) => History::Ran,
            Some(entry) if namesakes.iter().any(|reason| has_reason(entry, *reason)) => History::Namesake,
            Some(ClusterStatus { hold: Some(hold), .. }) if Causes::of(hold).has(Cause::Adoption) => History::Namesake,
            _ => History::Nothing,
        }
    }

    /// Whether copies may have been written that the status does not list. That is so before our first status. From
    /// then on a member is listed before its copy is written, so a copy in any other was placed before a restore of the
    /// host.
    pub(crate) fn may_omit_copies(&self) -> bool {
        self.is_behind() && !self.is_ours()
    }

    /// Whether the status is one that we wrote. KubeFed's has no count of members.
    pub(crate) fn is_ours(&self) -> bool {
        self.status.placed_clusters.is_some()
    }

    /// Whether the status is not about the present spec.
    pub(crate) fn is_behind(&self) -> bool {
        match self.status.observed_generation.filter(|observed| *observed > 0) {
            // The finalizer comes before any copy.
            None => self.has_finalizer,
            // Deletion itself counts as a generation.
            Some(observed) => observed < self.generation - i64::from(self.deleting),
        }
    }

    /// The member's entry, if it stands for a possible copy.
    pub(crate) fn listed_entry(&self, member: &str) -> Option<&'a ClusterStatus> {
        listed_entry(self.status, member)
    }

    fn entry(&self, member: &str) -> Option<&'a ClusterStatus> {
        stored_entry(self.status, member)
    }
}

fn listed_entry<'a>(status: &'a FederatedStatus, member: &str) -> Option<&'a ClusterStatus> {
    stored_entry(status, member).filter(|entry| may_have_copy(entry))
}

/// Whether an entry stands for a possible copy, and not just for a request that went nowhere.
pub(crate) fn may_have_copy(entry: &ClusterStatus) -> bool {
    let nowhere = [Reason::UnknownCluster, Reason::NamespaceNotFederated, Reason::NamespaceNotAllowed, Reason::Removed];
    !nowhere.iter().any(|reason| has_reason(entry, *reason))
}

/// Whether a member that may have a copy by the `earlier` status has none by the `later` one.
pub fn has_dropped_member(earlier: &FederatedStatus, later: &FederatedStatus) -> bool {
    earlier.clusters.iter().any(|old| may_have_copy(old) && listed_entry(later, &old.name).is_none())
}

/// Whether the entry's removal is held as unaccounted. One that is held for no stated cause counts too.
fn is_unaccounted(entry: &ClusterStatus) -> bool {
    has_reason(entry, Reason::RemovalHeld)
        && entry.hold.as_ref().is_none_or(|hold| Causes::of(hold).has(Cause::Unaccounted))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::{InventoryState::*, *};

    #[test]
    fn every_member_may_have_a_copy_only_if_status_is_missing_or_is_kubefeds_and_behind() {
        let at = |observed: i64| {
            json!({
                "observedGeneration": observed,
                "conditions": [{"type": "Propagation", "status": "False", "lastUpdateTime": "2026-02-01T00:00:00Z"}],
                "clusters": [{"name": "a"}, {"name": "held", "status": "RemovalHeld"}, {"name": "typo", "status": "UnknownCluster"}],
            })
        };
        let mut ours = at(2);
        ours["placedClusters"] = json!(1);
        let unseen = json!({"observedGeneration": -1});
        for (status, deleting, has_finalizer, registered, expected) in [
            (at(3), false, true, "2026-01", [Listed, Clear, Unaccounted, Clear]),
            (at(2), true, true, "2026-01", [Listed, Clear, Unaccounted, Clear]),
            (at(2), false, true, "2026-01", [Listed, Listed, Unaccounted, Listed]),
            (ours, false, true, "2026-01", [Listed, Clear, Unaccounted, Clear]),
            (at(1), true, true, "2026-01", [Listed, Listed, Unaccounted, Listed]),
            (at(3), false, true, "2026-03", [Unaccounted, Clear, Unaccounted, Clear]),
            (unseen.clone(), false, true, "2026-01", [Listed; 4]),
            (unseen, false, false, "2026-01", [Clear; 4]),
        ] {
            let status = serde_json::from_value(status).unwrap();
            let stored = Inventory { status: &status, generation: 3, deleting, has_finalizer };
            assert_eq!(
                ["a", "b", "held", "typo"].map(|member| stored.state_of(member, registered)),
                expected,
                "{stored:?}"
            );
        }
    }
}
