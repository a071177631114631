//! Which revision each member is given, going by a policy's stored status.

use std::collections::BTreeMap;

use federation_crds::rollout::{Phase, RolloutPolicyStatus as Status};

use super::{
    content::{has_counts, unstaged_part, with_counts},
    describe::cannot_record_edits,
    history::oldest,
    revisions::{RevisionCache, Selected},
    rules::Rules,
    run::revision_of_stage,
    variants::{DeletionProgress, MemberRevision, Release, Variants},
};
use crate::{
    common::{ReadyCondition, Reason},
    fleet::Cluster,
    schedule::{Selection, check_spread},
    source::{Spec, decode_spec},
};

/// The revision of each member under one policy, with the revisions' content.
///
/// It has only what matters to an object, since each change to it has all the policy's objects planned again.
#[derive(PartialEq)]
pub struct RevisionAssignments {
    policy: String,
    revisions: RevisionCache,
    rules: Option<Rules>,
    by_member: BTreeMap<String, i64>,
    /// The revision of each open stage, for members that status does not list yet.
    by_stage: BTreeMap<String, i64>,
    stable: i64,
    latest: i64,
    oldest: i64,
    phase: Option<Phase>,
    /// Why the rollout has stopped or turned back.
    failure: Option<String>,
    /// No edit gets into a revision until a person acts.
    is_jammed: bool,
}

impl RevisionAssignments {
    /// Reads the assignments from a stored status. `rules` is `None` for a policy that cannot be followed.
    pub fn new(policy: &str, status: &Status, rules: Option<Rules>, revisions: RevisionCache) -> Self {
        let has_failed = matches!(status.phase, Some(Phase::Failed | Phase::RollingBack | Phase::RolledBack));
        let cause = || match status.phase {
            Some(Phase::Failed) => status.message.clone(),
            _ => status.failure.clone().unwrap_or_else(|| format!("revision {} was undone", status.latest_revision)),
        };
        Self {
            policy: policy.into(),
            revisions,
            rules,
            by_member: status.clusters.iter().map(|member| (member.name.clone(), member.revision)).collect(),
            by_stage: status.open_stages.iter().map(|name| (name.clone(), revision_of_stage(status, name))).collect(),
            stable: status.stable_revision,
            latest: status.latest_revision,
            oldest: oldest(status),
            phase: status.phase,
            is_jammed: cannot_record_edits(status),
            failure: has_failed.then(cause),
        }
    }

    /// The assignments in a later status of the same policy. The cached revisions are kept, since a revision never
    /// changes.
    pub fn refreshed(&self, status: &Status, rules: Option<Rules>) -> Self {
        Self::new(&self.policy, status, rules, self.revisions.clone())
    }

    /// The revision that the member is given.
    pub fn revision_of(&self, member: &Cluster) -> i64 {
        let of_stage = || self.by_stage.get(self.rules.as_ref()?.stage_of(&member.labels));
        self.by_member.get(&*member.name).or_else(of_stage).copied().unwrap_or(self.stable)
    }

    /// Whether a revision has the object, so that what it was before no longer matters.
    pub fn has(&self, object: &Selected) -> bool {
        self.revisions.has(object)
    }

    /// The spec that each member gets of the object. `live` is the declared spec with any split in it, and `members`
    /// are those that `selection` places it on.
    pub fn variants<'a>(
        &self,
        object: &Selected,
        live: &Spec,
        selection: &Selection,
        members: impl Iterator<Item = &'a Cluster>,
    ) -> Variants {
        let mut by_revision = BTreeMap::<i64, Vec<&Cluster>>::new();
        members.for_each(|member| by_revision.entry(self.revision_of(member)).or_default().push(member));
        let mut earlier = BTreeMap::new();
        let is_on_trial = self.latest != self.stable && self.revisions.differs(object, self.stable, self.latest);
        let mut release = Release {
            is_proven: self.revisions.is_current(object, self.stable),
            changed_in: is_on_trial.then_some(self.latest),
            deletion: object.is_deleted.then(|| self.deletion(object)),
            is_returning: self.revisions.is_returning(object),
            ..Release::unplanned(&self.policy)
        };
        // A preference that was deleted with its workload may have left no counts, and the template's are no
        // substitute.
        let count_path = self.revisions.count_path(object);
        let has_lost_counts = object.is_deleted && count_path.is_some_and(|path| !has_counts(live, path));
        for (revision, members) in by_revision {
            let is_behind = !self.revisions.is_current(object, revision);
            release
                .members
                .extend(members.iter().map(|member| (member.name.clone(), MemberRevision { revision, is_behind })));
            if is_behind {
                // The limits may refuse what they refused when it was declared. That must not stop a later revision.
                let usable = self.revisions.spec(object, revision).filter(|_| !has_lost_counts).and_then(|json| {
                    let spec = with_counts(decode_spec(json).ok()?, live, count_path);
                    check_spread(json.len(), &spec, selection, members.iter().copied()).ok().map(|()| spec)
                });
                earlier.insert(revision, usable);
            }
        }
        release.condition = self.condition(object, !earlier.is_empty());
        Variants { earlier, release: release.into() }
    }

    /// What a tombstone keeps of a deleted object's spec, which has any split in it. The revisions have the rest.
    pub fn unstaged_part(&self, object: &Selected, spec: &Spec) -> Spec {
        unstaged_part(spec, self.revisions.count_path(object))
    }

    fn deletion(&self, object: &Selected) -> DeletionProgress {
        match self.revisions.deleted_in(object) {
            None => DeletionProgress::Unrecorded,
            Some(first) if first <= self.oldest => DeletionProgress::Final,
            Some(_) => DeletionProgress::Recorded,
        }
    }

    /// What the rollout adds to the object's `Ready` condition.
    fn condition(&self, object: &Selected, is_behind: bool) -> Option<ReadyCondition> {
        let policy = format!("RolloutPolicy {:?}", self.policy);
        let waiting =
            |words: &str| Some(ReadyCondition::waiting(Reason::RolloutPending.as_str(), format!("{policy} {words}")));
        match (self.phase, &self.failure) {
            // An edit after a failure is a new attempt, and must not be reported as failed.
            _ if is_behind && !self.is_jammed && !self.revisions.is_current(object, self.latest) => {
                waiting(if object.is_deleted {
                    "is about to release this deletion"
                } else {
                    "is about to release this edit"
                })
            }
            (Some(Phase::Failed), Some(cause)) => {
                Some(ReadyCondition::stalled("RolloutFailed", format!("{policy} has stopped: {cause}")))
            }
            (_, Some(cause)) if is_behind => Some(ReadyCondition::stalled(
                "RolledBack",
                format!("{policy} keeps the fleet behind this spec: {cause}"),
            )),
            (Some(Phase::AwaitingApproval), _) => waiting("waits for `federation rollout promote`"),
            (Some(Phase::Paused), _) => waiting("is paused"),
            (Some(Phase::Progressing | Phase::RollingBack), _) => waiting("is updating members"),
            _ if is_behind => waiting("has members that are yet to catch up"),
            _ => None,
        }
    }
}
