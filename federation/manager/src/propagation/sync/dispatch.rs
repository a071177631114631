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
    object::{Decision, Intent, Pair},
    policies::{Mandate, Say},
    tombstones::{StagedDeletion, predecessor},
};
use crate::shared::{
    federated::Declared,
    members::{Seat, Seats},
    namespaces::{Role, key_for},
};

/// How long an object waits for its FederatedNamespace's finalizer before its status says so. Objects that are created
/// together with their FederatedNamespace all wait for a moment, which is not worth a write for each.
const UNREPORTED_WAIT: Duration = Duration::from_secs(5);

/// One dispatch in progress.
struct Dispatch<'a> {
    copy: &'a Key,
    seats: &'a Seats,
    /// The pairs of the last decision, which hold the ledger. At the first dispatch, the stored status does.
    previous: Option<Vec<Pair>>,
    stored: Inventory<'a>,
    /// No write of ours can still replace the stored status.
    is_stored_certain: bool,
    /// The next member most likely gets the same.
    last_order: Option<Arc<Desired>>,
    decision: Decision,
}

impl Controller {
    pub(super) fn plan_and_order(&self, key: &Key, priority: Priority) {
        let mut state = self.state.lock();
        state.track_tombstone(key);
        let State {
            objects,
            seats,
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
            let channels = || seats.values().filter_map(Seat::channel);
            channels().for_each(|channel| channel.set_desired(&copy, None, priority));
            if channels().any(|channel| channel.has_copy(&copy)) && strays.insert(key.clone()) {
                self.settle.push(key.clone(), Priority::Low);
            }
            return;
        };

        let status = tracked.object.status();
        tracked.recall_release(&status);
        let count_path =
            preferences.get(key).and_then(|preference| preference.claim.replicas_path(&self.federated_kind));
        let inherits = predecessor(tombstones, key, &tracked.object).is_some();
        tracked.is_new &= !inherits;
        let say = self.consult_policies(policies, key, tracked, &status, count_path);
        let Declared { uid, generation, .. } = &tracked.object.declared;
        let is_confirmed =
            status.observed_generation == Some(*generation) || tracked.confirmed_generation == *generation;
        let may_lack_policy = matches!(say, Say::Unselected) && !is_confirmed;
        if may_lack_policy && tracked.asked_generation != *generation {
            tracked.asked_generation = *generation;
            self.ask_for_policies(unconfirmed, key, uid, *generation);
        }
        // The last orders stand, and what is waited for brings the next dispatch. The finalizer can be added meanwhile.
        if matches!(say, Say::Unknown) || ((may_lack_policy || inherits) && tracked.object.has_finalizer()) {
            tracked.decided = false;
            if inherits {
                // The next decision reads the inventory from the inherited status.
                tracked.decision = None;
                self.settle.push(key.clone(), priority);
            }
            return;
        }
        let home = key.namespace().and_then(|name| namespaces.get(&key_for(name)));
        let awaits_namespace_finalizer = self.awaits_namespace_finalizer
            && home.is_some_and(|home| home.lacks_finalizer)
            && !tracked.object.declared.deleting;
        tracked.awaiting_namespace_since =
            awaits_namespace_finalizer.then(|| tracked.awaiting_namespace_since.unwrap_or_else(Instant::now));
        if let Some(left) = tracked.awaiting_namespace_since.and_then(|it| UNREPORTED_WAIT.checked_sub(it.elapsed()))
            && !left.is_zero()
        {
            tracked.decided = false;
            return self.dispatch.push_after(key.clone(), left, Priority::Low);
        }
        let is_unselected = matches!(say, Say::Unselected);
        let mandate = if let Say::Mandate(mandate) = say { Some(mandate) } else { None };

        let object = &tracked.object;
        let Declared { uid, generation, deleting, options, .. } = &object.declared;
        let stored = object.inventory(&status);
        let mut dispatch = Dispatch {
            copy: copy.as_ref().unwrap_or(key),
            seats,
            previous: tracked.decision.take().map(|decision| decision.pairs),
            is_stored_certain: tracked.unanswered != Some(object.version),
            last_order: None,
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
                release: mandate.as_ref().map(|mandate| Release::unplanned(mandate.key.name()).into()),
                staged_deletion: None,
                unreleased: None,
                pairs: Vec::new(),
                lull: None,
            },
        };

