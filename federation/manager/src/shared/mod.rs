//! What controllers share: the host's objects in decoded form, and the indexes through which controllers inform each other.

pub mod certificates;
pub mod federated;
pub mod fleet;
pub mod garbage;
pub mod members;
pub mod namespaces;
pub mod preferences;
pub mod renewals;
pub mod rollouts;
pub mod type_configs;

use std::sync::Arc;

use federation_link::server::Peers;
use federation_runtime::controller::reflector::Contents;
use tokio::sync::watch;

use self::{
    fleet::RegisteredMember, garbage::GarbageSources, preferences::SchedulerHandle, renewals::Renewals,
    rollouts::Rollouts,
};

/// What controllers tell each other. It lasts for a term, so that one can restart without the others.
pub(crate) struct Shared {
    /// The registered members. They are known only on the leader.
    pub fleet: watch::Sender<Contents<RegisteredMember>>,
    pub scheduler: SchedulerHandle,
    pub rollouts: Rollouts,
    pub renewals: Renewals,
    pub garbage: GarbageSources,
    pub peers: Arc<Peers>,
}

impl Default for Shared {
    fn default() -> Self {
        Self {
            fleet: watch::Sender::new(Contents::Unknown(None)),
            scheduler: SchedulerHandle::default(),
            rollouts: Rollouts::default(),
            renewals: Renewals::default(),
            garbage: GarbageSources::default(),
            peers: Arc::default(),
        }
    }
}
