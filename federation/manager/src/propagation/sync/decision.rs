//! What the controller keeps for one federated object, and what was last decided for it.

use std::{collections::BTreeSet, sync::Arc};

use federation_crds::federated::{Baseline, ClusterBaseline, FederatedStatus};
use federation_plan::{
    Problem, Reason,
    inventory::InventoryState,
    render::SourceMark,
    rollout::{Release, Unreleased},
    source::ChosenBy,
    status::{Departure, is_released},
};
use federation_runtime::{Priority, Version};
use tokio::time::Instant;

use super::tombstones::StagedDeletion;
use crate::shared::federated::{Declared, HostObject};

pub(super) struct Tracked {
    pub object: HostObject,
    /// `None` until the first dispatch, which reads the ledger from the stored status.
    pub decision: Option<Decision>,
    /// The decision is for the object as it is now. Until then, nothing is written to the host.
    pub decided: bool,
    /// The last spec that every member was given. A RolloutPolicy that takes the object on starts from it.
    pub released: Option<Arc<str>>,
    /// It has been seen from its creation on, has inherited nothing, and has had no copy outside a RolloutPolicy.
    pub is_new: bool,
    /// The last generation after which the namespace's policies have been listed.
    pub confirmed_generation: i64,
    /// The last generation for which that list has been asked for, so that no edit asks twice.
    pub asked_generation: i64,
    /// The version that it had when the list in progress began, until that list has shown it.
    pub unlisted: Option<Version>,
    /// It was read ahead of the first list, which may so bring earlier states, as may the watch after it.
    pub is_ahead: bool,
    /// Its CRD is being deleted, so it goes and its copies stay.
    pub abandoned: bool,
    /// Since when a status write has been put off for results that are due.
    pub waiting_since: Option<Instant>,
    /// Since when it has waited for its FederatedNamespace to get our finalizer.
    pub awaiting_namespace_since: Option<Instant>,
    /// The version at which a status write has gone unanswered. While that is the object's, the write may yet land.
    pub unanswered: Option<Version>,
    /// Since when a removal has waited for a verdict.
    pub removing_since: Option<Instant>,
    /// Calls to the host that failed in a row.
    pub failures: u32,
}

impl Tracked {
    pub fn new(object: HostObject) -> Self {
        Self {
            is_new: !object.has_finalizer() && object.status().observed_generation.is_none_or(|it| it <= 0),
            confirmed_generation: 0,
            asked_generation: 0,
            object,
            decision: None,
            decided: false,
            released: None,
            unlisted: None,
            is_ahead: false,
            abandoned: false,
            waiting_since: None,
            awaiting_namespace_since: None,
            unanswered: None,
            removing_since: None,
            failures: 0,
        }
    }

    /// Whether the list or the watch is behind what was read ahead, in showing the object at this version.
    pub fn is_ahead_of(&self, version: Version) -> bool {
        self.is_ahead && !version.supersedes(self.object.version)
    }

    /// Until the first decision, only status can tell.
    pub fn recall_release(&mut self, status: &FederatedStatus) {
        let Declared { generation, deleting, .. } = self.object.declared;
        if self.decision.is_none() && !deleting && is_released(status, generation) {
            self.released = Some(self.object.declared.spec.clone());
        }
    }

    /// These members have left. The ledger knows nothing of any that join under their names.
    pub fn forget_members(&mut self, names: &BTreeSet<Arc<str>>) {
        if let Some(decision) = self.decision.as_mut().filter(|_| !names.is_empty()) {
            decision.members.retain(|decided| !names.contains(&decided.member));
        }
    }
}

pub(super) struct Decision {
    /// Each dispatch makes a new one, so its address also tells whether a permit is still for this decision.
    pub source: Arc<SourceMark>,
    pub priority: Priority,
    pub needs_finalizer: bool,
    pub failure: Option<Box<Problem>>,
    pub remark: Option<Box<str>>,
    pub chosen_by: ChosenBy,
    /// `None` keeps the one in status.
    pub baseline: Option<Arc<Baseline>>,
    /// The baseline waits for a member's copy to go, and then needs a new plan.
    pub is_baseline_behind: bool,
    /// The release counts a member that a slip leaves out. The next status may end the slip, and then needs a new plan.
    pub expects_member_back: bool,
    /// Those that are not empty, sorted by member. Most members have none, so they are kept out of the pairs.
    pub member_baselines: Vec<(Arc<str>, ClusterBaseline)>,
    /// The placement asks for no member.
    pub is_nowhere: bool,
    /// Under a RolloutPolicy.
    pub release: Option<Arc<Release>>,
    pub staged_deletion: Option<Arc<StagedDeletion>>,
    /// After it has left a RolloutPolicy before its spec was through.
    pub unreleased: Option<Arc<Unreleased>>,
    /// The members that were asked for or may hold a copy, sorted by name.
    pub members: Vec<MemberDecision>,
    pub pause: Option<Box<Pause>>,
}

/// A time in which the members' answers are not gone through one by one.
pub(super) struct Pause {
    /// Its answer ends the lull early.
    pub member: Option<Arc<str>>,
    pub until: Instant,
}

impl Decision {
    pub fn gives_spec_to_all(&self) -> bool {
        self.failure.is_none()
            && self.unreleased.is_none()
            && self.release.as_ref().is_none_or(|release| release.is_whole())
    }

    pub fn may_have_copies(&self) -> bool {
        self.members.iter().any(|decided| decided.inventory != InventoryState::Clear)
    }

    pub fn member_mut(&mut self, member: &str) -> Option<&mut MemberDecision> {
        let place = self.members.binary_search_by(|decided| (*decided.member).cmp(member)).ok()?;
        self.members.get_mut(place)
    }

    pub fn must_record_first(&self) -> bool {
        self.members.iter().any(|decided| matches!(decided.intent, Intent::RecordFirst))
    }
}

pub(super) struct MemberDecision {
    pub member: Arc<str>,
    pub intent: Intent,
    pub inventory: InventoryState,
    /// A manager that took over now would count the member as a possible holder.
    pub recorded: bool,
    /// Why the gate gave no permit, or why the intent is `Undeliverable`.
    pub refusal: Option<Box<Refusal>>,
}

#[derive(Clone)]
pub(super) struct Refusal {
    pub problem: Problem,
    /// Only a new decision can end it, so the gate need not be asked again.
    pub is_final: bool,
}

impl From<Problem> for Refusal {
    fn from(problem: Problem) -> Self {
        Self { problem, is_final: false }
    }
}

pub(super) enum Intent {
    Present,
    /// Wanted, but the order only compares the copy with the manifest. The refusal is the hold for one that differs.
    Compare,
    /// Wanted, but it runs once and has run there before. Any copy stays as it is.
    Ran {
        succeeded: bool,
    },
    /// Wanted, but the order waits until status lists the member.
    RecordFirst,
    /// Wanted, but there is nothing to send or nowhere to send it. Any copy stays as it is.
    Undeliverable,
    /// Nobody can tell whether it is wanted. Any copy stays as it is.
    Frozen,
    Absent {
        /// Why the member gets no copy although the object asks for it by name, or that a staged deletion has taken it.
        denied: Option<Reason>,
        departure: Departure,
        /// The pair's refusal is a hold that status keeps even if the member has no copy.
        stays_listed: bool,
    },
}