        let namespace = &NamespaceState::of(match self.role {
            Role::Gated(scope) => {
                home.map_or(NamespacePlacement::NotFederated, |home| home.gate.clone()).in_scope(scope)
            }
            Role::Itself => NamespacePlacement::Itself(home.and_then(|home| home.labels.clone())),
            Role::Ungated => NamespacePlacement::Open,
        });
        let members: Vec<_> = seats.values().map(|seat| &seat.registered.member).collect();
        let world = World {
            schedule: preferences.get(key).map(|preference| &preference.claim),
            rollout: mandate.as_ref().map(|it| Rollout { assignments: &it.grants, object: &it.object }),
            is_unselected,
            awaits_namespace_finalizer,
            approvals,
            ..World::new(&members, &self.host.system_namespace, namespace)
        };
        let source = object.source(key, &self.federated_kind, &self.target);

        // No copy is written before the finalizer is there, and a misnamed FederatedNamespace never gets one. One that
        // only bounds its contents needs it, so that it cannot go before its orphan mark is on the Namespace.
        if !stored.has_finalizer && copy.is_some() {
            dispatch.decision.needs_finalizer = !deleting;
            dispatch.freeze();
        } else {
            let plan = plan(source, world, stored);
            dispatch.follow(&plan);
            tracked.is_new &= mandate.is_some();
            match (plan.placement(), &mandate) {
                (Some(placement), Some(Mandate { grants: Ok(grants), object, .. })) if *deleting => {
                    let unstaged = grants.unstaged_part(object, &placement.spec);
                    dispatch.decision.staged_deletion =
                        mandate.map(|mandate| StagedDeletion { mandate, unstaged }.into());
                }
                (Some(_), _) if dispatch.decision.gives_spec_to_all() && options.apply.paused.is_none() => {
                    tracked.released = Some(object.declared.spec.clone());
                }
                (Some(_), Some(mandate)) if mandate.is_in_a_revision() => tracked.released = None,
                _ => {}
            }
        }
        dispatch.decision.pairs.shrink_to_fit();
        tracked.decision = Some(dispatch.decision);
        tracked.decided = true;
        self.settle.push(key.clone(), priority);
    }
}

