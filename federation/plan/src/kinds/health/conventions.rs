//! The health of a custom kind, by the conventions that most controllers follow. They include those of kstatus.
//!
//! Any sign of trouble keeps a copy from being healthy, and only a condition that sums up the whole object makes it so.

use super::{
    assessment::{Assessment, Health},
    input::{Condition, HealthInput, UNOBSERVED, items},
};
use crate::json::Value;

const NO_SIGN: &str = "its status shows no health; the FederatedTypeConfig's spec.health can say what to read";
/// The lists in which the Gateway API gives a route or a policy one set of conditions for each thing that it attaches
/// to.
const ATTACHMENTS: [&str; 2] = ["parents", "ancestors"];

/// What a type of condition says about its object.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Meaning {
    /// The object works if it is true, and does not otherwise.
    Summary,
    /// The object does not work unless it is true, but needs more.
    Requirement,
    /// The object does not work at the moment if it is true.
    Trouble,
    /// The controller has given up if it is true.
    Failure,
    /// The controller has been told to leave the object alone if it is true.
    Pause,
}

fn meaning(condition: Condition<'_>) -> Option<Meaning> {
    Some(match condition.type_() {
        "Ready" | "Available" | "Programmed" | "Healthy" | "Established" | "Succeeded" => Meaning::Summary,
        "Accepted" | "ResolvedRefs" | "Synced" | "Reconciled" | "Installed" => Meaning::Requirement,
        "Reconciling" | "NotReady" | "Degraded" | "Error" | "ErrorOccurred" | "ReplicaFailure" => Meaning::Trouble,
        "Stalled" | "Failed" => Meaning::Failure,
        "Paused" | "Suspended" | "ReconciliationPaused" => Meaning::Pause,
        _ => return None,
    })
}

pub(super) fn assess(it: &HealthInput<'_>) -> Assessment {
    read(it, None).unwrap_or_else(|| Assessment::not_judged(NO_SIGN))
}

/// Assesses the copy by its conditions. `None` if they show nothing either way. `summary` is a further type of
/// condition that means health in this kind.
pub(super) fn read(it: &HealthInput<'_>, summary: Option<&str>) -> Option<Assessment> {
    let meaning = |condition: Condition<'_>| match summary == Some(condition.type_()) {
        true => Some(Meaning::Summary),
        false => meaning(condition),
    };
    let conditions = || Condition::all_in(it.status).chain(nested_conditions(it));
    let known: Vec<_> = conditions().filter_map(|condition| Some((meaning(condition)?, condition))).collect();
    let with = |wanted| known.iter().filter(move |(meaning, _)| *meaning == wanted).map(|(_, condition)| *condition);
    let needed = || with(Meaning::Summary).chain(with(Meaning::Requirement));
    let raised = |meaning| with(meaning).find(|condition| condition.is_true());

    // A controller may leave a false `Stalled` or the like as it is for generations, so only a raised one has to be
    // current.
    let mut deciding = needed().chain(raised(Meaning::Failure)).chain(raised(Meaning::Trouble));
    if it.unobserved().is_some() || deciding.any(|condition| it.is_outdated(condition)) {
        return Some(Assessment::progressing(UNOBSERVED));
    }
    let timed_out = it.condition("Progressing").filter(|condition| condition.reason() == "ProgressDeadlineExceeded");
    if let Some(condition) = raised(Meaning::Failure).or(timed_out.filter(|condition| !it.is_outdated(*condition))) {
        return Some(condition.means(Health::Failed));
    }
    // Crossplane tells of a pause in the reason of `Synced`.
    let is_paused = raised(Meaning::Pause).is_some() || needed().any(|it| it.reason() == "ReconcilePaused");
    let unmet = needed().find(|condition| !condition.is_true()).or(raised(Meaning::Trouble));
    match unmet.map(|condition| condition.means(Health::Progressing)).or_else(|| bad_phase(it.status)) {
        Some(unmet) if is_paused => Some(unmet.excused("its controller is paused")),
        Some(unmet) => Some(unmet),
        None if with(Meaning::Summary).next().is_some() => Some(Assessment::HEALTHY),
        None if is_paused => Some(Assessment::not_judged("its controller is paused")),
        // Under kstatus's own convention, a controller says only that it is neither at work nor stalled.
        None => (it.condition("Reconciling").is_some() && it.names_generation()).then_some(Assessment::HEALTHY),
    }
}

/// The conditions of a Gateway's listeners, and of what a route or a policy attaches to. An attachment of an earlier
/// generation is left out once another is current, since a controller that has lost the object may never remove its
/// own.
fn nested_conditions<'a>(it: &HealthInput<'a>) -> Vec<Condition<'a>> {
    let status = it.status;
    let attachments = ATTACHMENTS.iter().flat_map(|list| items(&status[*list]));
    let (outdated, current): (Vec<_>, Vec<_>) =
        attachments.partition(|part| Condition::all_in(part).all(|condition| it.is_outdated(condition)));
    let attachments = if current.is_empty() { outdated } else { current };
    attachments.into_iter().chain(items(&status["listeners"])).flat_map(Condition::all_in).collect()
}

/// The trouble that `status.phase` or `status.state` shows. No phase is trusted to mean health, but a few mean trouble
/// in any kind.
fn bad_phase(status: &Value) -> Option<Assessment> {
    ["phase", "state"].into_iter().find_map(|field| {
        let word = status[field].as_str()?;
        let health = match word.to_ascii_lowercase().as_str() {
            "failed" => Health::Failed,
            "error" | "degraded" => Health::Progressing,
            _ => return None,
        };
        Some(Assessment { health, message: format!("its {field} is {word}") })
    })
}
