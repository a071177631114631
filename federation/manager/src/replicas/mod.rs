//! Keeps the split of each ReplicaSchedulingPreference in its status, from where the sync controllers take it.
//!
//! The caches only say when to look. Each pass reads the preference and its workload afresh, and asks the members.

mod fleet;
mod reconcile;
mod record;
mod survey;

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
    time::Duration,
};

use federation_crds::core::Feature;
use federation_crds::scheduling::{
    ReplicaSchedulingPreference, ReplicaSchedulingPreferenceSpec, ReplicaSchedulingPreferenceStatus,
};
use federation_plan::replicas::{ReplicaSchedule, Split};
use federation_runtime::{
    Backoff, Key, Limiter, Meta, Priority, Queue, Resource,
    controller::{
        reflector::{Contents, Object, differences, reflect_into},
        watch::Query,
    },
};
use futures::FutureExt;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use parking_lot::Mutex;
use serde_json::json;
use tokio::sync::{Semaphore, watch};

use self::{fleet::Roster, reconcile::Pass};
use crate::{
    accounts::{READ, Reach, Right},
    host::Host,
    metrics::{Outcome, Reconciles},
    namespaces::Namespaces,
    registry::{Context, Descriptor, gated, related},
    types,
};

/// Far more than a server takes at once: most passes only wait for a member, and must not keep others from starting.
const PASSES_AT_ONCE: usize = 1024;
const HOST_CALLS_AT_ONCE: usize = 8;
const METRIC_NAME: &str = "replicaschedulingpreference";
const RECHECK: Backoff = Backoff { first: Duration::from_millis(500), longest: Duration::from_secs(10) };

type Stored = Object<ReplicaSchedulingPreferenceSpec, ReplicaSchedulingPreferenceStatus>;

/// What is cached of a preference.
#[derive(PartialEq)]
pub struct Preference {
    pub claim: ReplicaSchedule,
    /// UID and generation, so that every edit shows as a change.
    revision: (String, i64),
}

/// A namespaced type that is being propagated.
#[derive(Clone, PartialEq)]
pub(crate) struct WorkloadType {
    pub federated_kind: String,
    pub federated: Resource,
    pub target: Resource,
    pub namespaces: Option<Namespaces>,
}

/// The other controllers' handle to replica scheduling.
#[derive(Clone)]
pub(crate) struct Scheduler {
    pub preferences: watch::Sender<Contents<Preference>>,
    queue: Arc<Queue>,
    /// `None` until the type configs have been listed.
    types: Arc<Mutex<Option<Vec<WorkloadType>>>>,
}

struct Controller {
    host: Arc<Host>,
    scheduler: Scheduler,
    /// `None` until the fleet has been listed.
    roster: Mutex<Option<Arc<Roster>>>,
    host_calls: Semaphore,
    reconciles: Reconciles,
    /// For each unsettled preference, the passes in a row that changed nothing.
    idle_passes: Mutex<HashMap<Key, u32>>,
}

impl Preference {
    pub fn resource() -> Resource {
        Resource::of::<ReplicaSchedulingPreference>()
    }

    pub fn decode(meta: Meta, object: &[u8]) -> Self {
        let Stored { meta, spec, status } = Stored::decode(meta, object);
        let follows_selector = spec.as_ref().is_ok_and(|spec| spec.intersect_with_cluster_selector);
        let target_kind = spec.map(|spec| spec.target_kind).unwrap_or_default();
        let claim = ReplicaSchedule { target_kind, split: status.as_ref().and_then(Split::of), follows_selector };
        Self { claim, revision: (meta.uid, meta.generation) }
    }
}

