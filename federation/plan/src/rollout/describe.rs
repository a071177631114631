//! Says in a policy's status how its rollout stands, and what it waits for.

use federation_crds::rollout::{LAST_STAGE, MemberProgress, MemberState, Phase, RolloutPolicyStatus as Status};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use super::{
    advance::{is_away, is_through, is_unavailable, needs_approval},
    input::RolloutInput,
    proof::{Lack, has_no_audience, lack_of_proof},
    rules::Stage,
    run::{has_lapsed, in_stage, is_halted, is_in_flight, is_stable},
};
use crate::{
    common::{Conditions, ReadyCondition, list, shorten},
    fleet::why_no_match,
};

const FAILED: &str = "RolloutFailed";
const NO_OBJECTS: &str = "NoObjects";
const OVERLAPPING: &str = "Overlapping";
const MESSAGE_BYTES: usize = 1024;

/// Writes the phase, progress and conditions into status. `upcoming` is about edits that are in no revision yet, and
/// takes precedence.
pub fn describe(status: &mut Status, input: &RolloutInput<'_>, upcoming: Option<ReadyCondition>, now: &Time) {
    let stage = current_stage(status, input).filter(|_| !has_no_audience(status, input));
    let (phase, ready) = match upcoming {
        Some(ready) => (if ready.is_stalled() { Phase::Failed } else { Phase::Progressing }, ready),
        None => phase_and_condition(status, input, stage),
    };
    let done = status.clusters.iter().filter(|member| member.state == MemberState::Done).count();
    status.progress = Some(format!("{done}/{}", status.clusters.len()));
    status.stage = stage.map(|stage| stage.name.clone());
    set_phase(status, phase, &ready, now);
}

/// Marks a policy that cannot be followed as failed. Members keep what they have been given.
pub fn refuse(status: &mut Status, reason: &'static str, cause: &str, now: &Time) {
    set_phase(status, Phase::Failed, &ReadyCondition::stalled(reason, format!("nothing is released: {cause}")), now);
}

/// Sets the condition `Overlapping`. `taken` are the objects that an older policy selects too, each with the name of
/// that policy.
pub fn set_overlap(status: &mut Status, taken: &[(String, String)], now: &Time) {
    let pairs: Vec<_> = taken.iter().map(|(object, policy)| format!("{object} by {policy}")).collect();
    let message = list(pairs.iter().map(String::as_str))
        .map(|pairs| format!("an older policy releases these, so narrow one of the selectors: {pairs}"));
    conditions(status, now).set_abnormal(OVERLAPPING, "OlderPolicy", message.as_deref());
}

/// Whether the policy has failed at storing edits in a revision, and not in a member.
pub fn cannot_record_edits(status: &Status) -> bool {
    status.phase == Some(Phase::Failed) && status.conditions.iter().all(|condition| condition.reason != FAILED)
}

/// Whether the policy is `Complete` only because it has nothing to release.
pub fn selects_nothing(status: &Status) -> bool {
    status.phase == Some(Phase::Complete) && status.conditions.iter().any(|condition| condition.reason == NO_OBJECTS)
}

fn set_phase(status: &mut Status, phase: Phase, ready: &ReadyCondition, now: &Time) {
    (status.phase, status.message) = (Some(phase), shorten(&ready.message, MESSAGE_BYTES));
    conditions(status, now).set_ready(ready);
}

fn conditions<'a>(status: &'a mut Status, now: &'a Time) -> Conditions<'a> {
    Conditions { all: &mut status.conditions, generation: status.observed_generation, now }
}

