//! Whether a stage can prove anything about a revision to the stages after it.

use std::collections::BTreeMap;

use federation_crds::rollout::{MemberProgress, MemberState};

use super::{
    Participant, RolloutInput, Status,
    advance::{in_stage, is_known_good},
    rules::Stage,
};

/// How much of a revision one member's copies put to the test.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Coverage {
    /// Among the objects that the revision changes.
    changed: Option<Activity>,
    /// Among the objects that have replicas, whether or not the revision changes them.
    workloads: Option<Activity>,
    /// The health of some changed object may be from before the change.
    pub(super) may_lag: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Activity {
    /// Every copy is at no replicas.
    Idle,
    Active,
}

/// An object that is placed on a member, as far as [`Coverage`] is concerned.
#[derive(Clone, Copy, Debug)]
pub struct PlacedObject {
    /// The revision on trial differs from the stable one in this object.
    pub is_changed: bool,
    /// Its copy in some member has a number of replicas.
    pub is_workload: bool,
    /// Its copy in this member is known to have none.
    pub is_idle: bool,
    /// The status of its copy in this member does not show that a controller has seen the last write.
    pub may_lag: bool,
}

/// Why a stage proves nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Lack {
    Member,
    Copy,
    Replica,
}

impl Coverage {
    /// Of a member that runs what the revision changes.
    pub const FULL: Self = Self { changed: Some(Activity::Active), workloads: Some(Activity::Active), may_lag: false };

    pub fn add(&mut self, object: PlacedObject) {
        let activity = if object.is_idle { Activity::Idle } else { Activity::Active };
        self.changed = self.changed.max(object.is_changed.then_some(activity));
        self.workloads = self.workloads.max(object.is_workload.then_some(activity));
        self.may_lag |= object.is_changed && object.may_lag;
    }

    fn merge(self, other: Self) -> Self {
        Self {
            changed: self.changed.max(other.changed),
            workloads: self.workloads.max(other.workloads),
            may_lag: self.may_lag || other.may_lag,
        }
    }
}

/// What keeps the stage from passing without a person's word, once its members are through. A stage counts as the last,
/// and needs no proof, if the revision changes nothing in any later one.
pub(super) fn lack_of_proof(status: &Status, stage: &Stage, facts: &RolloutInput<'_>) -> Option<Lack> {
    if stage.optional || is_known_good(status) || status.passed_stages.contains(&stage.name) {
        return None;
    }
    let members = facts.members?;
    let coverage_of = |name: &str| Some(members.get(name)?.coverage);
    let later = facts.rules.stages_after(stage).flat_map(|later| in_stage(status, later));
    let later = later.filter_map(|member| coverage_of(&member.name)).fold(Coverage::default(), Coverage::merge);
    let done = in_stage(status, stage).filter(|member| member.state == MemberState::Done);
    let own = done.filter_map(|member| coverage_of(&member.name)).fold(Coverage::default(), Coverage::merge);
    let is_staffed = || facts.fleet.iter().any(|member| facts.rules.stage_of(&member.labels) == stage.name);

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
pub(super) fn has_no_audience(status: &Status, facts: &RolloutInput<'_>) -> bool {
    let is_untouched =
        |members: &BTreeMap<String, Participant>| members.values().all(|it| it.coverage.changed.is_none());
    let is_in_step = |member: &MemberProgress| [status.stable_revision, status.revision].contains(&member.revision);
    facts.rules.selector.is_some()
        && !is_known_good(status)
        && facts.members.is_some_and(is_untouched)
        && status.clusters.iter().all(is_in_step)
}
