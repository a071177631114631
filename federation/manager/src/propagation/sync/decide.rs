//! Turns a plan into a desired state for each member, and into the decision that is kept of it.

use std::sync::{Arc, Weak};

use federation_plan::{
    Problem, Reason,
    copy::Desired,
    inventory::{Inventory, InventoryState},
    planner::{MemberPlan, Outcome, Phase, Placement, Plan, PlanRenderer, Why},
    schedule::{NamespacePlacement, Placed, Selection},
    source::ChosenBy,
    status::Departure,
};
use federation_runtime::Key;

use super::{
    decision::{Decision, Intent, MemberDecision, Review, ReviewRetry},
    member_changes::{FleetVersion, MemberChanges},
};
use crate::shared::members::{MemberHandle, MemberHandles};

/// A decision while it is being made.
pub struct DecisionBuilder<'a> {
    pub copy: &'a Key,
    pub handles: &'a MemberHandles,
    /// The members of the last decision, which are the inventory. Without one, the stored status is.
    pub previous: Option<Vec<MemberDecision>>,
    pub stored: Inventory<'a>,
    /// No write of ours can still replace the stored status.
    pub is_stored_certain: bool,
    /// The desired state of the member before, which the next one most likely shares.
    pub last_desired: Option<Arc<Desired>>,
    /// The distinct desired states with a manifest that this decision has allocated.
    pub given: Vec<Weak<Desired>>,
    /// Set if only members have changed since the last decision.
    pub standing: Option<Standing<'a>>,
    pub decision: Decision,
}

/// What stays of the last decision when only members have changed.
pub struct Standing<'a> {
    changes: &'a MemberChanges,
    fleet: FleetVersion,
    /// The desired states that members still have.
    given: Vec<Arc<Desired>>,
    review_retry: Option<Box<ReviewRetry>>,
}

impl<'a> Standing<'a> {
    pub fn of(last: &mut Decision, changes: &'a MemberChanges) -> Self {
        let given = last.given.iter().filter_map(Weak::upgrade).collect();
        Self { changes, fleet: last.fleet, given, review_retry: last.review_retry.take() }
    }
}

