//! Plans one object, and gives each member its order.

use std::{sync::Arc, time::Duration};

use federation_plan::{
    Problem, Reason,
    copy::Desired,
    inventory::{Inventory, InventoryState},
    planner::{MemberPlan, Outcome, Phase, Placement, Plan, PlanRenderer, Rollout, Why, World, plan},
    render::SourceMark,
    rollout::Release,
    schedule::{NamespacePlacement, NamespaceState, Placed, Selection},
    source::ChosenBy,
    status::Departure,
};
use federation_runtime::{Key, Priority};
use tokio::time::Instant;

use super::{
    Controller, State,
    decision::{Decision, Intent, MemberDecision},
    policies::{Assignment, PolicySelection},
    tombstones::{StagedDeletion, predecessor},
};
use crate::shared::{
    federated::Declared,
    members::{MemberHandle, MemberHandles},
    namespaces::{NamespaceRole, key_for},
};

/// How long an object waits for its FederatedNamespace's finalizer before its status says so. Objects that are created
/// together with their FederatedNamespace all wait for a moment, which is not worth a write for each.
const UNREPORTED_WAIT: Duration = Duration::from_secs(5);

/// One dispatch in progress.
struct DecisionBuilder<'a> {
    copy: &'a Key,
    handles: &'a MemberHandles,
    /// The pairs of the last decision, which hold the ledger. At the first dispatch, the stored status does.
    previous: Option<Vec<MemberDecision>>,
    stored: Inventory<'a>,
    /// No write of ours can still replace the stored status.
    is_stored_certain: bool,
    /// The next member most likely gets the same.
    last_desired: Option<Arc<Desired>>,
    decision: Decision,
}

