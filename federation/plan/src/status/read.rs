//! Questions about a status that has been written.

use federation_crds::federated::{ClusterStatus, FederatedStatus, Hold};

use crate::{
    common::Reason,
    inventory::{READY, RELEASED, STALLED, condition, has_reason, was_planned},
    kinds::Health,
};

/// The reasons that say less than any other.
pub(super) const WAITING: [Reason; 2] = [Reason::Pending, Reason::RolloutPending];

/// The reason and message of the `Ready` condition, if it is false for a reason that an Event should draw attention to.
pub fn warning(status: &FederatedStatus) -> Option<(&str, &str)> {
    // A lost member gets one Event of its own, not one for each object.
    let routine = [
        Reason::Pending,
        Reason::WaitingForRemoval,
        Reason::ClusterNotReady,
        Reason::NamespaceNotFederated,
        Reason::WaitingForNamespace,
        Reason::Paused,
        Reason::Removed,
        Reason::RolloutPending,
    ]
    .map(Reason::as_str);
    let ready = condition(status, READY).filter(|ready| ready.status == "False")?;
    let reason = ready
        .reason
        .as_deref()
        .filter(|reason| !routine.contains(reason) && *reason != Health::Progressing.as_str())?;
    Some((reason, ready.message.as_deref()?))
}

/// The holds that wait for a person, each with its entry.
pub fn holds(status: &FederatedStatus) -> impl Iterator<Item = (&ClusterStatus, &Hold)> {
    status.clusters.iter().filter(|entry| is_held(entry)).filter_map(|entry| Some((entry, entry.hold.as_ref()?)))
}

/// Whether every member has been given the spec of this generation.
pub fn is_released(status: &FederatedStatus, generation: i64) -> bool {
    status.observed_generation == Some(generation)
        && was_planned(status)
        && condition(status, RELEASED).is_none_or(|released| released.status == "True")
        && !status.clusters.iter().any(|entry| has_reason(entry, Reason::Paused))
}

pub fn is_stalled(status: &FederatedStatus) -> bool {
    condition(status, STALLED).is_some_and(|stalled| stalled.status == "True")
}

pub(super) fn is_waiting(entry: &ClusterStatus) -> bool {
    WAITING.iter().any(|reason| has_reason(entry, *reason))
}

pub(super) fn is_held(entry: &ClusterStatus) -> bool {
    entry.hold.is_some() && [Reason::RemovalHeld, Reason::UpdateHeld].iter().any(|held| has_reason(entry, *held))
}

pub(super) fn has_health(entry: &ClusterStatus, health: Health) -> bool {
    entry.health.as_deref() == Some(health.as_str())
}
