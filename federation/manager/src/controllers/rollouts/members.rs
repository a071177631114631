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
    fleet::{Link, Registered},
    members::Members,
    rollouts::{CopyFinding, Entry, Findings},
};

pub(super) type Participants = BTreeMap<String, Participant>;

/// What a member is judged by.
#[derive(Clone, Copy)]
pub(super) struct Outlook<'a> {
    pub fleet: &'a Members,
    pub rules: &'a Rules,
    /// As it is stored.
    pub status: &'a RolloutPolicyStatus,
    /// Of that status.
    pub grants: &'a RevisionAssignments,
}

impl Outlook<'_> {
    /// The members on which any of the objects is placed. `None` while one has not been heard of.
    ///
    /// `next` is the status that this pass is making, which may have a new revision, and `library` belongs to it.
    pub fn holders(
        &self,
        policy_uid: &str,
        entries: &[&Entry],
        next: &RolloutPolicyStatus,
        library: &RevisionCache,
    ) -> Option<Participants> {
        let mut coverage = BTreeMap::<&str, Coverage>::new();
        let (mut index, group) = (Index::default(), Group::Rollout(policy_uid.into()));
        for entry in entries {
            let (kind, name) = (&entry.type_name, &entry.posting.object.name);
            let copies = &entry.findings.as_ref()?.copies;
            let is_changed = library.differs(&entry.posting.object, next.stable_revision, next.revision);
            let is_workload = copies.iter().any(|copy| copy.has_replicas.is_some());
            for CopyFinding { member, revision, sight, has_replicas, may_lag, .. } in copies {
                let is_idle = *has_replicas == Some(false);
                coverage.entry(member).or_default().add(PlacedObject {
                    is_changed,
                    is_workload,
                    is_idle,
                    may_lag: *may_lag,
                });
                index.insert(group.clone(), member, IndexedCopy { kind, name, revision: *revision, state: sight });
            }
        }
        let participant = |(name, copies): (&Arc<str>, &GroupCopies)| {
            let registered = self.fleet.get(&Key::new(None, name))?;
            let given = self.grants.revision_of(&registered.member);
            let is_passed_over = registered.member.paused && given != self.status.revision;
            let sight = absence(registered, is_passed_over).or(copies.state_at(given).cloned())?;
            let coverage = *coverage.get(&**name)?;
            Some((name.to_string(), Participant { coverage, ..self.participant(registered, sight, is_passed_over) }))
        };
        Some(index.members(&group).filter_map(participant).collect())
    }

    pub fn participant(&self, registered: &Registered, sight: DeliveryState, excused: bool) -> Participant {
        let stage = self.rules.stage_of(&registered.member.labels).into();
        Participant { stage, state: sight, excused, coverage: Coverage::FULL }
    }
}

/// Every copy that the sync controllers have reported on.
pub(super) fn healths<'a>(entries: &[&'a Entry]) -> Vec<CopyHealth<'a>> {
    let mut healths = Vec::new();
    for Findings { object, copies, .. } in entries.iter().filter_map(|entry| entry.findings.as_deref()) {
        healths.extend(copies.iter().map(|copy| CopyHealth { object, state: &copy.sight, health: copy.health }));
    }
    healths
}

/// Why nothing can be asked of the member now.
pub(super) fn absence(registered: &Registered, is_paused: bool) -> Option<DeliveryState> {
    match &registered.link {
        _ if is_paused => Some(DeliveryState::Paused("its KubeFedCluster is paused".into())),
        Link::Probing => Some(DeliveryState::Unknown),
        Link::Down(reason) => Some(DeliveryState::Unreachable(format!("the member is not ready ({reason})"))),
        Link::Up { .. } => None,
    }
}
