//! Plans one object, and gives each member its order.

use std::sync::Arc;

use federation_crds::federated::FederatedSpec;
use federation_plan::{
    Manifest, NamespaceGate, Placed, Problem, Reason, Renderer, Selection, Source,
    guard::{Action, Approvals, Cause, Causes, Choice, Placer},
    ledger::{Ledger, Stored},
    limits::check_spread,
    place,
    rollout::{Release, StagedRenderer},
    status::ChosenBy,
    step::{History, Order, PausedOn, Replace, Terms},
};
use federation_runtime::{Key, Priority};

use super::{
    Controller, State,
    object::{Decision, Declared, Intent, Pair},
    policies::Mandate,
};
use crate::{
    namespaces::{Role, key_for, unsynced_namespace},
    replicas::Preference,
    seats::{Seat, Seats},
};

/// One dispatch in progress.
struct Dispatch<'a> {
    copy: &'a Key,
    spec_bytes: usize,
    seats: &'a Seats,
    /// The pairs of the last decision, which hold the ledger. At the first dispatch, the stored status does.
    previous: Option<Vec<Pair>>,
    stored: Stored<'a>,
    /// No write of ours can still replace the stored status.
    is_stored_certain: bool,
    approvals: &'a Approvals,
    terms: Terms,
    /// The next member most likely gets the same.
    last_order: Option<Arc<Order>>,
    decision: Decision,
}

impl Controller {
    pub(super) fn plan_and_order(&self, key: &Key, priority: Priority) {
        let mut state = self.state.lock();
        let State { objects, seats, namespaces, preferences, policies, approvals, strays, inputs, .. } = &mut *state;
        let copy = self.copy_key(key);
        let Some(tracked) = objects.get_mut(key) else {
            if !inputs.is_complete() {
                inputs.awaiting_list.insert(key.clone());
                return;
            }
            self.consult_policies(policies, key, None, None);
            let Some(copy) = copy else { return };
            let channels = || seats.values().filter_map(Seat::channel);
            channels().for_each(|channel| channel.order(&copy, None, priority));
            if channels().any(|channel| channel.holds_copy(&copy)) && strays.insert(key.clone()) {
                self.settle.push(key.clone(), Priority::CatchUp);
            }
            return;
        };

        let status = tracked.object.status();
        tracked.recall_release(&status);
        let count_path =
            preferences.get(key).and_then(|preference| preference.claim.replicas_path(&self.federated_kind));
        let mandate = self.consult_policies(policies, key, Some(tracked), count_path);
        if mandate.as_ref().is_some_and(|mandate| mandate.grants.is_none()) {
            // The last orders stand. The grants bring the next dispatch.
            tracked.decided = false;
            return;
        }

        let object = &tracked.object;
        let Declared { uid, generation, deleting, terms, .. } = &object.declared;
        let previous = tracked.decision.take().map(|decision| decision.pairs);
        let has_finalizer = object.has_finalizer();
        let mut dispatch = Dispatch {
            copy: copy.as_ref().unwrap_or(key),
            spec_bytes: object.declared.spec.len(),
            seats,
            previous,
            is_stored_certain: tracked.unanswered != Some(object.version),
            approvals,
            terms: *terms,
            last_order: None,
            stored: Stored { status: &status, generation: *generation, deleting: *deleting, has_finalizer },
            decision: Decision {
                source: Arc::new(Source::new(self.host.federation_id.clone(), uid, *generation)),
                priority,
                needs_finalizer: false,
                failure: None,
                remark: None,
                chosen_by: ChosenBy::Nothing,
                release: mandate.as_ref().map(|mandate| Release::unplanned(mandate.policy.name()).into()),
                pairs: Vec::new(),
                lull: None,
            },
        };

        let home = key.namespace().and_then(|name| namespaces.get(&key_for(name)));
        let gate = &match self.role {
            Role::Gated => home.map_or(NamespaceGate::NotFederated, |home| home.gate.clone()),
            Role::Itself => NamespaceGate::Itself(home.and_then(|home| home.labels.clone())),
            Role::Ungated => NamespaceGate::Open,
        };
        let scheduled_spec =
            || Preference::schedule(preferences.get(key).map(Arc::as_ref), &self.federated_kind, &object.declared.spec);

        let unsynced =
            self.target.is_namespace().then(|| unsynced_namespace(key, &self.host.system_namespace)).flatten();
        if let Some(cause) = unsynced {
            match copy {
                None => dispatch.fail(Problem::lasting(Reason::InvalidName, cause)),
                Some(_) => dispatch.decision.remark = Some(cause.into()),
            }
        } else if !has_finalizer {
            dispatch.decision.needs_finalizer = !deleting;
            dispatch.freeze();
        } else if *deleting {
            for seat in seats.values() {
                // Whoever deletes an object means every copy of it.
                let may_hold = dispatch.ledger_or_sighting(seat) != Ledger::Clear;
                let ledger = if may_hold { Ledger::Listed } else { Ledger::Clear };
                dispatch.vacate(seat, Intent::Vacate { denied: None, unplaced: false }, ledger);
            }
        } else {
            let planned = scheduled_spec()
                .and_then(|(spec, placer)| self.order_members(&mut dispatch, &spec, placer, gate, mandate.as_ref()));
            if let Err(problem) = planned {
                dispatch.fail(problem);
                dispatch.freeze();
            } else if dispatch.decision.gives_spec_to_all() && terms.paused.is_none() {
                tracked.released = Some(object.declared.spec.clone());
            } else if mandate.is_some_and(|mandate| mandate.is_in_a_revision()) {
                tracked.released = None;
            }
        }
        dispatch.decision.pairs.shrink_to_fit();
        tracked.decision = Some(dispatch.decision);
        tracked.decided = true;
        self.settle.push(key.clone(), priority);
    }

