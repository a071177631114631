//! Plans one object from the caches, once everything that its plan must wait for has come.

use std::time::Duration;

use federation_crds::federated::FederatedStatus;
use federation_plan::{
    planner::{Rollout, World, plan},
    rollout::Release,
    schedule::{NamespacePlacement, NamespaceState},
};
use federation_runtime::{Key, Priority};
use tokio::time::Instant;

use super::{
    Controller,
    decide::{DecisionBuilder, Standing},
    decision::{Assignment, Decision, StagedDeletion},
    inputs::policies::PolicySelection,
    state::{State, namespace_of, predecessor},
    tracked::PlanState,
};
use crate::shared::{
    members::MemberHandle,
    namespaces::{FederatedNamespace, NamespaceRole},
};

/// How long an object waits for its FederatedNamespace's finalizer before its status says so. Objects that are created
/// together with their FederatedNamespace all wait for a moment, which is not worth a write for each.
const UNREPORTED_WAIT: Duration = Duration::from_secs(5);

/// What was found out about an object before it is planned.
struct Prepared {
    status: FederatedStatus,
    selection: PolicySelection,
    awaits_namespace_finalizer: bool,
}

impl Controller {
    /// Handles one key of the plan queue.
    pub fn plan_object(&self, key: &Key, priority: Priority) {
        let state = &mut *self.state.lock();
        state.track_tombstone(key);
        if !state.objects.contains_key(key) {
            self.plan_missing_object(state, key, priority);
        } else if let Some(prepared) = self.prepare(state, key, priority) {
            self.decide(state, key, priority, prepared);
            self.host_queue.push(key.clone(), priority);
        }
    }

    /// Withdraws the desired state of an object that has gone. That removes no copy: any that remains is a stray.
    fn plan_missing_object(&self, state: &mut State, key: &Key, priority: Priority) {
        if !state.inputs.is_complete() {
            state.inputs.awaiting_list.insert(key.clone());
            return;
        }
        self.withdraw_from_policies(key);
        let Some(copy) = self.copy_key(key) else { return };
        let type_syncs = || state.handles.values().filter_map(MemberHandle::type_sync);
        for type_sync in type_syncs() {
            type_sync.set_desired(&copy, None, priority);
        }
        if type_syncs().any(|type_sync| type_sync.has_copy(&copy)) && state.strays.insert(key.clone()) {
            self.host_queue.push(key.clone(), Priority::Low);
        }
    }

    /// Returns `None` if the object must wait. The members then keep their desired state, and whatever the object waits
    /// for queues it again.
    fn prepare(&self, state: &mut State, key: &Key, priority: Priority) -> Option<Prepared> {
        let State { objects, namespaces, preferences, policies, unconfirmed, tombstones, .. } = state;
        let tracked = objects.get_mut(key)?;
        let status = tracked.object.status();
        tracked.recall_release(&status);
        let inherits = predecessor(tombstones, key, &tracked.object).is_some();
        tracked.is_new &= !inherits;

        let count_path = preferences.get(key).and_then(|it| it.claim.replicas_path(&self.federated_kind));
        let selection = self.select_policy(policies, key, tracked, &status, count_path);
        let may_lack_policy = matches!(selection, PolicySelection::Unselected)
            && self.awaits_policy_list(unconfirmed, key, tracked, &status);
        // An object without the finalizer goes on, because its decision only adds the finalizer.
        if matches!(selection, PolicySelection::Unknown)
            || ((may_lack_policy || inherits) && tracked.object.has_finalizer())
        {
            tracked.plan_state.invalidate();
            if inherits {
                // The host queue writes the inherited status, from which the next decision reads the inventory.
                tracked.plan_state = PlanState::Unplanned;
                self.host_queue.push(key.clone(), priority);
            }
            return None;
        }

        let awaits_namespace_finalizer = self.awaits_namespace_finalizer
            && namespace_of(namespaces, key).is_some_and(|namespace| namespace.lacks_finalizer)
            && !tracked.object.declared.deleting;
        tracked.awaiting_namespace_since =
            awaits_namespace_finalizer.then(|| tracked.awaiting_namespace_since.unwrap_or_else(Instant::now));
        if let Some(left) = tracked.awaiting_namespace_since.and_then(|it| UNREPORTED_WAIT.checked_sub(it.elapsed()))
            && !left.is_zero()
        {
            tracked.plan_state.invalidate();
            self.plan_queue.push_after(key.clone(), left, Priority::Low);
            return None;
        }
        Some(Prepared { status, selection, awaits_namespace_finalizer })
    }

