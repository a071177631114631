//! The function [`plan`] and its result.

use federation_crds::{
    federated::{Baseline, ClusterBaseline},
    marks::{APPROVE_ANNOTATION, SYNC_FINALIZER},
};

use super::input::{Rollout, Source, World};
use crate::{
    common::{Cause, Causes, Problem, Reason, Selector},
    fleet::Cluster,
    guard::{Action, ApprovalAnswer, ContentCheck, HoldState, PlacementCheck, Slip, edit_id, gains_overrides},
    inventory::{Inventory, stored_entry},
    rollout::{Unreleased, Variants},
    schedule::{Choice, DeclaredNamespace, Placed, Placer, check_spread, place},
    source::{ChosenBy, Spec, decode_spec},
};

/// What is to become of one object in every member.
pub struct Plan<'a> {
    pub source: Source<'a>,
    pub world: World<'a>,
    pub inventory: Inventory<'a>,
    pub phase: Phase,
    /// Set if the object has left its RolloutPolicy before its spec, or its deletion, had reached every member.
    pub unreleased: Option<Unreleased>,
    /// One for each of the world's members, in their order.
    pub members: Vec<MemberPlan<'a>>,
}

/// The state of the object as a whole.
pub enum Phase {
    /// The object has a usable placement. That includes an object whose deletion a RolloutPolicy stages.
    Placed(Box<Placement>),
    /// The object is being deleted, and every copy with it.
    Deleting,
    /// A FederatedNamespace of a namespace that every cluster has. It has no copies, and its placement only bounds the
    /// objects in it.
    BoundsOnly(Box<Bounds>),
    /// Nobody can tell where the object belongs, so no member is touched.
    Unusable(Problem),
}

/// The spec of a usable object, after preferences and rollouts have been applied.
pub struct Placement {
    /// The declared spec, with any preference's split in it.
    pub spec: Spec,
    pub choice: Choice,
    /// What each member's revision has, under a RolloutPolicy.
    pub variants: Option<Variants>,
    /// What status is to record. `None` keeps the stored baseline.
    pub baseline: Option<Baseline>,
    /// The baseline stays behind the spec for a member that may have a copy, and moves on once status says that it has
    /// none.
    pub is_baseline_behind: bool,
}

/// What status says and records of a FederatedNamespace that has no copies.
pub struct Bounds {
    pub remark: String,
    pub chosen_by: ChosenBy,
    pub baseline: Option<Baseline>,
}

/// What is to become of the object in one member.
#[derive(Clone, Debug)]
pub struct MemberPlan<'a> {
    pub member: &'a Cluster,
    pub outcome: Outcome,
    pub why: Why,
    /// The slip that takes the copy, or something in it. The removal or update waits for an approval.
    pub slip: Option<Box<Slip>>,
    /// What status is to record for the member.
    pub baseline: ClusterBaseline,
}

/// Whether a member is to have a copy.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Present,
    /// Any copy is to be removed, if [`review_removal`](crate::prune::review_removal) permits it.
    Absent,
    /// Any copy stays as it is.
    Unchanged,
}

/// What has decided a member's [`Outcome`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Why {
    /// The answer of the placement, the namespace and the member's `namespaceSelector` together.
    Placement(Placed),
    Deleting,
    /// The object is deleted, and the member's revision decides. This is where it had been placed.
    StagedDeletion(Placed),
    /// The member is being unjoined together with its copies.
    Purge,
    /// No member was planned, and [`Plan::phase`] says why.
    NotPlanned,
}

/// Plans one object. `inventory` is what the host has stored of where its copies are.
pub fn plan<'a>(source: Source<'a>, world: World<'a>, inventory: Inventory<'a>) -> Plan<'a> {
    let mut plan = Plan { source, world, inventory, phase: Phase::Deleting, unreleased: None, members: Vec::new() };
    (plan.phase, plan.members) = if source.is_misnamed() {
        let namespace = source.namespace.unwrap_or_default();
        let message = format!("a FederatedNamespace must be named {namespace:?}, like its namespace");
        plan.unusable(Problem::terminal(Reason::InvalidName, message))
    } else if source.has_no_copies(world.system_namespace) {
        (Phase::BoundsOnly(plan.bounds().into()), plan.all(Outcome::Unchanged, Why::NotPlanned))
    } else if let Some(rollout) = plan.rollout_of_deletion().filter(|_| inventory.deleting) {
        plan.stage_deletion(rollout).unwrap_or_else(|problem| plan.unusable(problem))
    } else if inventory.deleting {
        (Phase::Deleting, plan.all(Outcome::Absent, Why::Deleting))
    } else if world.awaits_namespace_finalizer {
        let namespace = source.namespace.unwrap_or_default();
        let message = format!(
            "nothing is propagated until the FederatedNamespace {namespace:?} has the finalizer {SYNC_FINALIZER}; \
             its status, or that of the FederatedTypeConfig \"namespaces\", says why it has none"
        );
        plan.unusable(Problem::transient(Reason::WaitingForNamespace, message))
    } else {
        plan.place().unwrap_or_else(|problem| plan.unusable(problem))
    };
    plan.unreleased = plan.find_unreleased();
    plan
}