impl DecisionBuilder<'_> {
    /// Decides for every member. `plan` has one entry for each member handle, in the same order.
    pub fn follow(&mut self, plan: &Plan<'_>, spec: &Arc<str>) {
        let mut renderer = PlanRenderer::sharing(plan, self.decision.source.clone(), Some(spec));
        self.decision.unreleased = plan.unreleased.clone().map(Arc::new);
        match &plan.phase {
            Phase::Unusable(problem) => {
                self.decision.failure = Some(problem.clone().into());
                if problem.reason != Reason::InvalidName {
                    self.freeze();
                }
                return;
            }
            Phase::BoundsOnly(bounds) => {
                self.decision.remark = Some(bounds.remark.as_str().into());
                self.decision.chosen_by = bounds.chosen_by.clone();
                self.decision.baseline = bounds.baseline.clone().map(Arc::new);
                return;
            }
            Phase::Deleting | Phase::Placed(_) => {}
        }
        for (handle, planned) in self.handles.values().zip(&plan.members) {
            match planned.outcome {
                _ if let Some(kept) = self.still_standing(handle, plan, planned) => {
                    let is_slip = matches!(kept.intent, Intent::Absent { departure: Departure::Slip, .. });
                    self.decision.expects_member_back |= is_slip && self.decision.release.is_some();
                    self.decision.members.push(kept);
                }
                // A deleted object lists no member that it was never placed on.
                Outcome::Unchanged if self.stored.deleting && self.inventory(handle) == InventoryState::Clear => {
                    self.give(handle, None, Intent::Frozen, InventoryState::Clear);
                }
                Outcome::Present | Outcome::Unchanged => self.deliver(handle, plan, planned, &mut renderer),
                Outcome::Absent => self.withdraw(handle, plan, planned, &renderer),
            }
            if !planned.baseline.is_empty() {
                self.decision.member_baselines.push((planned.member.name.clone(), planned.baseline));
            }
        }
        if let Some(placement) = plan.placement() {
            self.describe(plan, placement, &renderer);
        }
    }

    pub fn finish(mut self) -> Decision {
        if let Some(standing) = self.standing {
            self.given.extend(standing.given.iter().map(Arc::downgrade));
            self.decision.review_retry = standing.review_retry;
        }
        self.decision.given = self.given.into();
        self.decision.members.shrink_to_fit();
        self.decision
    }

    /// The last decision for a member, if the changes to other members leave it as it is. The member then keeps its
    /// desired state, with any permit, and any review goes on.
    fn still_standing(
        &self,
        handle: &MemberHandle,
        plan: &Plan<'_>,
        planned: &MemberPlan<'_>,
    ) -> Option<MemberDecision> {
        let Standing { changes, fleet, .. } = self.standing.as_ref()?;
        let last = self.previous_decision(handle).filter(|last| !changes.has_changed(&last.member, *fleet))?;
        // A member's connectivity has no say in a plan. Its name and labels have, in slips and in a rollout.
        let is_redeclared = changes.is_redeclared(*fleet);
        let may_depend_on_others = match (last.intent, planned.outcome) {
            (Intent::Present, Outcome::Present) => plan.world.rollout.is_some() || plan.unreleased.is_some(),
            (Intent::Absent { departure, .. }, Outcome::Absent) if last.inventory != InventoryState::Clear => {
                departure == Departure::Slip
                    || planned.slip.is_some()
                    // Only a review sees a slip of the FederatedNamespace.
                    || (matches!(planned.why, Why::Placement(_)) && !plan.has_unplaced(planned))
                    || last.refusal.as_ref().is_some_and(|refusal| refusal.may_be_for_slip())
            }
            _ => return None,
        };
        (!(is_redeclared && may_depend_on_others)).then(|| last.clone())
    }

    /// Notes what status is to say of the object as a whole.
    fn describe(&mut self, plan: &Plan<'_>, placement: &Placement, renderer: &PlanRenderer<'_>) {
        let decision = &mut self.decision;
        decision.chosen_by = ChosenBy::of(&placement.spec);
        // Most objects have an empty baseline and had none before, so there is nothing to keep.
        let baseline =
            placement.baseline.as_ref().filter(|it| !(it.is_empty() && self.stored.status.baseline.is_empty()));
        decision.baseline = baseline.cloned().map(Arc::new);
        decision.is_baseline_behind = placement.is_baseline_behind;
        decision.release = placement.variants.as_ref().map(|variants| variants.release.clone());
        if self.stored.deleting {
            return;
        }
        if plan.world.namespace.placement == NamespacePlacement::NotFederated {
            let namespace = self.copy.namespace().unwrap_or_default();
            let message =
                format!("namespace {namespace:?} is not federated; create a FederatedNamespace of that name in it");
            decision.failure = Some(Problem::transient(Reason::NamespaceNotFederated, message).into());
            return;
        }
        decision.members.extend(plan.unknown_member_problems().map(|(name, problem)| MemberDecision {
            member: name.into(),
            intent: Intent::Undeliverable,
            inventory: InventoryState::Clear,
            recorded: false,
            refusal: Some(Box::new(problem.into())),
            review: Review::None,
        }));
        decision.members.sort_by(|one, other| one.member.cmp(&other.member));
        decision.is_nowhere = plan.why_nowhere().is_some();
        let remarks: Vec<String> = renderer.remark().map(String::from).into_iter().chain(plan.remarks()).collect();
        decision.remark = (!remarks.is_empty()).then(|| remarks.join("; ").into());
    }

    /// Decides for a member that the object is placed on.
    fn deliver(
        &mut self,
        handle: &MemberHandle,
        plan: &Plan<'_>,
        planned: &MemberPlan<'_>,
        renderer: &mut PlanRenderer<'_>,
    ) {
        let observed = || handle.type_sync().filter(|_| plan.source.target.runs_once())?.observed(self.copy);
        match renderer.present(planned, self.inventory(handle)) {
            // Status lists a member before its first copy is written, so that the next manager knows where to look.
            Ok(_) if !self.is_recorded(handle) || plan.records_first(planned) => {
                self.give(handle, None, Intent::RecordFirst, InventoryState::Listed)
            }
            Ok(desired) if let Some(run) = renderer.repeated_run(planned.member, &desired, observed().as_deref()) => {
                self.give(handle, None, Intent::Ran { succeeded: run.succeeded }, InventoryState::Listed);
            }
            Ok(desired) => match plan.hold_unless_equal(planned.member) {
                Some(hold) => self.give_with_refusal(handle, Some(desired), Intent::Compare, hold),
                None => self.give(handle, Some(desired), Intent::Present, InventoryState::Listed),
            },
            Err(problem) => self.give_with_refusal(handle, None, Intent::Undeliverable, problem),
        }
    }

    fn give_with_refusal(&mut self, handle: &MemberHandle, desired: Option<Desired>, intent: Intent, refusal: Problem) {
        self.give(handle, desired, intent, InventoryState::Listed);
        if let Some(decided) = self.decision.members.last_mut() {
            decided.refusal = Some(Box::new(refusal.into()));
        }
    }

    /// Leaves every copy as it is, and keeps the inventory.
    pub fn freeze(&mut self) {
        for handle in self.handles.values() {
            self.give(handle, None, Intent::Frozen, self.inventory(handle));
        }
    }

    /// Decides for a member that is to have no copy. The member removes one only with a permit.
    fn withdraw(
        &mut self,
        handle: &MemberHandle,
        plan: &Plan<'_>,
        planned: &MemberPlan<'_>,
        renderer: &PlanRenderer<'_>,
    ) {
        let denied = match planned.why {
            Why::Placement(Placed::OutsideNamespace) => Some(Reason::NamespaceNotFederated),
            Why::Placement(Placed::Barred) => Some(Reason::NamespaceNotAllowed),
            _ => None,
        };
        let is_named = plan.placement().is_some_and(|it| matches!(it.choice.selection(), Selection::Named(_)));
        let denied = denied.filter(|_| is_named && plan.world.namespace.placement != NamespacePlacement::NotFederated);
        // The member stays in status, so that it takes part in the rollout and its Jobs' runs are remembered.
        let removed = (planned.why == Why::StagedDeletion(Placed::Yes)).then_some(Reason::Removed);
        let denied = if self.stored.deleting { removed } else { denied };
        let inventory = renderer.accounted(planned.member, self.inventory_or_found(handle));
        let departure = match planned.slip {
            Some(_) => Departure::Slip,
            None if inventory != InventoryState::Clear && plan.has_unplaced(planned) => Departure::Unplaced,
            None => Departure::Other,
        };
        self.decision.expects_member_back |= departure == Departure::Slip && self.decision.release.is_some();
        let hold = plan.standing_hold(planned).filter(|_| inventory == InventoryState::Listed);
        let intent = Intent::Absent { denied, departure, stays_listed: hold.is_some() };
        self.give(handle, renderer.absent(planned.member, inventory), intent, inventory);
        if let Some((hold, decided)) = hold.zip(self.decision.members.last_mut()) {
            decided.refusal = Some(Box::new(hold.into()));
        }
    }

    /// Hands a member its desired state, and enters the member in the decision if status has to list it.
    fn give(&mut self, handle: &MemberHandle, desired: Option<Desired>, intent: Intent, inventory: InventoryState) {
        if let Some(type_sync) = handle.type_sync() {
            type_sync.set_desired(self.copy, desired.map(|desired| self.share(desired)), self.decision.priority);
        }
        if inventory != InventoryState::Clear || matches!(intent, Intent::Absent { denied: Some(_), .. }) {
            self.decision.members.push(MemberDecision {
                member: handle.registered.cluster.name.clone(),
                intent,
                inventory,
                recorded: self.is_recorded(handle),
                refusal: None,
                review: Review::None,
            });
        }
    }

    /// Members with equal results share one allocation, which is most of what a copy would otherwise cost.
    fn share(&mut self, desired: Desired) -> Arc<Desired> {
        let earlier = self.standing.iter().flat_map(|standing| &standing.given).filter(|it| it.is_like(&desired));
        let shared = self.last_desired.iter().chain(earlier).find(|it| ***it == desired).cloned();
        let shared = shared.unwrap_or_else(|| {
            let new = Arc::new(desired);
            self.given.extend(new.manifest().map(|_| Arc::downgrade(&new)));
            new
        });
        self.last_desired.insert(shared).clone()
    }

    fn inventory_or_found(&self, handle: &MemberHandle) -> InventoryState {
        let found = handle.type_sync().is_some_and(|type_sync| type_sync.has_copy(self.copy));
        self.inventory(handle).max(if found { InventoryState::Unaccounted } else { InventoryState::Clear })
    }

    fn inventory(&self, handle: &MemberHandle) -> InventoryState {
        match self.previous {
            None => self.stored_inventory(handle),
            Some(_) => self.previous_decision(handle).map_or(InventoryState::Clear, |decided| decided.inventory),
        }
    }

    /// Whether the stored status lists the member. It then does for as long as the member is in the inventory, since
    /// every status that we write lists it.
    fn is_recorded(&self, handle: &MemberHandle) -> bool {
        self.previous_decision(handle)
            .is_some_and(|decided| decided.recorded && decided.inventory != InventoryState::Clear)
            || (self.is_stored_certain && self.stored_inventory(handle) != InventoryState::Clear)
    }

    fn stored_inventory(&self, handle: &MemberHandle) -> InventoryState {
        self.stored.state_of(&handle.registered.cluster.name, &handle.registered.created)
    }

    fn previous_decision(&self, handle: &MemberHandle) -> Option<&MemberDecision> {
        let members = self.previous.as_ref()?;
        members.get(members.binary_search_by(|decided| decided.member.cmp(&handle.registered.cluster.name)).ok()?)
    }
}
