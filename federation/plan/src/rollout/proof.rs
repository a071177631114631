//! Whether a stage can prove anything about a revision to the stages after it.

use std::collections::BTreeMap;

use federation_crds::rollout::{MemberProgress, MemberState, RolloutPolicyStatus as Status};

use super::{
    coverage::{Activity, Coverage},
    input::{Participant, RolloutInput},
    rules::Stage,
    run::{in_stage, is_known_good},
};

/// Why a stage proves nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Lack {
    Member,
    Copy,
    Replica,
}

/// What keeps the stage from passing without a person's word, once its members are through. A stage counts as the last,
/// and needs no proof, if the revision changes nothing in any later one.
pub(super) fn lack_of_proof(status: &Status, stage: &Stage, input: &RolloutInput<'_>) -> Option<Lack> {
    if stage.optional || is_known_good(status) || status.passed_stages.contains(&stage.name) {
        return None;
    }
    let members = input.members?;
    let coverage_of = |name: &str| Some(members.get(name)?.coverage);
    let later = input.rules.stages_after(stage).flat_map(|later| in_stage(status, later));
    let later = later.filter_map(|member| coverage_of(&member.name)).fold(Coverage::default(), Coverage::merge);
    let done = in_stage(status, stage).filter(|member| member.state == MemberState::Done);
    let own = done.filter_map(|member| coverage_of(&member.name)).fold(Coverage::default(), Coverage::merge);
    let is_staffed = || input.fleet.iter().any(|member| input.rules.stage_of(&member.labels) == stage.name);

    later.changed?;
    match own.changed {
        None if !is_staffed() => Some(Lack::Member),
        None => Some(Lack::Copy),
        Some(Activity::Idle) => Some(Lack::Replica),
        // A ConfigMap proves little where nothing runs that reads it.
        Some(Activity::Active) => {
            (later.workloads == Some(Activity::Active) && own.workloads != later.workloads).then_some(Lack::Replica)
        }
    }
}

/// Whether the revision on trial changes nothing in any member, as when its objects are placed nowhere. It must not
/// become the stable one, or a later placement would give it to every stage at once.
pub(super) fn has_no_audience(status: &Status, input: &RolloutInput<'_>) -> bool {
    let is_untouched =
        |members: &BTreeMap<String, Participant>| members.values().all(|it| it.coverage.changed.is_none());
    let is_in_step = |member: &MemberProgress| [status.stable_revision, status.revision].contains(&member.revision);
    input.rules.selector.is_some()
        && !is_known_good(status)
        && input.members.is_some_and(is_untouched)
        && status.clusters.iter().all(is_in_step)
}