impl Dispatch<'_> {
    /// `plan` has one member for each seat, in the same order.
    fn follow(&mut self, plan: &Plan<'_>) {
        let mut orders = PlanRenderer::new(plan, self.decision.source.clone());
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
        for (seat, planned) in self.seats.values().zip(&plan.members) {
            match planned.outcome {
                // A deleted object has no business with a member that it was never placed on.
                Outcome::Unchanged if self.stored.deleting && self.ledger(seat) == InventoryState::Clear => {
                    self.give(seat, None, Intent::Frozen, InventoryState::Clear);
                }
                Outcome::Present | Outcome::Unchanged => self.deliver(seat, plan, planned, &mut orders),
                Outcome::Absent => self.vacate(seat, plan, planned, &orders),
            }
            if !planned.baseline.is_empty() {
                self.decision.member_baselines.push((planned.member.name.clone(), planned.baseline));
            }
        }
        if let Some(placement) = plan.placement() {
            self.describe(plan, placement, &orders);
        }
    }

    /// Notes what status is to say of the object as a whole.
    fn describe(&mut self, plan: &Plan<'_>, placement: &Placement, orders: &PlanRenderer<'_>) {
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
        decision.pairs.extend(plan.unknown_member_problems().map(|(name, problem)| Pair {
            member: name.into(),
            intent: Intent::Unmet,
            ledger: InventoryState::Clear,
            recorded: false,
            refusal: Some(Box::new(problem.into())),
        }));
        decision.pairs.sort_by(|one, other| one.member.cmp(&other.member));
        decision.is_nowhere = plan.why_nowhere().is_some();
        let remarks: Vec<String> = orders.remark().map(String::from).into_iter().chain(plan.remarks()).collect();
        decision.remark = (!remarks.is_empty()).then(|| remarks.join("; ").into());
    }

    fn deliver(&mut self, seat: &Seat, plan: &Plan<'_>, planned: &MemberPlan<'_>, orders: &mut PlanRenderer<'_>) {
        let observed = || seat.channel().filter(|_| plan.source.target.runs_once())?.observed(self.copy);
        match orders.present(planned, self.ledger(seat)) {
            // Status lists a member before its first copy is written, so that the next manager knows where to look.
            Ok(_) if !self.is_recorded(seat) || plan.records_first(planned) => {
                self.give(seat, None, Intent::Announce, InventoryState::Listed)
            }
            Ok(order) if let Some(run) = orders.repeated_run(planned.member, &order, observed().as_deref()) => {
                self.give(seat, None, Intent::Ran { succeeded: run.succeeded }, InventoryState::Listed);
            }
            Ok(order) => match plan.hold_unless_equal(planned.member) {
                Some(hold) => self.give_with_refusal(seat, Some(order), Intent::Compare, hold),
                None => self.give(seat, Some(order), Intent::Hold, InventoryState::Listed),
            },
            Err(problem) => self.give_with_refusal(seat, None, Intent::Unmet, problem),
        }
    }

    fn give_with_refusal(&mut self, seat: &Seat, order: Option<Desired>, intent: Intent, refusal: Problem) {
        self.give(seat, order, intent, InventoryState::Listed);
        if let Some(pair) = self.decision.pairs.last_mut() {
            pair.refusal = Some(Box::new(refusal.into()));
        }
    }

    /// Touches no member, and keeps the ledger.
    fn freeze(&mut self) {
        for seat in self.seats.values() {
            self.give(seat, None, Intent::Frozen, self.ledger(seat));
        }
    }

    fn vacate(&mut self, seat: &Seat, plan: &Plan<'_>, planned: &MemberPlan<'_>, orders: &PlanRenderer<'_>) {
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
        let ledger = orders.accounted(planned.member, self.ledger_or_sighting(seat));
        let departure = match planned.slip {
            Some(_) => Departure::Slip,
            None if ledger != InventoryState::Clear && plan.has_unplaced(planned) => Departure::Unplaced,
            None => Departure::Other,
        };
        self.decision.expects_member_back |= departure == Departure::Slip && self.decision.release.is_some();
        let hold = plan.standing_hold(planned).filter(|_| ledger == InventoryState::Listed);
        let intent = Intent::Vacate { denied, departure, stays_listed: hold.is_some() };
        self.give(seat, orders.absent(planned.member, ledger), intent, ledger);
        if let Some((hold, pair)) = hold.zip(self.decision.pairs.last_mut()) {
            pair.refusal = Some(Box::new(hold.into()));
        }
    }

    fn give(&mut self, seat: &Seat, order: Option<Desired>, intent: Intent, ledger: InventoryState) {
        if let Some(channel) = seat.channel() {
            channel.set_desired(self.copy, order.map(|order| self.share(order)), self.decision.priority);
        }
        if ledger != InventoryState::Clear || matches!(intent, Intent::Vacate { denied: Some(_), .. }) {
            self.decision.pairs.push(Pair {
                member: seat.registered.member.name.clone(),
                intent,
                ledger,
                recorded: self.is_recorded(seat),
                refusal: None,
            });
        }
    }

    fn share(&mut self, order: Desired) -> Arc<Desired> {
        self.last_order.take_if(|last| **last != order);
        self.last_order.get_or_insert_with(|| order.into()).clone()
    }

    fn ledger_or_sighting(&self, seat: &Seat) -> InventoryState {
        let found = seat.channel().is_some_and(|channel| channel.has_copy(self.copy));
        self.ledger(seat).max(if found { InventoryState::Unaccounted } else { InventoryState::Clear })
    }

    fn ledger(&self, seat: &Seat) -> InventoryState {
        match self.previous {
            None => self.stored_ledger(seat),
            Some(_) => self.previous_pair(seat).map_or(InventoryState::Clear, |pair| pair.ledger),
        }
    }

    /// Once it is, it stays so while it is in the ledger, since every status that we write lists it.
    fn is_recorded(&self, seat: &Seat) -> bool {
        self.previous_pair(seat).is_some_and(|pair| pair.recorded && pair.ledger != InventoryState::Clear)
            || (self.is_stored_certain && self.stored_ledger(seat) != InventoryState::Clear)
    }

    fn stored_ledger(&self, seat: &Seat) -> InventoryState {
        self.stored.state_of(&seat.registered.member.name, &seat.registered.created)
    }

    fn previous_pair(&self, seat: &Seat) -> Option<&Pair> {
        let pairs = self.previous.as_ref()?;
        pairs.get(pairs.binary_search_by(|pair| pair.member.cmp(&seat.registered.member.name)).ok()?)
    }
}
