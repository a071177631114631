//! What was last decided for one federated object.

use std::{collections::BTreeMap, sync::Arc};

use federation_crds::federated::{Baseline, ClusterBaseline, FederatedSpec};
use federation_plan::{
    Problem, Reason,
    inventory::InventoryState,
    render::SourceMark,
    rollout::{Release, RevisionAssignments, Selected, Unreleased},
    source::ChosenBy,
    status::Departure,
};
use federation_runtime::{ApiError, Key, Priority};
use tokio::time::Instant;

use crate::{host::Host, shared::rollouts::Policy};

/// The result of planning one object. It is all that is kept of the plan.
pub struct Decision {
    /// The mark that our writes leave on a copy. Each decision allocates its own, so its address also tells whether a
    /// review is still for this decision.
    pub source: Arc<SourceMark>,
    pub priority: Priority,
    pub needs_finalizer: bool,
    pub failure: Option<Box<Problem>>,
    pub remark: Option<Box<str>>,
    pub chosen_by: ChosenBy,
    /// The baseline for the next status. `None` keeps the stored one.
    pub baseline: Option<Arc<Baseline>>,
    /// The baseline waits for a member's copy to go, and then needs a new plan.
    pub is_baseline_behind: bool,
    /// The release counts a member that a slip leaves out. The next status may end the slip, and then needs a new plan.
    pub expects_member_back: bool,
    /// The members' baselines that are not empty, sorted by member. Most members have none, so they are kept out of
    /// `members`.
    pub member_baselines: Vec<(Arc<str>, ClusterBaseline)>,
    /// The placement asks for no member.
    pub is_nowhere: bool,
    /// Which revision each member gets, if a RolloutPolicy selects the object.
    pub release: Option<Arc<Release>>,
    pub staged_deletion: Option<Arc<StagedDeletion>>,
    /// Set if the object has left a RolloutPolicy before its spec had reached every member.
    pub unreleased: Option<Arc<Unreleased>>,
    /// The members that were asked for or may hold a copy, sorted by name.
    pub members: Vec<MemberDecision>,
    /// While it lasts, the members' results are not gathered.
    pub pause: Option<Box<Pause>>,
}

/// A time in which the members' results are not gone through one by one.
pub struct Pause {
    /// The member whose result ends the pause early.
    pub member: Option<Arc<str>>,
    pub until: Instant,
}

impl Decision {
    /// A decision that concerns no member yet.
    pub fn new(source: Arc<SourceMark>, priority: Priority) -> Self {
        Self {
            source,
            priority,
            needs_finalizer: false,
            failure: None,
            remark: None,
            chosen_by: ChosenBy::Nothing,
            baseline: None,
            is_baseline_behind: false,
            expects_member_back: false,
            member_baselines: Vec::new(),
            is_nowhere: false,
            release: None,
            staged_deletion: None,
            unreleased: None,
            members: Vec::new(),
            pause: None,
        }
    }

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

/// The part of a decision that concerns one member.
pub struct MemberDecision {
    pub member: Arc<str>,
    pub intent: Intent,
    pub inventory: InventoryState,
    /// The stored status lists the member, so a manager that took over now would look for a copy there.
    pub recorded: bool,
    /// Why a review gave no permit, or why the intent is `Undeliverable`.
    pub refusal: Option<Box<Refusal>>,
}

/// Why a member does not get what the object asks for.
#[derive(Clone)]
pub struct Refusal {
    pub problem: Problem,
    /// Only a new decision can end the refusal, so the review need not be repeated.
    pub is_final: bool,
}

impl From<Problem> for Refusal {
    fn from(problem: Problem) -> Self {
        Self { problem, is_final: false }
    }
}

/// What is meant to become of the copy in one member.
pub enum Intent {
    /// The copy is to equal its manifest.
    Present,
    /// The member only compares its copy with the manifest. The refusal is the hold for a copy that differs.
    Compare,
    /// The object runs once, and has run in this member before. Any copy stays as it is.
    Ran { succeeded: bool },
    /// The member gets its desired state only once the stored status lists it.
    RecordFirst,
    /// The object is placed on the member, but there is no manifest or no such member. Any copy stays as it is.
    Undeliverable,
    /// Nobody can tell whether the object is placed on the member. Any copy stays as it is.
    Frozen,
    /// The member is to have no copy.
    Absent {
        /// Why the member gets no copy although the object asks for it by name, or that a staged deletion has taken it.
        denied: Option<Reason>,
        departure: Departure,
        /// The refusal is a hold that status keeps even if the member has no copy.
        stays_listed: bool,
    },
}

/// An object's place under the RolloutPolicy that releases it.
pub struct Assignment {
    pub key: Key,
    pub policy: Arc<Policy>,
    pub object: Selected,
    pub revisions: Result<Arc<RevisionAssignments>, Problem>,
}

impl Assignment {
    /// Whether a stored revision has the object. From then on, its members may differ from each other.
    pub fn is_in_a_revision(&self) -> bool {
        self.revisions.as_ref().is_ok_and(|revisions| revisions.has(&self.object))
    }

    /// The members' revisions as the host has them now, unless the policy no longer selects an object with these
    /// labels.
    pub async fn refresh_assignments(
        &self,
        host: &Host,
        labels: &BTreeMap<String, String>,
    ) -> Result<Option<RevisionAssignments>, ApiError> {
        let Ok(known) = &self.revisions else { return Ok(None) };
        host.refresh_assignments(&self.key, &self.policy.uid, known, labels).await
    }
}

/// What a decision keeps of the policy that stages its object's deletion.
pub struct StagedDeletion {
    pub assignment: Assignment,
    /// The part of the spec that no revision has.
    pub unstaged: FederatedSpec,
}