    /// Fails, if at all, before any member has an order.
    fn order_members(
        &self,
        dispatch: &mut Dispatch<'_>,
        spec: &FederatedSpec,
        placer: Placer,
        gate: &NamespaceGate,
        mandate: Option<&Mandate>,
    ) -> Result<(), Problem> {
        let choice = Choice::of(spec, placer, dispatch.stored.status, dispatch.stored.generation)?;
        let selection = choice.selection();
        let placed = place(selection, gate)?;
        let members = dispatch.seats.values().map(|seat| &seat.registered.member);
        let members = members.filter(|member| placed(member) == Placed::Yes);
        check_spread(dispatch.spec_bytes, spec, selection, members.clone())?;
        let variants = match mandate {
            Some(Mandate { grants: Some(grants), object, .. }) => {
                Some(grants.clone()?.variants(object, (spec, selection), members))
            }
            _ => None,
        };
        dispatch.decision.chosen_by = ChosenBy::of(spec);
        dispatch.decision.release = variants.as_ref().map(|variants| variants.release.clone());
        let copy = dispatch.copy;
        let mut renderer = StagedRenderer::new(spec, variants.as_ref(), |spec| {
            Renderer::new(&self.target, copy.namespace(), copy.name(), spec)
        });
        let federated = *gate != NamespaceGate::NotFederated;
        let by_name = matches!(selection, Selection::Named(_));

        let (mut left_out, mut barred) = (Vec::new(), Vec::new());
        for (name, seat) in dispatch.seats {
            let member = &seat.registered.member;
            let denied = match placed(member) {
                Placed::Yes => {
                    match renderer.render(member) {
                        Ok(manifest) => dispatch.hold(seat, manifest),
                        Err(problem) => dispatch.leave_unmet(seat, problem),
                    }
                    continue;
                }
                Placed::No => None,
                Placed::OutsideNamespace => {
                    left_out.push(&**name);
                    Some(Reason::NamespaceNotFederated)
                }
                Placed::Barred => {
                    barred.push(&**name);
                    Some(Reason::NamespaceNotAllowed)
                }
            };
            let intent = Intent::Vacate {
                denied: denied.filter(|_| by_name && federated),
                unplaced: choice.has_unplaced(member),
            };
            dispatch.vacate(seat, intent, dispatch.ledger_or_sighting(seat));
        }

        if !federated {
            let namespace = dispatch.copy.namespace().unwrap_or_default();
            let message =
                format!("namespace {namespace:?} is not federated; create a FederatedNamespace of that name in it");
            dispatch.fail(Problem::passing(Reason::NamespaceNotFederated, message));
            return Ok(());
        }
        for name in selection.names().filter(|name| !dispatch.seats.contains_key(*name)) {
            let problem = Problem::lasting(
                Reason::UnknownCluster,
                "no KubeFedCluster has this name; join it, or correct the placement",
            );
            dispatch.decision.pairs.push(Pair {
                member: name.into(),
                intent: Intent::Unmet,
                ledger: Ledger::Clear,
                recorded: false,
                refusal: Some(Box::new(problem.into())),
            });
        }
        dispatch.decision.pairs.sort_by(|one, other| one.member.cmp(&other.member));
        let absences =
            [("the FederatedNamespace is not placed there", left_out), ("of their namespaceSelector", barred)];
        let absences = absences.iter().filter(|(_, members)| !members.is_empty());
        let absences =
            absences.map(|(cause, members)| format!("left out because {cause}: {:.300}", members.join(", ")));
        let remarks: Vec<String> = renderer.declared.remark().map(String::from).into_iter().chain(absences).collect();
        dispatch.decision.remark = (!remarks.is_empty()).then(|| remarks.join("; ").into());
        Ok(())
    }
}