fn current_stage<'a>(status: &Status, input: &RolloutInput<'a>) -> Option<&'a Stage> {
    let stages = || input.rules.stages.iter();
    let has = |stage: &Stage, test: fn(&MemberProgress) -> bool| in_stage(status, stage).any(test);
    let failed = stages().find(|stage| has(stage, |member| member.state == MemberState::Failed));
    failed.or_else(|| match is_stable(status) {
        true => stages().find(|stage| has(stage, is_busy)),
        false => stages().find(|stage| {
            needs_approval(status, stage)
                || !is_through(status, stage, input.rules)
                || lack_of_proof(status, stage, input).is_some()
        }),
    })
}

fn is_busy(member: &MemberProgress) -> bool {
    is_in_flight(member) || member.state == MemberState::Waiting
}

fn phase_and_condition(status: &Status, input: &RolloutInput<'_>, stage: Option<&Stage>) -> (Phase, ReadyCondition) {
    let Status { revision, latest_revision: latest, .. } = *status;
    let named = |test: fn(&MemberProgress) -> bool| names(status.clusters.iter().filter(|member| test(member)));
    let remarks = remarks(status, input);
    let failed = named(|member| member.state == MemberState::Failed);
    let is_behind = revision != latest || status.failure.is_some();
    let why_behind = status.failure.clone().unwrap_or_else(|| format!("revision {latest} was undone"));
    let earlier =
        if revision == 0 { "what they had before this policy".into() } else { format!("revision {revision}") };

    if is_halted(status) {
        let remedy = "Correct the objects, or use `federation rollout undo` or `resume`";
        return (Phase::Failed, ReadyCondition::stalled(FAILED, format!("{why_behind}{remarks}. {remedy}")));
    }
    // The deletion of a policy's last objects is a release like any other.
    let has_only_deletions = !status.clusters.is_empty() && status.absent.is_empty() && status.departed.is_empty();
    let has_no_objects = input.rules.selector.is_some()
        && status.selected.iter().all(|each| each.digest.is_none())
        && !has_only_deletions;
    let no_objects =
        || (Phase::Complete, ReadyCondition::ready(NO_OBJECTS, "the selector matches no federated object"));
    if has_no_audience(status, input) && input.blocked.is_none() {
        let message = format!("no member gets what revision {revision} changes; it is staged once one does{remarks}");
        return if has_no_objects {
            no_objects()
        } else {
            (Phase::Complete, ReadyCondition::ready("NoMembers", message))
        };
    }
    if is_stable(status) && !status.clusters.iter().any(is_busy) {
        return match failed {
            _ if is_behind => {
                let lacking =
                    aside("it lacks these, whose copies stay as they are", input.lacking.get(&revision).cloned());
                let message = format!("{why_behind}. Members are back at {earlier}, behind what is declared{lacking}");
                let remedy = "Correct the objects, or use `federation rollout resume`";
                match failed {
                    Some(failed) => (
                        Phase::Failed,
                        ReadyCondition::stalled(
                            FAILED,
                            format!("{message}; still not healthy: {failed}{remarks}. {remedy}"),
                        ),
                    ),
                    None => (
                        Phase::RolledBack,
                        ReadyCondition::stalled("RolledBack", format!("{message}{remarks}. {remedy}")),
                    ),
                }
            }
            Some(failed) => {
                let message = format!("revision {revision} is released, but fails in {failed}{remarks}");
                (Phase::Failed, ReadyCondition::stalled(FAILED, message))
            }
            None if has_no_objects => no_objects(),
            None if status.clusters.is_empty() => (
                Phase::Complete,
                ReadyCondition::ready("NoMembers", format!("no member gets anything from this policy{remarks}")),
            ),
            None => (
                Phase::Complete,
                ReadyCondition::ready("Complete", format!("revision {revision} is released{remarks}")),
            ),
        };
    }
    if input.requests.paused && (!is_stable(status) || status.clusters.iter().any(|it| it.revision != revision)) {
        let message = format!("revision {revision} waits{remarks}");
        return (Phase::Paused, ReadyCondition::waiting("Paused", message));
    }
    if let Some(stage) = stage.filter(|stage| is_through(status, stage, input.rules) && input.blocked.is_none())
        && let Some(lack) = lack_of_proof(status, stage, input)
    {
        let message = format!(
            "stage {} can prove nothing, because {}. Correct that, go on with `federation rollout promote`, or make \
             the stage optional{remarks}",
            stage.name,
            lack_in_words(lack, stage, input)
        );
        return (Phase::AwaitingApproval, ReadyCondition::waiting("NothingProven", message));
    }
    if let Some(stage) = stage.filter(|stage| needs_approval(status, stage) && input.blocked.is_none()) {
        let message = format!("stage {} waits for `federation rollout promote`{remarks}", stage.name);
        return (Phase::AwaitingApproval, ReadyCondition::waiting("AwaitingApproval", message));
    }
    let activity = input.blocked.map(Into::into).or_else(|| Some(activity(status, input, stage?)));
    let activity = activity.map(|words| format!(": {words}")).unwrap_or_default();
    if is_behind {
        let message = format!("{why_behind}. Members are returning to {earlier}{activity}{remarks}");
        return (Phase::RollingBack, ReadyCondition::waiting("RollingBack", message));
    }
    (
        Phase::Progressing,
        ReadyCondition::waiting("Progressing", format!("releasing revision {revision}{activity}{remarks}")),
    )
}

