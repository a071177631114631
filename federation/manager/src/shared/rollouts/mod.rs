//! What the controller `rollouts` and the sync controllers tell each other.

mod index;
mod policies;
mod revisions;
mod tombstones;

use std::sync::Arc;

use federation_runtime::{Key, Priority, Queue, Resource, controller::reflector::Contents};
use parking_lot::Mutex;
use tokio::sync::watch;

use self::index::RolloutIndex;
pub(crate) use self::{
    index::{CopyReport, DeliveryReport, IndexEntry, PlannedObject, PolicyRef, RolloutReporter},
    policies::{Policies, StoredPolicy},
    revisions::{DATA_KEY, LARGEST_REVISION, PART_BYTES, PackedRevision, part_path, stem},
    tombstones::Tombstones,
};
pub use self::{
    policies::{Policy, by_age},
    revisions::read_revision,
    tombstones::StoredTombstone,
};

pub(crate) const POLICY_QUEUE: &str = "rolloutpolicy";

/// The policies, the tombstones, the rollout index and the queue of the controller `rollouts`.
#[derive(Clone)]
pub(crate) struct Rollouts {
    /// The policies. They are known only on the leader.
    pub policies: watch::Sender<Contents<Policy>>,
    /// The tombstones, which are known only on the leader too. `None` stands for a ConfigMap that cannot be decoded.
    pub tombstones: watch::Sender<Contents<Option<Arc<StoredTombstone>>>>,
    pub index: Arc<Mutex<RolloutIndex>>,
    pub queue: Arc<Queue>,
    /// The federated types whose objects a policy can select. `None` until the type configs have been listed.
    pub types: Arc<Mutex<Option<Vec<Resource>>>>,
}

impl Default for Rollouts {
    fn default() -> Self {
        Self {
            policies: watch::Sender::new(Contents::Unknown(None)),
            tombstones: watch::Sender::new(Contents::Unknown(None)),
            index: Arc::default(),
            queue: Queue::named(POLICY_QUEUE).into(),
            types: Arc::default(),
        }
    }
}

impl Rollouts {
    pub fn set_types(&self, types: Vec<Resource>) {
        if self.types.lock().replace(types.clone()) != Some(types) {
            self.wake_where(|_| true);
        }
    }

    pub fn wake(&self, policy: &Key) {
        self.queue.push(policy.clone(), Priority::High);
    }

    pub fn wake_where(&self, is_concerned: impl Fn(&Policy) -> bool) {
        let policies = self.policies.borrow();
        policies.synced().into_iter().flatten().filter(|(_, it)| is_concerned(it)).for_each(|(key, _)| self.wake(key));
    }
}