impl Dispatch<'_> {
    fn fail(&mut self, problem: Problem) {
        self.decision.failure = Some(problem.into());
    }

    fn hold(&mut self, seat: &Seat, manifest: Arc<Manifest>) {
        // An edit leaves status behind, which tells the next manager enough. Nothing tells it of a change of labels.
        if !self.is_recorded(seat) {
            return self.give(seat, None, Intent::Announce, Ledger::Listed);
        }
        // A status that is yet to be rewritten may list a copy that has since been removed.
        let history = match self.ledger(seat) {
            Ledger::Clear => History::Nothing,
            _ => self.stored.history(&seat.registered.member.name, manifest.digest()),
        };
        let (source, terms) = (self.decision.source.clone(), self.terms(seat, Action::Update));
        self.give(
            seat,
            Some(Order::Hold { manifest, source, terms, history, replace: Replace::No }),
            Intent::Hold,
            Ledger::Listed,
        );
    }

    fn leave_unmet(&mut self, seat: &Seat, problem: Problem) {
        self.give(seat, None, Intent::Unmet, Ledger::Listed);
        if let Some(pair) = self.decision.pairs.last_mut() {
            pair.refusal = Some(Box::new(problem.into()));
        }
    }

    fn terms(&self, seat: &Seat, action: Action) -> Terms {
        Terms {
            paused: self.terms.paused.or(seat.registered.member.paused.then_some(PausedOn::Cluster)),
            overrules_newer: self.approved(seat, action).has(Cause::NewerCopy),
            ..self.terms
        }
    }

    fn approved(&self, seat: &Seat, action: Action) -> Causes {
        let object = (self.decision.source.uid(), self.stored.generation);
        self.approvals.precedent(object, self.stored.status, &seat.registered.member.name, action).approved()
    }

    /// Touches no member, and keeps the ledger.
    fn freeze(&mut self) {
        for seat in self.seats.values() {
            self.give(seat, None, Intent::Frozen, self.ledger(seat));
        }
    }

    /// The order never carries a permit, so any change to an input sends a removal through the gate again.
    fn vacate(&mut self, seat: &Seat, intent: Intent, ledger: Ledger) {
        let is_vouched_for =
            ledger == Ledger::Unaccounted && self.approved(seat, Action::Remove).has(Cause::Unaccounted);
        let ledger = if is_vouched_for { Ledger::Listed } else { ledger };
        let order = Order::Vacate {
            source: self.decision.source.clone(),
            terms: self.terms(seat, Action::Remove),
            permit: None,
            accounted: ledger == Ledger::Listed,
        };
        self.give(seat, (ledger != Ledger::Clear).then_some(order), intent, ledger);
    }

    fn give(&mut self, seat: &Seat, order: Option<Order>, intent: Intent, ledger: Ledger) {
        if let Some(channel) = seat.channel() {
            channel.order(self.copy, order.map(|order| self.share(order)), self.decision.priority);
        }
        if ledger != Ledger::Clear || matches!(intent, Intent::Vacate { denied: Some(_), .. }) {
            self.decision.pairs.push(Pair {
                member: seat.registered.member.name.clone(),
                intent,
                ledger,
                recorded: self.is_recorded(seat),
                refusal: None,
            });
        }
    }

    fn share(&mut self, order: Order) -> Arc<Order> {
        self.last_order.take_if(|last| **last != order);
        self.last_order.get_or_insert_with(|| order.into()).clone()
    }

    fn ledger_or_sighting(&self, seat: &Seat) -> Ledger {
        let found = seat.channel().is_some_and(|channel| channel.holds_copy(self.copy));
        self.ledger(seat).max(if found { Ledger::Unaccounted } else { Ledger::Clear })
    }

    fn ledger(&self, seat: &Seat) -> Ledger {
        match self.previous {
            None => self.stored_ledger(seat),
            Some(_) => self.previous_pair(seat).map_or(Ledger::Clear, |pair| pair.ledger),
        }
    }

    /// Once it is, it stays so while it is in the ledger, since every status that we write lists it.
    fn is_recorded(&self, seat: &Seat) -> bool {
        self.previous_pair(seat).is_some_and(|pair| pair.recorded && pair.ledger != Ledger::Clear)
            || (self.is_stored_certain && self.stored_ledger(seat) != Ledger::Clear)
    }

    fn stored_ledger(&self, seat: &Seat) -> Ledger {
        self.stored.ledger(&seat.registered.member.name, &seat.registered.created)
    }

    fn previous_pair(&self, seat: &Seat) -> Option<&Pair> {
        let pairs = self.previous.as_ref()?;
        pairs.get(pairs.binary_search_by(|pair| pair.member.cmp(&seat.registered.member.name)).ok()?)
    }
}
