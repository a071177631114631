//! The sync controller of one type. It delivers each federated object to its members, and removes the copies that are no
//! longer wanted.
//!
//! An edit passes these modules in turn:
//!
//! 1. [`inputs`] sees it on a watch, updates the [`State`], and puts the object on the plan queue.
//! 2. [`planning`] runs the planner, and [`decide`] hands each member its desired state. Neither waits for anything. The
//!    crate `federation_deliver` then writes the copies.
//! 3. Each member's result puts the object on the host queue. [`host_calls`] makes the one call to the host that is due:
//!    it adds or removes the finalizer, or writes the status.
//!
//! A desired state of "absent" removes nothing by itself. The member waits for a permit, which only [`removal`] gives,
//! after it has read the host afresh and planned again. Reviews have a queue of their own, since they may wait for a member.
//!
//! Everything runs in one task, so dropping that task stops every watch and request.

mod decide;
mod decision;
mod garbage;
mod gauges;
mod host_calls;
mod inputs;
mod member_changes;
mod planning;
mod removal;
mod state;
mod tracked;

use std::sync::Arc;

use federation_crds::core::{Feature, FederatedTypeConfigSpec};
use federation_deliver::TypeSyncSpec;
use federation_plan::{kinds::Target, replicas::Scaling};
use federation_runtime::{ApiError, Events, Key, Queue, Resource};
use parking_lot::Mutex;
use tokio::sync::Notify;

use self::{gauges::Gauges, removal::Reviews, state::State};
use super::guard::Guard;
use crate::{
    framework::metrics::Reconciles,
    host::Host,
    shared::{
        fleet::Fleet,
        garbage::GarbageSources,
        members::type_sync_spec,
        namespaces::{NamespaceRole, Namespaces, key_for},
        preferences::SchedulerHandle,
        rollouts::{RolloutReporter, Rollouts},
    },
};

/// What the controller `types` gives to the sync controller of each type.
#[derive(Clone)]
pub(crate) struct Dependencies {
    pub host: Arc<Host>,
    pub fleet: Fleet,
    pub garbage: GarbageSources,
    pub guard: Arc<Guard>,
    /// `None` for cluster-scoped types other than Namespace, which no FederatedNamespace concerns.
    pub namespaces: Option<Namespaces>,
    /// `None` while replica scheduling is switched off.
    pub scheduler: Option<SchedulerHandle>,
    pub rollouts: Rollouts,
}

struct Controller {
    host: Arc<Host>,
    target: Target,
    sync_spec: TypeSyncSpec,
    federated: Resource,
    federated_kind: String,
    guard: Arc<Guard>,
    gauges: Gauges,
    role: NamespaceRole,
    /// The type of FederatedNamespaces, if this type is namespaced.
    namespace_resource: Option<Resource>,
    /// An object is delivered only once its FederatedNamespace has our finalizer.
    awaits_namespace_finalizer: bool,
    /// `None` for a type that no ReplicaSchedulingPreference can schedule.
    scheduler: Option<SchedulerHandle>,
    /// `None` for the types that no RolloutPolicy can select: cluster-scoped ones, and FederatedNamespaces.
    reporter: Option<RolloutReporter>,
    state: Mutex<State>,
    /// The objects that need a new plan.
    plan_queue: Arc<Queue>,
    /// The objects that may need a call to the host.
    host_queue: Arc<Queue>,
    /// The namespaces whose policies are to be listed, for [`State::unconfirmed`].
    policy_checks: Queue,
    reviews: Reviews,
    events: Events,
    reconciles: Reconciles,
    /// Notified when an input has been listed for the first time.
    inputs_changed: Notify,
}

/// Runs for ever. `report_trouble` learns why the controller cannot work, or that it can.
pub(crate) async fn run(
    Dependencies { host, fleet, garbage, guard, namespaces, scheduler, rollouts }: Dependencies,
    spec: FederatedTypeConfigSpec,
    federated: Resource,
    report_trouble: impl Fn(Option<String>),
) {
    let collects_status = spec.collects_status() && host.config.is_enabled(Feature::RawResourceStatusCollection);
    let sync_spec = type_sync_spec(&host, &spec.target_type);
    let sync_spec =
        TypeSyncSpec { collects_status, target: sync_spec.target.with_health(spec.health.as_ref()), ..sync_spec };
    let may_scale = Scaling::may_apply_to(&spec.target_type);
    let federated_kind = spec.federated_type.kind;
    let name = federated_kind.to_lowercase();
    let (events, write_events) = Events::new(&host.api, format!("{name}-controller"));
    let role = NamespaceRole::of(&spec.target_type, host.config.scope);
    let enclosing = namespaces.as_ref().filter(|_| matches!(role, NamespaceRole::Namespaced(_)));
    let controller = Controller {
        guard,
        gauges: Gauges::new(&federated_kind),
        role,
        target: sync_spec.target.clone(),
        sync_spec,
        reporter: spec.target_type.is_namespaced().then(|| RolloutReporter::new(rollouts, &federated.qualified_name())),
        federated,
        federated_kind,
        namespace_resource: enclosing.map(|it| it.resource.clone()),
        awaits_namespace_finalizer: enclosing.is_some_and(|it| it.are_propagated),
        scheduler: scheduler.filter(|_| may_scale),
        state: Mutex::default(),
        plan_queue: Queue::named(&name).into(),
        host_queue: Queue::named(&format!("{name}-host")).into(),
        policy_checks: Queue::default(),
        reviews: Reviews::default(),
        reconciles: Reconciles::of_federated_type(&name, host.api.limiter()),
        events,
        inputs_changed: Notify::new(),
        host,
    };
    let work = async {
        while !controller.state.lock().inputs.allow_plans() {
            controller.inputs_changed.notified().await;
        }
        tokio::join!(
            controller.plan_queue.drain(|key, priority| {
                controller.plan_object(&key, priority);
                controller.state.lock().handles.len()
            }),
            controller.host_queue.work(controller.host.api.limiter(), |key, _| controller.reconcile_on_host(key)),
            controller.policy_checks.work(controller.host.api.limiter(), |key, _| controller.confirm_policies(key)),
            controller.work_on_reviews(),
            controller.watch_for_lost_definition(),
            garbage.answer(|deleted_before| controller.garbage(deleted_before)),
        );
    };
    tokio::join!(
        controller.follow_objects(&report_trouble),
        controller.follow_fleet(fleet, &report_trouble),
        controller.follow_namespaces(namespaces, &report_trouble),
        controller.follow_preferences(&report_trouble),
        controller.follow_policies(&report_trouble),
        controller.follow_tombstones(&report_trouble),
        controller.follow_approvals(),
        work,
        write_events,
    );
}

impl Controller {
    /// The text of an error, fit for a log or a status. An admission webhook on the host may quote the object that it refuses.
    fn redact(&self, error: &ApiError) -> String {
        if self.target.has_secret_values() { error.without_values() } else { error.to_string() }
    }

    /// The key of an object's copies. It differs from the object's only for a FederatedNamespace, and a misnamed one
    /// has no copies.
    fn copy_key(&self, key: &Key) -> Option<Key> {
        match self.target.is_namespace() {
            true => (*key == key_for(key.name())).then(|| Key::new(None, key.name())),
            false => Some(key.clone()),
        }
    }
}
