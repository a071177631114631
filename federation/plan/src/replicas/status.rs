//! Says in conditions how a split stands.

use federation_crds::scheduling::{ClusterShare, ReplicaSchedulingPreferenceStatus, ShareState};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};

use super::{Candidate, Preferences, Sight, schedule::unplaced};
use crate::status::shorten;

const MIRROR_FAILED: &str = "MirrorFailed";
const MESSAGE_BYTES: usize = 1024;
const LIST_BYTES: usize = 200;

/// How a preference stands. Reasons appear in status, where scripts read them, so renaming one breaks users.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Verdict {
    pub reason: &'static str,
    pub message: String,
    /// The condition that is true.
    holds: &'static str,
}

impl Verdict {
    /// Not ready, and waiting may help.
    pub fn waiting(reason: &'static str, message: impl Into<String>) -> Self {
        Self { reason, message: message.into(), holds: "Reconciling" }
    }

    /// Not ready, and a person has to act.
    pub fn stalled(reason: &'static str, message: impl Into<String>) -> Self {
        Self { reason, message: message.into(), holds: "Stalled" }
    }
}

/// The most pressing thing to say about a split.
pub fn judge(preferences: &Preferences, shares: &[ClusterShare], candidates: &[Candidate], frozen: bool) -> Verdict {
    let named = |chosen: fn(&&ClusterShare) -> bool| list(shares.iter().filter(chosen).map(|share| &*share.name));
    if let Some(names) = named(|share| share.state == ShareState::Unreachable && share.replicas > 0) {
        return if frozen {
            let cause = "most members were lost together, so no replicas move";
            let remedy = "restore the links, or unjoin members that are gone for good";
            Verdict::waiting("FailoverFrozen", format!("{cause}; {remedy}. Not ready: {names}"))
        } else {
            let outlook = "replicas move after unavailableDelay, for one member at a time";
            Verdict::waiting("ClusterNotReady", format!("not ready: {names}; {outlook}"))
        };
    }
    for Candidate { name, sight, .. } in candidates {
        if let Sight::Failed(cause) = sight {
            return Verdict::waiting("RetrievalFailed", format!("cannot count the replicas in {name}: {cause}"));
        }
    }

    let total = preferences.total;
    let strangers = list(preferences.names().filter(|name| candidates.iter().all(|each| *each.name != **name)));
    let strangers = strangers.map(|names| format!("; not joined, or outside the namespace or the selector: {names}"));
    let strangers = strangers.unwrap_or_default();
    let unplaced = unplaced(preferences, shares);
    if unplaced > 0 {
        let remedy = "raise a weight or a maximum, or add a ready member or nodes";
        let message = format!("{unplaced} of {total} replicas fit nowhere; {remedy}{strangers}");
        return Verdict::waiting("ReplicasUnplaced", message);
    }
    if let Some(names) = named(|share| share.replicas > share.target_replicas) {
        return Verdict::waiting("Moving", format!("replicas stay in {names} until their replacements are ready"));
    }
    let rule = "minimums are served first; only the rest goes by weight, rounded up from the heaviest member down";
    Verdict { reason: "Scheduled", message: format!("{total} replicas are placed: {rule}{strangers}"), holds: "Ready" }
}

/// The split in one line.
pub fn summarise(shares: &[ClusterShare]) -> String {
    let parts: Vec<_> = shares.iter().map(|share| format!("{}={}", share.name, share.replicas)).collect();
    shorten(&parts.join(" "), LIST_BYTES)
}

pub fn set_conditions(status: &mut ReplicaSchedulingPreferenceStatus, verdict: &Verdict, generation: i64, now: &Time) {
    status.observed_generation = Some(generation);
    for name in ["Ready", "Reconciling", "Stalled"] {
        let holds = name == verdict.holds;
        set(status, name, (holds || name == "Ready").then_some((holds, verdict.reason, &verdict.message)), now);
    }
}

pub fn set_mirror_failure(status: &mut ReplicaSchedulingPreferenceStatus, cause: Option<&str>, now: &Time) {
    let message = cause.map(|cause| format!("the split is in force, but cannot be written to the workload: {cause}"));
    set(status, MIRROR_FAILED, message.as_deref().map(|message| (true, "UpdateFailed", message)), now);
}

fn set(status: &mut ReplicaSchedulingPreferenceStatus, name: &str, state: Option<(bool, &str, &str)>, now: &Time) {
    let previous = status.conditions.extract_if(.., |each| each.type_ == name).last();
    let Some((holds, reason, message)) = state else { return };
    let holds = if holds { "True" } else { "False" };
    status.conditions.push(Condition {
        type_: name.into(),
        status: holds.into(),
        reason: reason.into(),
        message: shorten(message, MESSAGE_BYTES),
        observed_generation: status.observed_generation,
        last_transition_time: previous
            .filter(|old| old.status == holds)
            .map_or(now.clone(), |old| old.last_transition_time),
    });
    status.conditions.sort_by(|one, other| one.type_.cmp(&other.type_));
}

fn list<'a>(names: impl Iterator<Item = &'a str>) -> Option<String> {
    let names: Vec<_> = names.collect();
    (!names.is_empty()).then(|| shorten(&names.join(", "), LIST_BYTES))
}