pub(crate) const CONTROLLER: Descriptor = Descriptor {
    off_because: |configuration| {
        gated(configuration, Feature::SchedulerPreferences).or_else(|| types::CONTROLLER.needed(configuration))
    },
    settings: |configuration| json!(configuration.spec.controller_duration),
    apis: || vec![Preference::resource()],
    rights: Some(|| {
        let on_preferences = |verbs| Right::new(Reach::Scope, Preference::resource(), verbs);
        let definitions = Right::new(Reach::Cluster, Resource::of::<CustomResourceDefinition>(), &["get"]);
        vec![
            on_preferences(READ),
            on_preferences(&["patch"]).status(),
            definitions,
            Right::on_federated_types(&["get", "patch"]),
            Right::new(Reach::System, crate::types::default_namespace_resource(), &["get"]),
        ]
    }),
    related: |_| vec![related(&Preference::resource(), "", "")],
    ..Descriptor::new("replicas", |context| Box::pin(run(context).map(Ok)))
};

async fn run(Context { host, shared, .. }: Context) {
    let watch = shared.scheduler.follow(&host);
    let limiter = Limiter::fixed(PASSES_AT_ONCE);
    let controller = Controller {
        reconciles: Reconciles::new(METRIC_NAME, &limiter),
        host,
        scheduler: shared.scheduler.clone(),
        roster: Mutex::default(),
        host_calls: Semaphore::new(HOST_CALLS_AT_ONCE),
        idle_passes: Mutex::default(),
    };
    let work = async {
        controller.host.leading().await;

        let passes = controller.scheduler.queue.work(&limiter, |key, _| controller.handle(key));
        tokio::join!(passes, controller.follow_preferences(), controller.follow_fleet(shared.fleet.subscribe()));
    };
    tokio::join!(watch, work);
}

impl Default for Scheduler {
    fn default() -> Self {
        Self {
            preferences: watch::Sender::new(Contents::Unknown(None)),
            queue: Queue::named(METRIC_NAME).into(),
            types: Arc::default(),
        }
    }
}

impl Scheduler {
    /// Keeps `preferences` current.
    pub fn follow(&self, host: &Host) -> impl Future<Output = ()> + use<> {
        let query = Query::all(Preference::resource(), host.confined_to());
        reflect_into(self.preferences.clone(), host.api.clone(), query, Preference::decode)
    }

    /// Tells that the workload of this name, its namespace or one of its copies has changed.
    pub fn wake(&self, key: &Key) {
        self.queue.push(key.clone(), Priority::Low);
    }

    pub fn set_types(&self, types: Vec<WorkloadType>) {
        if self.types.lock().replace(types.clone()) != Some(types) {
            self.wake_all();
        }
    }

    fn wake_all(&self) {
        self.preferences.borrow().synced().into_iter().flat_map(BTreeMap::keys).for_each(|key| self.wake(key));
    }
}

impl Controller {
    async fn follow_preferences(&self) {
        let (mut store, mut known) = (self.scheduler.preferences.subscribe(), BTreeMap::new());
        store.mark_changed();
        while store.changed().await.is_ok() {
            let Ok(current) = store.borrow_and_update().known() else { continue };
            differences(&known, &current).for_each(|key| self.scheduler.queue.push(key.clone(), Priority::High));
            known = current;
        }
    }

    async fn handle(&self, key: Key) {
        let mut reconcile = self.reconciles.begin();
        let pass = self.reconcile(&key).await.unwrap_or_else(|error| {
            reconcile.note(Outcome::of(&error));
            if !error.is_conflict() && !error.is_missing() {
                tracing::warn!(%key, %error, "cannot reconcile the ReplicaSchedulingPreference");
            }
            Pass { unsettled: true, wrote: false }
        });
        let mut idle_passes = self.idle_passes.lock();
        let idle = idle_passes.remove(&key).filter(|_| !pass.wrote).unwrap_or(0).saturating_add(1);
        if pass.unsettled {
            reconcile.note(Outcome::NeedsRecheck);
            idle_passes.insert(key.clone(), idle);
            self.scheduler.queue.push_after(key, RECHECK.after(idle), Priority::Low);
        }
    }
}