    /// Runs the planner, hands each member its desired state, and makes the result the object's current decision.
    fn decide(&self, state: &mut State, key: &Key, priority: Priority, prepared: Prepared) {
        let State { objects, handles, member_changes, namespaces, preferences, approvals, .. } = state;
        let Some(tracked) = objects.get_mut(key) else { return };
        let Prepared { status, selection, awaits_namespace_finalizer } = prepared;
        let is_unselected = matches!(selection, PolicySelection::Unselected);
        let assignment = if let PolicySelection::Assigned(assignment) = selection { Some(assignment) } else { None };

        let (object, copy) = (&tracked.object, self.copy_key(key));
        let stored = object.inventory(&status);
        let standing = match &mut tracked.plan_state {
            PlanState::MembersChanged(decision) => Some(Standing::of(decision, member_changes)),
            _ => None,
        };
        let mark = stored.mark(self.host.federation_id.clone(), &object.declared.uid);
        let mut builder = DecisionBuilder {
            copy: copy.as_ref().unwrap_or(key),
            handles,
            previous: tracked.plan_state.take().map(|decision| decision.members),
            stored,
            is_stored_certain: tracked.unanswered != Some(object.version),
            standing,
            last_desired: None,
            given: Vec::new(),
            decision: Decision {
                release: assignment.as_ref().map(|assignment| Release::unplanned(assignment.key.name()).into()),
                ..Decision::new(mark, member_changes.version(), priority)
            },
        };
        // No copy is written before the finalizer is there, and a misnamed FederatedNamespace never gets one. One that
        // only bounds its contents needs it, so that it cannot go before its orphan mark is on the Namespace.
        if !stored.has_finalizer && copy.is_some() {
            builder.decision.needs_finalizer = !stored.deleting;
            builder.freeze();
            tracked.plan_state = PlanState::Current(builder.finish());
            return;
        }

        let namespace = self.cached_namespace_state(namespace_of(namespaces, key));
        let members: Vec<_> = handles.values().map(|handle| &handle.registered.cluster).collect();
        let world = World {
            schedule: preferences.get(key).map(|preference| &preference.claim),
            rollout: assignment.as_ref().map(|it| Rollout { assignments: &it.revisions, object: &it.object }),
            is_unselected,
            awaits_namespace_finalizer,
            approvals,
            ..World::new(&members, &self.host.system_namespace, &namespace)
        };
        let plan = plan(object.source(key, &self.federated_kind, &self.target), world, stored);
        builder.follow(&plan, &object.declared.spec);
        let mut decision = builder.finish();

        // What a rollout needs to know at the next plan, or at the review of a removal.
        tracked.is_new &= assignment.is_some();
        match (plan.placement(), &assignment) {
            (Some(placement), Some(Assignment { revisions: Ok(revisions), object, .. })) if stored.deleting => {
                let unstaged = revisions.unstaged_part(object, &placement.spec);
                decision.staged_deletion = assignment.map(|assignment| StagedDeletion { assignment, unstaged }.into());
            }
            (Some(_), _) if decision.gives_spec_to_all() && object.declared.options.apply.paused.is_none() => {
                tracked.released = Some(object.declared.spec.clone());
            }
            (Some(_), Some(assignment)) if assignment.is_in_a_revision() => tracked.released = None,
            _ => {}
        }
        tracked.plan_state = PlanState::Current(decision);
    }

    /// The namespace as a plan from the caches sees it. A removal reads more of it, and reads that afresh.
    fn cached_namespace_state(&self, namespace: Option<&FederatedNamespace>) -> NamespaceState {
        NamespaceState::of(match self.role {
            NamespaceRole::Namespaced(scope) => {
                namespace.map_or(NamespacePlacement::NotFederated, |it| it.placement.clone()).in_scope(scope)
            }
            NamespaceRole::Namespace => NamespacePlacement::Itself(namespace.and_then(|it| it.labels.clone())),
            NamespaceRole::ClusterScoped => NamespacePlacement::Open,
        })
    }
}
