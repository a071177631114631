//! The sync controller of one type.
//!
//! Two queues drive it. `plan_queue` plans an object and gives each member its order, and never waits. `host_queue` makes the
//! one call to the host that the members' reports ask for. Everything runs in one task, so dropping it stops it whole.

mod approvals;
mod debounce;
mod decide;
mod decision;
mod definition;
mod evidence;
mod garbage;
mod gauges;
mod host_calls;
mod inputs;
mod newest_policies;
mod objects;
mod orphaning;
mod policies;
mod preferences;
mod removal;
mod summary;
mod tombstones;

use std::{collections::BTreeMap, sync::Arc};

use federation_crds::core::{Feature, FederatedTypeConfigSpec};
use federation_deliver::TypeSyncSpec;
use federation_plan::{guard::Approvals, kinds::Target, replicas::Scaling};
use federation_runtime::{
    Events, Key, Queue, Resource,
    hash::{HashMap, HashSet},
};
use parking_lot::Mutex;
use tokio::sync::Notify;

use self::{decision::Tracked, gauges::Gauges};
use super::guard::Guard;
use crate::{
    framework::metrics::Reconciles,
    host::Host,
    shared::{
        fleet::Fleet,
        garbage::GarbageSources,
        members::{MemberHandles, type_sync_spec},
        namespaces::{FederatedNamespace, NamespaceRole, Namespaces, key_for},
        preferences::{Preference, SchedulerHandle},
        rollouts::{Policies, RolloutReporter, Rollouts, StoredTombstone},
    },
};

#[derive(Clone)]
pub(crate) struct Inputs {
    pub host: Arc<Host>,
    pub fleet: Fleet,
    pub garbage: GarbageSources,
    pub guard: Arc<Guard>,
    /// `None` where no namespace has a say: for cluster-scoped types other than Namespace.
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
    /// Only for `NamespaceRole::Namespaced`.
    namespace_resource: Option<Resource>,
    /// An object is delivered only once its FederatedNamespace has our finalizer.
    awaits_namespace_finalizer: bool,
    /// `None` where no ReplicaSchedulingPreference has a say.
    scheduler: Option<SchedulerHandle>,
    /// `None` where no RolloutPolicy has a say: for cluster-scoped types, and FederatedNamespaces.
    reporter: Option<RolloutReporter>,
    state: Mutex<State>,
    plan_queue: Arc<Queue>,
    host_queue: Arc<Queue>,
    /// The namespaces whose policies are to be listed, for [`State::unconfirmed`].
    policy_checks: Queue,
    events: Events,
    reconciles: Reconciles,
    /// Woken when an input has become known or has failed.
    inputs_changed: Notify,
}

#[derive(Default)]
struct State {
    objects: HashMap<Key, Box<Tracked>>,
    handles: MemberHandles,
    namespaces: BTreeMap<Key, Arc<FederatedNamespace>>,
    /// Only those that concern this type.
    preferences: BTreeMap<Key, Arc<Preference>>,
    policies: Policies,
    /// By namespace, the objects with an edit that waits until the policies are known to be as new as the edit.
    unconfirmed: HashMap<Key, newest_policies::Unconfirmed>,
    /// Those of this type, by the key of the deleted object.
    tombstones: BTreeMap<Key, Arc<StoredTombstone>>,
    approvals: Arc<Approvals>,
    /// Names of copies that have no federated object, and are yet to be looked into.
    strays: HashSet<Key>,
    /// Those that the host has confirmed to have none.
    kept_strays: HashSet<Key>,
    /// Objects whose deletion waits for a member.
    blocked: HashSet<Key>,
    inputs: inputs::InputStatus,
}

/// Runs for ever. `report_trouble` learns why the controller cannot work, or that it can.
pub(crate) async fn run(
    Inputs { host, fleet, garbage, guard, namespaces, scheduler, rollouts }: Inputs,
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
    let gating = namespaces.as_ref().filter(|_| matches!(role, NamespaceRole::Namespaced(_)));
    let controller = Controller {
        guard,
        gauges: Gauges::new(&federated_kind),
        role,
        target: sync_spec.target.clone(),
        sync_spec,
        reporter: spec.target_type.is_namespaced().then(|| RolloutReporter::new(rollouts, &federated.qualified_name())),
        federated,
        federated_kind,
        namespace_resource: gating.map(|it| it.resource.clone()),
        awaits_namespace_finalizer: gating.is_some_and(|it| it.are_propagated),
        scheduler: scheduler.filter(|_| may_scale),
        state: Mutex::default(),
        plan_queue: Queue::named(&name).into(),
        host_queue: Queue::named(&format!("{name}-host")).into(),
        policy_checks: Queue::default(),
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
                controller.plan_and_order(&key, priority);
                controller.state.lock().handles.len()
            }),
            controller.host_queue.work(controller.host.api.limiter(), |key, _| controller.settle_on_host(key)),
            controller.policy_checks.work(controller.host.api.limiter(), |key, _| controller.confirm_policies(key)),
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
    /// The name of an object's copies. Only a FederatedNamespace has another, and a misnamed one has no copies.
    fn copy_key(&self, key: &Key) -> Option<Key> {
        match self.target.is_namespace() {
            true => (*key == key_for(key.name())).then(|| Key::new(None, key.name())),
            false => Some(key.clone()),
        }
    }
}
