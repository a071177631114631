//! The ReplicaSchedulingPreferences, and the queue of the controller `replicas`.

use std::{collections::BTreeMap, sync::Arc};

use federation_crds::scheduling::{
    ReplicaSchedulingPreference, ReplicaSchedulingPreferenceSpec, ReplicaSchedulingPreferenceStatus,
};
use federation_plan::schedule::{ReplicaSchedule, Split};
use federation_runtime::{
    Key, Meta, Priority, Queue, Resource,
    controller::{
        reflector::{Contents, Object, reflect_into},
        watch::Query,
    },
};
use parking_lot::Mutex;
use tokio::sync::watch;

use super::namespaces::Namespaces;
use crate::host::{Generation, Host};

pub(crate) const PREFERENCE_QUEUE: &str = "replicaschedulingpreference";

pub(crate) type StoredPreference = Object<ReplicaSchedulingPreferenceSpec, ReplicaSchedulingPreferenceStatus>;

/// What is cached of a preference.
#[derive(PartialEq)]
pub struct Preference {
    pub claim: ReplicaSchedule,
    /// Kept so that every edit shows as a change.
    generation: Generation,
}

impl Preference {
    pub fn resource() -> Resource {
        Resource::of::<ReplicaSchedulingPreference>()
    }

    pub fn decode(meta: Meta, object: &[u8]) -> Self {
        let StoredPreference { meta, spec, status } = StoredPreference::decode(meta, object);
        let follows_selector = spec.as_ref().is_ok_and(|spec| spec.intersect_with_cluster_selector);
        let target_kind = spec.map(|spec| spec.target_kind).unwrap_or_default();
        let claim = ReplicaSchedule { target_kind, split: status.as_ref().and_then(Split::of), follows_selector };
        Self { claim, generation: Generation::of(&meta) }
    }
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
pub(crate) struct SchedulerHandle {
    pub preferences: watch::Sender<Contents<Preference>>,
    pub queue: Arc<Queue>,
    /// `None` until the type configs have been listed.
    pub types: Arc<Mutex<Option<Vec<WorkloadType>>>>,
}

impl Default for SchedulerHandle {
    fn default() -> Self {
        Self {
            preferences: watch::Sender::new(Contents::Unknown(None)),
            queue: Queue::named(PREFERENCE_QUEUE).into(),
            types: Arc::default(),
        }
    }
}

impl SchedulerHandle {
    /// Keeps `preferences` current.
    pub fn follow(&self, host: &Host) -> impl Future<Output = ()> + use<> {
        let query = Query::all(Preference::resource(), host.confined_to());
        reflect_into(self.preferences.clone(), host.api.clone(), query, Preference::decode)
    }

    /// Queues the preference of this name, because its workload, its namespace or one of its copies has changed.
    pub fn wake(&self, key: &Key) {
        self.queue.push(key.clone(), Priority::Low);
    }

    pub fn set_types(&self, types: Vec<WorkloadType>) {
        if self.types.lock().replace(types.clone()) != Some(types) {
            self.wake_all();
        }
    }

    pub fn wake_all(&self) {
        self.preferences.borrow().synced().into_iter().flat_map(BTreeMap::keys).for_each(|key| self.wake(key));
    }
}
