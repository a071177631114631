//! One step of a rollout: who is done, who has failed, and whose turn it is.

use std::collections::BTreeMap;

use federation_crds::rollout::{MemberProgress, MemberState, Outcome, RolloutPolicyStatus as Status};
use k8s_openapi::jiff::{SignedDuration, Timestamp};

use super::{
    delivery_state::DeliveryState,
    ending::valid_undo,
    input::{Participant, RolloutInput},
    member_progress::Criteria,
    proof::{has_no_audience, lack_of_proof},
    requests::{Requests, promotion},
    rules::{Rules, Stage},
    run::{
        Start, begin, finish_run, give, has_lapsed, in_stage, is_halted, is_in_flight, is_known_good, is_stable,
        revision_of_stage, roll_back, set_outcome,
    },
};
use crate::common::shorten;

const FAILURE_BYTES: usize = 700;
/// The least soak where a status does not show which generation it is about. It gives the controller time to object.
const REACTION_TIME: SignedDuration = SignedDuration::from_secs(5);

/// Takes a policy's status one step further. Returns when time alone brings the next step.
pub fn advance(status: &mut Status, input: &RolloutInput<'_>) -> Option<Timestamp> {
    if let Some(members) = input.members {
        list_members(status, members, input);
        update_members(status, members, input);
    }
    let run = status.run;
    follow_requests(status, input);
    if is_halted(status) && input.rules.rolls_back && input.can_return {
        roll_back(status, input.now);
    }
    recall_from_absent(status);
    // What was seen and asked for is of the run before.
    if status.run != run {
        return Some(input.now);
    }
    let members = input.members?;
    if !is_halted(status) && !input.requests.paused && input.blocked.is_none() {
        let progress = |it: &Status| (it.stable_revision, it.open_stages.len(), it.passed_stages.len());
        let before = progress(status);
        proceed(status, members, input);
        // What has been proven without an object is no proof for it, should it return.
        if progress(status) != before {
            status.departed.append(&mut status.absent);
            status.departed.sort();
        }
    }
    let due = |stage: &Stage| {
        let criteria = criteria(status, stage, input);
        in_stage(status, stage)
            .flat_map(|member| [criteria.due(member), criteria.end_of_silence(member)])
            .flatten()
            .filter(|due| *due > input.now)
            .min()
    };
    input.rules.stages.iter().filter_map(due).min()
}

/// Makes `status.clusters` list the members that take part.
fn list_members(status: &mut Status, members: &BTreeMap<String, Participant>, input: &RolloutInput<'_>) {
    let mut known: BTreeMap<_, _> = status.clusters.drain(..).map(|member| (member.name.clone(), member)).collect();
    // An unusable object does not say where it is placed.
    known.retain(|name, _| input.blocked.is_some() || members.contains_key(name));
    for (name, participant) in members {
        let member = known.entry(name.clone()).or_insert_with(|| {
            let mut member = MemberProgress::default();
            (member.name, member.revision) = (name.clone(), revision_of_stage(status, &participant.stage));
            if member.revision == status.revision {
                give(&mut member, status.revision, Start::Normal, input.now);
                member.ahead = !is_stable(status);
            }
            member
        });
        member.stage.clone_from(&participant.stage);
    }
    status.clusters = known.into_values().collect();
}

fn criteria(status: &Status, stage: &Stage, input: &RolloutInput<'_>) -> Criteria {
    let may_lag = |member: &MemberProgress| Some(input.members?.get(&member.name)?.coverage.may_lag);
    let soak = match in_stage(status, stage).any(|member| may_lag(member) == Some(true)) {
        true => stage.soak.max(REACTION_TIME),
        false => stage.soak,
    };
    Criteria {
        revision: status.revision,
        on_trial: !is_stable(status),
        soak: if is_known_good(status) { SignedDuration::ZERO } else { soak },
        deadline: input.rules.deadline,
        listening_since: input.listening_since,
        now: input.now,
    }
}

/// Updates each member's state, and records the first failure of a revision on trial.
fn update_members(status: &mut Status, members: &BTreeMap<String, Participant>, input: &RolloutInput<'_>) {
    let mut failure = None;
    for stage in &input.rules.stages {
        let criteria = criteria(status, stage, input);
        for member in status.clusters.iter_mut().filter(|member| member.stage == stage.name) {
            // The copies that are left out may be the ones that fail.
            let seen = members
                .get(&member.name)
                .filter(|seen| seen.state != DeliveryState::Healthy || input.blocked.is_none());
            if let Some(cause) = seen.and_then(|seen| criteria.update(member, &seen.state)) {
                failure.get_or_insert(format!("revision {} failed in {}: {cause}", member.revision, member.name));
            }
        }
    }
    if let Some(failure) = failure.filter(|_| !is_stable(status) && status.failure.is_none()) {
        status.failure = Some(shorten(&failure, FAILURE_BYTES));
        set_outcome(status, status.revision, |_| Some(Outcome::Failed));
    }
}

/// Returns members that are away to the stable revision. Such a member may not have got its revision yet, and must not
/// get a failed or abandoned one on its return.
fn recall_from_absent(status: &mut Status) {
    let (is_halted, revision, stable) = (is_halted(status), status.revision, status.stable_revision);
    for member in status.clusters.iter_mut().filter(|member| member.ahead && is_away(member)) {
        if is_halted || member.revision != revision {
            (member.revision, member.ahead) = (stable, false);
        }
    }
}

