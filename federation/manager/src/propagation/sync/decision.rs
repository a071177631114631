//! What was last decided for one federated object.

use std::sync::{Arc, Weak};

use federation_crds::federated::{Baseline, ClusterBaseline};
use federation_plan::{
    Causes, Problem, Reason,
    copy::Desired,
    inventory::InventoryState,
    render::SourceMark,
    rollout::{Release, RevisionAssignments, Selected, Unreleased},
    source::{ChosenBy, Spec},
    status::Departure,
};
use federation_runtime::{Key, Priority};
use tokio::time::Instant;

use super::member_changes::FleetVersion;
use crate::shared::rollouts::Policy;

/// The result of planning one object. It is all that is kept of the plan.
pub struct Decision {
    /// The mark that our writes leave on a copy.
    pub source: Arc<SourceMark>,
    /// The state of the members that the decision is for.
    pub fleet: FleetVersion,
    /// The desired states with a manifest that members were given. A member that is planned by itself later shares one.
    pub given: Box<[Weak<Desired>]>,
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
    pub review_retry: Option<Box<ReviewRetry>>,
}

/// When the reviews that have failed are tried again.
pub struct ReviewRetry {
    pub at: Instant,
    /// The reviews that have failed in a row.
    pub failures: u32,
}

/// A time in which the members' results are not gone through one by one.
pub struct Pause {
    /// The member whose result ends the pause early.
    pub member: Option<Arc<str>>,
    pub until: Instant,
}

impl Decision {
    /// A decision that concerns no member yet.
    pub fn new(source: Arc<SourceMark>, fleet: FleetVersion, priority: Priority) -> Self {
        Self {
            source,
            fleet,
            given: Box::default(),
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
            review_retry: None,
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

    pub fn has_any_of(&self, members: &[Arc<str>]) -> bool {
        members.iter().any(|member| self.members.binary_search_by(|decided| decided.member.cmp(member)).is_ok())
    }

    pub fn must_record_first(&self) -> bool {
        self.members.iter().any(|decided| matches!(decided.intent, Intent::RecordFirst))
    }
}

/// The part of a decision that concerns one member.
#[derive(Clone)]
pub struct MemberDecision {
    pub member: Arc<str>,
    pub intent: Intent,
    pub inventory: InventoryState,
    /// The stored status lists the member, so a manager that took over now would look for a copy there.
    pub recorded: bool,
    /// Why a review gave no permit, or why the intent is `Undeliverable`.
    pub refusal: Option<Box<Refusal>>,
    pub review: Review,
}

/// How far the review of a member's removal has got.
#[derive(Clone, Copy, PartialEq)]
pub enum Review {
    /// No review is pending. One is asked for as soon as the member waits for a permit.
    None,
    Queued,
    /// Only in this state does a review's result count. A member that is planned again leaves it, so no result counts
    /// for any decision but the one that asked for it.
    UnderWay,
    /// The review has given neither a permit nor a final refusal, and waits for [`Decision::review_retry`].
    Failed,
}

/// Why a member does not get what the object asks for.
#[derive(Clone)]
pub struct Refusal {
    pub problem: Problem,
    /// Only a new decision can end the refusal, so the review need not be repeated.
    pub is_final: bool,
}

impl Refusal {
    /// Whether a change to another member can end the refusal. A slip is a name or a label that no member has.
    pub fn may_be_for_slip(&self) -> bool {
        !self.problem.held_for.among(Causes::OWN_EDIT).is_empty()
    }
}

impl From<Problem> for Refusal {
    fn from(problem: Problem) -> Self {
        Self { problem, is_final: false }
    }
}

/// What is meant to become of the copy in one member.
#[derive(Clone, Copy)]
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
}

/// What a decision keeps of the policy that stages its object's deletion.
pub struct StagedDeletion {
    pub assignment: Assignment,
    /// The part of the spec that no revision has.
    pub unstaged: Spec,
}
