//! Says in conditions how a split stands.

use std::collections::HashSet;

use federation_crds::scheduling::{ClusterShare, ReplicaSchedulingPreferenceStatus, ShareState};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use super::{
    preferences::Preferences,
    shares::{Candidate, CountResult, unplaced},
};
use crate::common::{Conditions, LIST_BYTES, ReadyCondition, list, shorten};

const MIRROR_FAILED: &str = "MirrorFailed";

/// The preference's `Ready` condition, which gives the most pressing thing to say about the split.
pub fn ready_condition(
    preferences: &Preferences,
    shares: &[ClusterShare],
    candidates: &[Candidate],
    frozen: bool,
) -> ReadyCondition {
    let named = |chosen: fn(&&ClusterShare) -> bool| list(shares.iter().filter(chosen).map(|share| &*share.name));
    if let Some(names) = named(|share| share.state == ShareState::Unreachable && share.replicas > 0) {
        return if frozen {
            let cause = "most members were lost together, so no replicas move";
            let remedy = "restore the links, or unjoin members that are gone for good";
            ReadyCondition::waiting("FailoverFrozen", format!("{cause}; {remedy}. Not ready: {names}"))
        } else {
            let next = "replicas move after unavailableDelay, for one member at a time";
            ReadyCondition::waiting("ClusterNotReady", format!("not ready: {names}; {next}"))
        };
    }
    for Candidate { name, count, .. } in candidates {
        if let CountResult::Failed(cause) = count {
            return ReadyCondition::waiting("RetrievalFailed", format!("cannot count the replicas in {name}: {cause}"));
        }
    }

    let total = preferences.total;
    let eligible: HashSet<&str> = candidates.iter().map(|each| &*each.name).collect();
    let ineligible = list(preferences.names().filter(|name| !eligible.contains(name)));
    let ineligible = ineligible.map(|names| format!("; not joined, or outside the namespace or the selector: {names}"));
    let ineligible = ineligible.unwrap_or_default();
    let unplaced = unplaced(preferences, shares);
    if unplaced > 0 {
        let remedy = "raise a weight, a maximum or a quota, or add a ready member or nodes";
        let message = format!("{unplaced} of {total} replicas fit nowhere; {remedy}{ineligible}");
        return ReadyCondition::waiting("ReplicasUnplaced", message);
    }
    if let Some(names) = named(|share| share.pods_refused_since.is_some() && share.capacity.is_none()) {
        let next = "the rest move if that lasts for a minute. The workload's status or Events there give the cause";
        return ReadyCondition::waiting("PodsRefused", format!("not all Pods can be created in {names}; {next}"));
    }
    if let Some(names) = named(|share| share.replicas > share.target_replicas) {
        return ReadyCondition::waiting(
            "Moving",
            format!("replicas stay in {names} until their replacements are ready"),
        );
    }
    let rule = "minimums are served first; only the rest goes by weight, rounded up from the heaviest member down";
    ReadyCondition::ready("Scheduled", format!("{total} replicas are placed: {rule}{ineligible}"))
}

/// The split in one line.
pub(super) fn summarise(shares: &[ClusterShare]) -> String {
    let parts: Vec<_> = shares.iter().map(|share| format!("{}={}", share.name, share.replicas)).collect();
    shorten(&parts.join(" "), LIST_BYTES)
}

pub fn set_conditions(
    status: &mut ReplicaSchedulingPreferenceStatus,
    ready: &ReadyCondition,
    generation: i64,
    now: &Time,
) {
    status.observed_generation = Some(generation);
    conditions(status, now).set_ready(ready);
}

pub fn set_mirror_failure(status: &mut ReplicaSchedulingPreferenceStatus, cause: Option<&str>, now: &Time) {
    let message = cause.map(|cause| format!("the split is in force, but cannot be written to the workload: {cause}"));
    conditions(status, now).set_abnormal(MIRROR_FAILED, "UpdateFailed", message.as_deref());
}

fn conditions<'a>(status: &'a mut ReplicaSchedulingPreferenceStatus, now: &'a Time) -> Conditions<'a> {
    Conditions { all: &mut status.conditions, generation: status.observed_generation, now }
}
