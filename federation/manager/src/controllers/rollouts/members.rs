//! Sums up each member from what the sync controllers have found of its copies.

use std::{collections::BTreeMap, sync::Arc};

use federation_crds::rollout::RolloutPolicyStatus;
use federation_plan::{
    index::{Group, GroupCopies, Index, IndexedCopy},
    rollout::{
        CopyHealth, Coverage, DeliveryState, Participant, PlacedObject, RevisionAssignments, RevisionCache, Rules,
    },
};
use federation_runtime::Key;

use crate::shared::{
    fleet::{Connectivity, RegisteredMember},
    members::FleetSnapshot,
    rollouts::{CopyReport, DeliveryReport, IndexEntry},
};

pub(super) type Participants = BTreeMap<String, Participant>;

/// What a member's part in a rollout depends on.
#[derive(Clone, Copy)]
pub(super) struct MemberContext<'a> {
    pub fleet: &'a FleetSnapshot,
    pub rules: &'a Rules,
    /// The policy's status, as it is stored.
    pub status: &'a RolloutPolicyStatus,
    /// The assignments of that status.
    pub assignments: &'a RevisionAssignments,
}

impl MemberContext<'_> {
    /// The members on which any of the objects is placed. `None` while an object has no report.
    ///
    /// `next` is the status that this reconcile is making, which may have a new revision, and `revisions` belongs to
    /// it.
    pub fn participants(
        &self,
        policy_uid: &str,
        entries: &[&IndexEntry],
        next: &RolloutPolicyStatus,
        revisions: &RevisionCache,
    ) -> Option<Participants> {
        let mut coverage = BTreeMap::<&str, Coverage>::new();
        let (mut index, group) = (Index::default(), Group::Rollout(policy_uid.into()));
        for entry in entries {
            let (kind, name) = (&entry.type_name, &entry.planned.object.name);
            let copies = &entry.report.as_ref()?.copies;
            let is_changed = revisions.differs(&entry.planned.object, next.stable_revision, next.revision);
            let is_workload = copies.iter().any(|copy| copy.has_replicas.is_some());
            for CopyReport { member, revision, state, has_replicas, may_lag, .. } in copies {
                let is_idle = *has_replicas == Some(false);
                coverage.entry(member).or_default().add(PlacedObject {
                    is_changed,
                    is_workload,
                    is_idle,
                    may_lag: *may_lag,
                });
                index.insert(group.clone(), member, IndexedCopy { kind, name, revision: *revision, state });
            }
        }
        let participant = |(name, copies): (&Arc<str>, &GroupCopies)| {
            let registered = self.fleet.get(&Key::new(None, name))?;
            let given = self.assignments.revision_of(&registered.cluster);
            let is_passed_over = registered.cluster.paused && given != self.status.revision;
            let state = is_passed_over
                .then(paused)
                .or_else(|| unavailability(registered))
                .or(copies.state_at(given).cloned())?;
            let coverage = *coverage.get(&**name)?;
            Some((
                name.to_string(),
                Participant { coverage, excused: is_passed_over, ..self.participant(registered, state) },
            ))
        };
        Some(index.members(&group).filter_map(participant).collect())
    }

    pub fn participant(&self, registered: &RegisteredMember, state: DeliveryState) -> Participant {
        let stage = self.rules.stage_of(&registered.cluster.labels).into();
        Participant { stage, state, excused: false, coverage: Coverage::FULL }
    }
}

/// Every copy that the sync controllers have reported on.
pub(super) fn healths<'a>(entries: &[&'a IndexEntry]) -> Vec<CopyHealth<'a>> {
    let mut healths = Vec::new();
    for DeliveryReport { object, copies, .. } in entries.iter().filter_map(|entry| entry.report.as_deref()) {
        healths.extend(copies.iter().map(|copy| CopyHealth { object, state: &copy.state, health: copy.health }));
    }
    healths
}

pub(super) fn paused() -> DeliveryState {
    DeliveryState::Paused("its KubeFedCluster is paused".into())
}

/// Why nothing can be asked of the member now.
pub(super) fn unavailability(registered: &RegisteredMember) -> Option<DeliveryState> {
    match &registered.connectivity {
        Connectivity::Probing => Some(DeliveryState::Unknown),
        Connectivity::Down(reason) => Some(DeliveryState::Unreachable(format!("the member is not ready ({reason})"))),
        Connectivity::Up { .. } => None,
    }
}