fn lack_in_words(lack: Lack, stage: &Stage, input: &RolloutInput<'_>) -> String {
    match lack {
        Lack::Member => match &stage.selector {
            Some(selector) if !input.fleet.iter().any(|member| selector.matches(&member.labels)) => {
                why_no_match(selector, input.fleet)
            }
            _ => "earlier stages have all its members".into(),
        },
        Lack::Copy => "it has no copy of what this revision changes".into(),
        Lack::Replica => "it runs no replica".into(),
    }
}

/// What a person should know in any phase.
fn remarks(status: &Status, input: &RolloutInput<'_>) -> String {
    let in_state = |state| names(status.clusters.iter().filter(|member| member.state == state));
    let declared = input.rules.stages.iter().filter(|stage| stage.name != LAST_STAGE && !status.clusters.is_empty());
    let empty = declared.filter(|stage| in_stage(status, stage).next().is_none());
    let overlap = status.conditions.iter().find(|condition| condition.type_ == OVERLAPPING);
    [
        aside("unreachable", in_state(MemberState::Unreachable)),
        aside("paused or held", in_state(MemberState::Paused)),
        aside("delivered, but not judged", list(status.not_judged.iter().map(String::as_str))),
        aside("deleted, but kept in members that are behind", input.undeleted.map(Into::into)),
        aside("stages with no member", list(empty.map(|stage| &*stage.name))),
        overlap.map(|overlap| format!("; {}", overlap.message)).unwrap_or_default(),
        if input.requests.paused { "; the policy is paused until `federation rollout resume`" } else { "" }.into(),
    ]
    .concat()
}

fn aside(lead: &str, names: Option<String>) -> String {
    names.map(|names| format!("; {lead}: {names}")).unwrap_or_default()
}

fn activity(status: &Status, input: &RolloutInput<'_>, stage: &Stage) -> String {
    let (name, members) = (&stage.name, || in_stage(status, stage));
    let unavailable = input.members.and_then(|seen| names(members().filter(|it| is_unavailable(it, seen))));
    if let Some(busy) = names(members().filter(|member| is_in_flight(member) || has_lapsed(member))) {
        format!("stage {name} waits for {busy}")
    } else if members().all(is_away) {
        format!("stage {name} waits for one of its members to come back")
    } else if let Some(unavailable) = unavailable {
        format!("stage {name} waits, because unavailable members use up maxConcurrent: {unavailable}")
    } else {
        format!("stage {name} is next")
    }
}

fn names<'a>(members: impl Iterator<Item = &'a MemberProgress>) -> Option<String> {
    list(members.map(|member| &*member.name))
}