/// Begins the run that an undo or a retry asks for.
fn follow_requests(status: &mut Status, RolloutInput { requests, now, .. }: &RolloutInput<'_>) {
    if let Some(revision) = valid_undo(requests, status) {
        let undone = |outcome: Option<Outcome>| outcome.filter(|it| *it == Outcome::Failed).or(Some(Outcome::Undone));
        if revision < status.revision {
            set_outcome(status, status.revision, undone);
        }
        if revision == status.stable_revision { roll_back(status, *now) } else { begin(status, revision, *now) }
    } else if requests.retry {
        begin(status, status.latest_revision, *now);
    }
}

/// Opens stages and gives members their turn, as far as the rules allow.
fn proceed(status: &mut Status, members: &BTreeMap<String, Participant>, input: &RolloutInput<'_>) {
    if is_stable(status) {
        return input.rules.stages.iter().for_each(|stage| take_turns(status, stage, members, input.now));
    }
    if has_no_audience(status, input) {
        return;
    }
    for stage in &input.rules.stages {
        if needs_approval(status, stage) && input.requests.promote.as_ref() != Some(&stage.name) {
            return;
        }
        if !status.open_stages.contains(&stage.name) {
            status.open_stages.push(stage.name.clone());
        }
        take_turns(status, stage, members, input.now);
        if !is_through(status, stage, input.rules) {
            return;
        }
        if lack_of_proof(status, stage, input).is_some() && !is_waived(status, stage, input.requests) {
            return;
        }
        if !status.passed_stages.contains(&stage.name) {
            status.passed_stages.push(stage.name.clone());
        }
    }
    finish_run(status, input.now);
}

/// Whether a person lets the stage pass without proof. The approval of an empty stage can have meant nothing else.
fn is_waived(status: &Status, stage: &Stage, requests: &Requests) -> bool {
    let is_unambiguous = !stage.approval || in_stage(status, stage).next().is_none();
    let names_stage = |argument: &String| is_unambiguous && *argument == stage.name;
    requests
        .promote
        .as_ref()
        .is_some_and(|argument| names_stage(argument) || *argument == promotion(status, &stage.name))
}

pub(super) fn needs_approval(status: &Status, stage: &Stage) -> bool {
    stage.approval && !is_known_good(status) && !status.open_stages.contains(&stage.name)
}

pub(super) fn is_away(member: &MemberProgress) -> bool {
    matches!(member.state, MemberState::Unreachable | MemberState::Paused)
}

pub(super) fn is_unavailable(member: &MemberProgress, members: &BTreeMap<String, Participant>) -> bool {
    !is_in_flight(member)
        && members.get(&member.name).is_some_and(|it| it.state != DeliveryState::Healthy && !it.excused)
}

/// Whether every member of the stage is done or away. Members that are away do not delay a stage, but they prove
/// nothing either. So a stage that others rely on needs one that is done, and so does the rollout as a whole.
pub(super) fn is_through(status: &Status, stage: &Stage, rules: &Rules) -> bool {
    let is_done = |member: &MemberProgress| member.state == MemberState::Done && !has_lapsed(member);
    let mut later = rules.stages_after(stage);
    let is_proven = in_stage(status, stage).next().is_none()
        || in_stage(status, stage).any(is_done)
        || (later.all(|each| in_stage(status, each).next().is_none()) && status.clusters.iter().any(is_done));
    is_proven && in_stage(status, stage).all(|member| is_done(member) || is_away(member))
}

/// Gives the revision to as many waiting members of the stage as `maxConcurrent` allows.
fn take_turns(status: &mut Status, stage: &Stage, members: &BTreeMap<String, Participant>, now: Timestamp) {
    let counted = in_stage(status, stage).filter(|member| members.get(&member.name).is_some_and(|it| !it.excused));
    let limit = stage.limit(counted.count());
    let mut in_flight = in_stage(status, stage).filter(|member| is_in_flight(member)).count();
    let mut unavailable = in_stage(status, stage).filter(|member| is_unavailable(member, members)).count();
    let absent = in_stage(status, stage).filter(|member| is_away(member) && is_unavailable(member, members)).count();

    let (revision, on_trial) = (status.revision, !is_stable(status));
    let waits = |member: &&mut MemberProgress| member.stage == stage.name && member.state == MemberState::Waiting;
    let seen = status.clusters.iter_mut().filter(waits).filter_map(|it| Some((&members.get(&it.name)?.state, it)));
    let mut waiting: Vec<_> = seen.filter(|(state, _)| **state != DeliveryState::Unknown).collect();
    waiting.sort_by_key(|(state, member)| (!member.ahead, **state == DeliveryState::Healthy));
    for (state, member) in waiting {
        // Updating one that is down takes nothing more down. One that progresses may be taking over an absent one's
        // load.
        let (is_down, has_failed) =
            (*state != DeliveryState::Healthy, matches!(state, DeliveryState::Failed(_) | DeliveryState::Refused(_)));
        let others = match (has_failed, is_down) {
            (true, _) => 0,
            (_, true) => absent,
            _ => unavailable,
        };
        if in_flight + others < limit {
            (in_flight, unavailable) = (in_flight + 1, unavailable.saturating_sub(is_down.into()));
            give(member, revision, if has_failed { Start::Recovering } else { Start::Normal }, now);
            member.ahead = on_trial;
        }
    }
}
