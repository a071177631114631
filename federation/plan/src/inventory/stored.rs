//! Reads the entries and conditions of a stored status.

use federation_crds::federated::{ClusterStatus, FederatedCondition, FederatedStatus};

use crate::common::Reason;

/// Decodes a stored status, with its members sorted, as KubeFed's are not. One that cannot be decoded counts as
/// missing.
pub fn decode_status(json: &str) -> FederatedStatus {
    let mut status: FederatedStatus = serde_json::from_str(json).unwrap_or_default();
    status.clusters.sort_by(|one, other| one.name.cmp(&other.name));
    status
}

/// The member's entry in a status whose members are sorted.
pub(crate) fn stored_entry<'a>(status: &'a FederatedStatus, member: &str) -> Option<&'a ClusterStatus> {
    status.clusters.binary_search_by(|entry| entry.name.as_str().cmp(member)).ok().map(|at| &status.clusters[at])
}

pub(crate) fn has_reason(entry: &ClusterStatus, reason: Reason) -> bool {
    entry.status.as_deref() == Some(reason.as_str())
}

pub(crate) const PROPAGATION: &str = "Propagation";

pub(crate) const READY: &str = "Ready";

pub(crate) const RECONCILING: &str = "Reconciling";

pub(crate) const STALLED: &str = "Stalled";

pub(crate) const RELEASED: &str = "Released";

pub(crate) fn condition<'a>(status: &'a FederatedStatus, type_: &str) -> Option<&'a FederatedCondition> {
    status.conditions.iter().find(|condition| condition.type_ == type_)
}

/// Whether nothing was wrong with the object as a whole.
pub(crate) fn was_planned(status: &FederatedStatus) -> bool {
    condition(status, PROPAGATION)
        .is_some_and(|it| it.status == "True" || it.reason.as_deref() == Some(Reason::CheckClusters.as_str()))
}
