//! Keeps the split of each ReplicaSchedulingPreference in its status, from where the sync controllers take it.
//!
//! The caches only say when to look. Each reconcile reads the preference and its workload afresh, and asks the members.

mod fleet;
mod host_calls;
mod queries;
mod reconcile;

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
    time::Duration,
};

use federation_crds::core::Feature;
use federation_runtime::{
    Backoff, Key, Limiter, Priority, Resource,
    controller::reflector::{Contents, differences},
};
use futures::FutureExt;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use parking_lot::Mutex;
use serde_json::json;
use tokio::sync::Semaphore;
use tracing::Instrument;

use self::{fleet::FleetView, reconcile::Reconciled};
use crate::{
    framework::{
        controller::{Context, Descriptor, Requirement, related},
        metrics::{Outcome, Reconciles},
        rights::{READ, Right, RightScope},
        spans,
    },
    host::Host,
    shared::{
        preferences::{PREFERENCE_QUEUE, Preference, SchedulerHandle},
        type_configs::default_namespace_resource,
    },
};

/// This is far more than a server takes at once. Most reconciles only wait for a member, and must not keep others from
/// starting.
const RECONCILES_AT_ONCE: usize = 1024;
const HOST_CALLS_AT_ONCE: usize = 8;
const RECHECK: Backoff = Backoff { first: Duration::from_millis(500), longest: Duration::from_secs(10) };

struct Controller {
    host: Arc<Host>,
    scheduler: SchedulerHandle,
    /// `None` until the fleet has been listed.
    fleet: Mutex<Option<Arc<FleetView>>>,
    host_calls: Semaphore,
    reconciles: Reconciles,
    /// For each preference that is being rechecked, how many reconciles in a row have changed nothing.
    idle_reconciles: Mutex<HashMap<Key, u32>>,
}

pub(crate) const CONTROLLER: Descriptor = Descriptor {
    requires: &[Requirement::FeatureGate(Feature::SchedulerPreferences), Requirement::Controller("types")],
    settings: |configuration| json!(configuration.spec.controller_duration),
    apis: || vec![Preference::resource()],
    rights: Some(|| {
        let on_preferences = |verbs| Right::new(RightScope::Federated, Preference::resource(), verbs);
        let definitions = Right::new(RightScope::Cluster, Resource::of::<CustomResourceDefinition>(), &["get"]);
        vec![
            on_preferences(READ),
            on_preferences(&["patch"]).status(),
            definitions,
            Right::on_federated_types(&["get", "patch"]),
            Right::new(RightScope::System, default_namespace_resource(), &["get"]),
        ]
    }),
    related: |_| vec![related(&Preference::resource(), "", "")],
    withdraw: |shared, configuration| {
        // While the feature gate is on, `types` follows the preferences in place of this controller.
        if !(configuration.spec.is_enabled(Feature::SchedulerPreferences) && configuration.runs("types")) {
            shared.scheduler.preferences.send_replace(Contents::Unknown(None));
        }
    },
    ..Descriptor::new("replicas", |context| Box::pin(run(context).map(Ok)))
};

async fn run(Context { host, shared, .. }: Context) {
    let watch = shared.scheduler.follow(&host);
    let limiter = Limiter::fixed(RECONCILES_AT_ONCE);
    let controller = Controller {
        reconciles: Reconciles::new(PREFERENCE_QUEUE, &limiter),
        host,
        scheduler: shared.scheduler.clone(),
        fleet: Mutex::default(),
        host_calls: Semaphore::new(HOST_CALLS_AT_ONCE),
        idle_reconciles: Mutex::default(),
    };
    let work = async {
        controller.host.leading().await;

        let reconciles = controller.scheduler.queue.work(&limiter, |key, _| {
            let span = spans::object("ReplicaSchedulingPreference", &key);
            controller.handle(key).instrument(span)
        });
        tokio::join!(reconciles, controller.follow_preferences(), controller.follow_fleet(shared.fleet.subscribe()));
    };
    tokio::join!(watch, work);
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
        let reconciled = self.reconcile(&key).await.unwrap_or_else(|error| {
            reconcile.note(Outcome::of(&error));
            if !error.is_conflict() && !error.is_missing() {
                tracing::warn!(%error, "cannot reconcile the ReplicaSchedulingPreference");
            }
            Reconciled { needs_recheck: true, wrote: false }
        });
        let mut idle_reconciles = self.idle_reconciles.lock();
        let idle = idle_reconciles.remove(&key).filter(|_| !reconciled.wrote).unwrap_or(0).saturating_add(1);
        if reconciled.needs_recheck {
            reconcile.note(Outcome::NeedsRecheck);
            idle_reconciles.insert(key.clone(), idle);
            self.scheduler.queue.push_after(key, RECHECK.after(idle), Priority::Low);
        }
    }
}