/// Whether the member gets what the spec says of it. One that a slip or a namespace takes out may yet come back, and is
/// then compared with what it had.
fn follows_spec(why: Why, slip: Option<&Slip>) -> bool {
    slip.is_none() && matches!(why, Why::Placement(Placed::Yes | Placed::No))
}

pub(super) type Decided<'a> = (Phase, Vec<MemberPlan<'a>>);

impl<'a> Plan<'a> {
    pub fn placement(&self) -> Option<&Placement> {
        match &self.phase {
            Phase::Placed(placement) => Some(placement),
            _ => None,
        }
    }

    pub fn member(&self, name: &str) -> Option<&MemberPlan<'a>> {
        self.members.get(self.members.binary_search_by(|it| (*it.member.name).cmp(name)).ok()?)
    }

    /// The names that the placement asks for and that no member has.
    pub fn unknown_members(&self) -> impl Iterator<Item = &str> {
        let names = self.placement().into_iter().flat_map(|placement| placement.choice.selection().names());
        names.filter(|name| self.member(name).is_none())
    }

    /// Whether the owner has taken the member out of the placement, and not by a slip.
    pub fn has_unplaced(&self, planned: &MemberPlan<'_>) -> bool {
        planned.slip.is_none() && self.placement().is_some_and(|it| it.choice.has_unplaced(planned.member))
    }

    /// Whether the edit gives the member an override that status has to record before the copy is written. A crash
    /// could otherwise leave a copy with an override whose loss to the next edit would not be noticed.
    pub fn records_first(&self, planned: &MemberPlan<'_>) -> bool {
        self.inventory.is_ours()
            && self.inventory.is_behind()
            && gains_overrides(self.stored_baseline(planned.member), planned.baseline)
    }

    /// The hold that status has for the member, with any answer to it.
    pub fn hold_state(&self, member: &str, action: Action) -> HoldState {
        self.world.approvals.hold_state(self.source.held(self.inventory), member, action)
    }

    /// As [`Self::hold_state`], with an approval of the slip that came before status had the hold.
    pub(crate) fn hold_state_with_slip(&self, member: &str, action: Action, slip: Option<&Slip>) -> HoldState {
        let hold_state = self.hold_state(member, action);
        let is_approved = |cause: &Cause| self.source.held(self.inventory).approves_edit(*cause);
        // Any other cause of an earlier hold is reviewed afresh, so it does not keep the approval from counting.
        let is_in_batch = || self.member(member).is_some_and(|it| self.indirect_cause(it.member).is_some());
        let remembered = || Causes::OF_THE_COPY | if is_in_batch() { Causes::BULK } else { Causes::NONE };
        match slip.map(Slip::cause).filter(is_approved).map(Causes::from) {
            Some(held_for) if hold_state.answer.is_none() && hold_state.held_for.among(remembered()).is_empty() => {
                HoldState { held_for, answer: Some(ApprovalAnswer::Proceed) }
            }
            _ => hold_state,
        }
    }

    fn unusable(&self, problem: Problem) -> Decided<'a> {
        (Phase::Unusable(problem), self.all(Outcome::Unchanged, Why::NotPlanned))
    }

    pub(super) fn all(&self, outcome: Outcome, why: Why) -> Vec<MemberPlan<'a>> {
        let planned = |member: &&'a Cluster| MemberPlan {
            member,
            outcome,
            why,
            slip: None,
            baseline: self.stored_baseline(member),
        };
        self.world.members.iter().map(planned).collect()
    }

    pub(super) fn stored_baseline(&self, member: &Cluster) -> ClusterBaseline {
        stored_entry(self.inventory.status, &member.name).map(|entry| entry.baseline).unwrap_or_default()
    }

    fn place(&self) -> Result<Decided<'a>, Problem> {
        let Self { source, world, inventory, .. } = *self;
        let declared = decode_spec(source.spec)?;
        let schedule = world.schedule.filter(|schedule| schedule.concerns(source.kind));
        let scheduled = schedule.map(|schedule| schedule.apply(source.kind, declared.clone())).transpose()?;
        let placer = schedule.map_or(Placer::Owner, |it| Placer::Preference { follows_selector: it.follows_selector });
        let spec = scheduled.as_ref().unwrap_or(&declared);
        let choice = Choice::of(spec, placer, inventory.status, inventory.generation)?;

        let split = schedule.and_then(|schedule| schedule.split_of(source.kind));
        let content = ContentCheck::new(&declared, split, inventory, world.members, source.target);
        let members = self.place_members(&choice, &content)?;
        let not_followed = members.iter().filter(|it| !follows_spec(it.why, it.slip.as_deref()));
        let baseline = content.baseline(not_followed.map(|it| it.member));
        let is_baseline_behind = baseline != content.baseline(std::iter::empty());

        let placed = members.iter().filter(|it| it.why == Why::Placement(Placed::Yes)).map(|it| it.member);
        check_spread(source.spec.len(), spec, choice.selection(), placed.clone())?;
        let variants = match world.rollout {
            Some(Rollout { assignments, object }) => {
                // A member that a slip leaves out is expected back, and the rollout must not end without it.
                let slipped = members.iter().filter(|it| it.outcome == Outcome::Absent && it.slip.is_some());
                let expected = placed.chain(slipped.map(|it| it.member));
                Some(assignments.clone()?.variants(object, spec, choice.selection(), expected))
            }
            None => None,
        };
        let spec = scheduled.unwrap_or(declared);
        let placement = Placement { spec, choice, variants, baseline: Some(baseline), is_baseline_behind };
        Ok((Phase::Placed(placement.into()), members))
    }

    fn place_members(&self, choice: &Choice, content: &ContentCheck<'_>) -> Result<Vec<MemberPlan<'a>>, Problem> {
        let status = self.inventory.status;
        let placed = place(choice.selection(), &self.world.namespace.placement)?;
        let placement = PlacementCheck::new(choice, status, self.world.members);
        let plan_member = |member: &&'a Cluster| {
            let why = if self.world.purged == Some(&member.name) { Why::Purge } else { Why::Placement(placed(member)) };
            let (outcome, slip, given) = if why == Why::Placement(Placed::Yes) {
                let given = content.baseline_of(member);
                let is_approved = |slip: &Slip| {
                    self.hold_state_with_slip(&member.name, Action::Update, Some(slip)).approved().has(slip.cause())
                };
                let slip = content.slip(member, given).filter(|slip| !is_approved(slip));
                (if slip.is_some() { Outcome::Unchanged } else { Outcome::Present }, slip, given)
            } else {
                let is_left_out = why == Why::Placement(Placed::No);
                let slip = || content.lost_split(member).or_else(|| placement.slip(choice, status, member));
                (Outcome::Absent, is_left_out.then(slip).flatten(), ClusterBaseline::default())
            };
            let baseline = if follows_spec(why, slip.as_ref()) { given } else { self.stored_baseline(member) };
            MemberPlan { member, outcome, why, slip: slip.map(Box::new), baseline }
        };
        Ok(self.world.members.iter().map(plan_member).collect())
    }

    /// Plans a FederatedNamespace that has no copies. Its status has no entries, so the baseline has to say which
    /// members the last placement had.
    fn bounds(&self) -> Bounds {
        let remark = String::from("this namespace is never synced; its placement gates the objects in it");
        let Inventory { status, generation, .. } = self.inventory;
        let unchanged = |remark| Bounds { remark, chosen_by: ChosenBy::Nothing, baseline: None };
        let Ok(spec) = decode_spec(self.source.spec) else { return unchanged(remark) };
        let Ok(choice) = Choice::of(&spec, Placer::Owner, status, generation) else { return unchanged(remark) };
        let chosen_by = ChosenBy::of(&spec);
        let mut baseline = Baseline::default();
        baseline.clusters = choice.selection().names().map(Into::into).collect();
        let (uid, approve) = (self.source.uid, self.source.options.approve.clone());
        let declared =
            DeclaredNamespace { uid: uid.into(), generation, status: status.clone(), approve, choice: Some(choice) };
        let earlier = status.selected_by.as_deref().and_then(Selector::from_json);
        let was_placed = |member: &Cluster| match &earlier {
            Some(selector) => selector.matches(&member.labels),
            None => status.baseline.clusters.iter().any(|name| **name == *member.name),
        };
        for member in self.world.members.iter().filter(|member| was_placed(member)) {
            if let Some(slip) = declared.slip(member, self.world.members, Causes::NONE) {
                let (words, id) =
                    (slip.describe(member, self.world.members), edit_id(uid, generation, slip.cause().into()));
                return unchanged(format!(
                    "{remark}; their removal from {} is held, because {words}; correct it, or go ahead with the \
                     annotation {APPROVE_ANNOTATION}={id}",
                    member.name
                ));
            }
        }
        Bounds { remark, chosen_by, baseline: Some(baseline) }
    }
}