impl Controller {
    pub(super) fn plan_and_order(&self, key: &Key, priority: Priority) {
        let mut state = self.state.lock();
        state.track_tombstone(key);
        let State {
            objects,
            handles,
            namespaces,
            preferences,
            policies,
            approvals,
            strays,
            inputs,
            unconfirmed,
            tombstones,
            ..
        } = &mut *state;
        let copy = self.copy_key(key);
        let Some(tracked) = objects.get_mut(key) else {
            if !inputs.is_complete() {
                inputs.awaiting_list.insert(key.clone());
                return;
            }
            self.withdraw_from_policies(key);
            let Some(copy) = copy else { return };
            let type_syncs = || handles.values().filter_map(MemberHandle::type_sync);
            type_syncs().for_each(|type_sync| type_sync.set_desired(&copy, None, priority));
            if type_syncs().any(|type_sync| type_sync.has_copy(&copy)) && strays.insert(key.clone()) {
                self.host_queue.push(key.clone(), Priority::Low);
            }
            return;
        };

        let status = tracked.object.status();
        tracked.recall_release(&status);
        let count_path =
            preferences.get(key).and_then(|preference| preference.claim.replicas_path(&self.federated_kind));
        let inherits = predecessor(tombstones, key, &tracked.object).is_some();
        tracked.is_new &= !inherits;
        let selection = self.select_policy(policies, key, tracked, &status, count_path);
        let Declared { uid, generation, .. } = &tracked.object.declared;
        let is_confirmed =
            status.observed_generation == Some(*generation) || tracked.confirmed_generation == *generation;
        let may_lack_policy = matches!(selection, PolicySelection::Unselected) && !is_confirmed;
        if may_lack_policy && tracked.asked_generation != *generation {
            tracked.asked_generation = *generation;
            self.ask_for_policies(unconfirmed, key, uid, *generation);
        }
        // The last orders stand, and what is waited for brings the next dispatch. The finalizer can be added meanwhile.
        if matches!(selection, PolicySelection::Unknown)
            || ((may_lack_policy || inherits) && tracked.object.has_finalizer())
        {
            tracked.decided = false;
            if inherits {
                // The next decision reads the inventory from the inherited status.
                tracked.decision = None;
                self.host_queue.push(key.clone(), priority);
            }
            return;
        }
        let federated_namespace = key.namespace().and_then(|name| namespaces.get(&key_for(name)));
        let awaits_namespace_finalizer = self.awaits_namespace_finalizer
            && federated_namespace.is_some_and(|federated_namespace| federated_namespace.lacks_finalizer)
            && !tracked.object.declared.deleting;
        tracked.awaiting_namespace_since =
            awaits_namespace_finalizer.then(|| tracked.awaiting_namespace_since.unwrap_or_else(Instant::now));
        if let Some(left) = tracked.awaiting_namespace_since.and_then(|it| UNREPORTED_WAIT.checked_sub(it.elapsed()))
            && !left.is_zero()
        {
            tracked.decided = false;
            return self.plan_queue.push_after(key.clone(), left, Priority::Low);
        }
        let is_unselected = matches!(selection, PolicySelection::Unselected);
        let assignment = if let PolicySelection::Assignment(assignment) = selection { Some(assignment) } else { None };

        let object = &tracked.object;
        let Declared { uid, generation, deleting, options, .. } = &object.declared;
        let stored = object.inventory(&status);
        let mut plan_queue = DecisionBuilder {
            copy: copy.as_ref().unwrap_or(key),
            handles,
            previous: tracked.decision.take().map(|decision| decision.members),
            is_stored_certain: tracked.unanswered != Some(object.version),
            last_desired: None,
            stored,
            decision: Decision {
                source: Arc::new(
                    SourceMark::new(self.host.federation_id.clone(), uid, *generation)
                        .ignoring(status.ignored_fields.clone()),
                ),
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
                release: assignment.as_ref().map(|assignment| Release::unplanned(assignment.key.name()).into()),
                staged_deletion: None,
                unreleased: None,
                members: Vec::new(),
                pause: None,
            },
        };

        let namespace = &NamespaceState::of(match self.role {
            NamespaceRole::Namespaced(scope) => federated_namespace
                .map_or(NamespacePlacement::NotFederated, |federated_namespace| federated_namespace.placement.clone())
                .in_scope(scope),
            NamespaceRole::Namespace => NamespacePlacement::Itself(
                federated_namespace.and_then(|federated_namespace| federated_namespace.labels.clone()),
            ),
            NamespaceRole::ClusterScoped => NamespacePlacement::Open,
        });
        let members: Vec<_> = handles.values().map(|handle| &handle.registered.cluster).collect();
        let world = World {
            schedule: preferences.get(key).map(|preference| &preference.claim),
            rollout: assignment.as_ref().map(|it| Rollout { assignments: &it.assignments, object: &it.object }),
            is_unselected,
            awaits_namespace_finalizer,
            approvals,
            ..World::new(&members, &self.host.system_namespace, namespace)
        };
        let source = object.source(key, &self.federated_kind, &self.target);

        // No copy is written before the finalizer is there, and a misnamed FederatedNamespace never gets one. One that
        // only bounds its contents needs it, so that it cannot go before its orphan mark is on the Namespace.
        if !stored.has_finalizer && copy.is_some() {
            plan_queue.decision.needs_finalizer = !deleting;
            plan_queue.freeze();
        } else {
            let plan = plan(source, world, stored);
            plan_queue.follow(&plan);
            tracked.is_new &= assignment.is_some();
            match (plan.placement(), &assignment) {
                (Some(placement), Some(Assignment { assignments: Ok(assignments), object, .. })) if *deleting => {
                    let unstaged = assignments.unstaged_part(object, &placement.spec);
                    plan_queue.decision.staged_deletion =
                        assignment.map(|assignment| StagedDeletion { assignment, unstaged }.into());
                }
                (Some(_), _) if plan_queue.decision.gives_spec_to_all() && options.apply.paused.is_none() => {
                    tracked.released = Some(object.declared.spec.clone());
                }
                (Some(_), Some(assignment)) if assignment.is_in_a_revision() => tracked.released = None,
                _ => {}
            }
        }
        plan_queue.decision.members.shrink_to_fit();
        tracked.decision = Some(plan_queue.decision);
        tracked.decided = true;
        self.host_queue.push(key.clone(), priority);
    }
}

impl DecisionBuilder<'_> {
    /// `plan` has one member for each seat, in the same order.
    fn follow(&mut self, plan: &Plan<'_>) {
        let mut renderer = PlanRenderer::new(plan, self.decision.source.clone());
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
                // A deleted object has no business with a member that it was never placed on.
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

    /// Notes what status is to say of the object as a whole.
    fn describe(&mut self, plan: &Plan<'_>, placement: &Placement, renderer: &PlanRenderer<'_>) {
        let decision = &mut self.decision;
        decision.chosen_by = ChosenBy::of(&placement.spec);
        // Most objects have an empty one, and had none before.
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
        }));
        decision.members.sort_by(|one, other| one.member.cmp(&other.member));
        decision.is_nowhere = plan.why_nowhere().is_some();
        let remarks: Vec<String> = renderer.remark().map(String::from).into_iter().chain(plan.remarks()).collect();
        decision.remark = (!remarks.is_empty()).then(|| remarks.join("; ").into());
    }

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

    /// Touches no member, and keeps the ledger.
    fn freeze(&mut self) {
        for handle in self.handles.values() {
            self.give(handle, None, Intent::Frozen, self.inventory(handle));
        }
    }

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
            });
        }
    }

    fn share(&mut self, desired: Desired) -> Arc<Desired> {
        self.last_desired.take_if(|last| **last != desired);
        self.last_desired.get_or_insert_with(|| desired.into()).clone()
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

    /// Once it is, it stays so while it is in the ledger, since every status that we write lists it.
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
