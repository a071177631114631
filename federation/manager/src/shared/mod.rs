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

use self::{fleet::Registered, garbage::Register, preferences::Scheduler, renewals::Renewals, rollouts::Releases};

/// What controllers tell each other. It lasts for a term, so that one can restart without the others.
pub(crate) struct Shared {
    /// Known only on the leader.
    pub fleet: watch::Sender<Contents<Registered>>,
    pub scheduler: Scheduler,
    pub releases: Releases,
    pub renewals: Renewals,
    pub garbage: Register,
    pub lines: Arc<Peers>,
}

impl Default for Shared {
    fn default() -> Self {
        Self {
            fleet: watch::Sender::new(Contents::Unknown(None)),
            scheduler: Scheduler::default(),
            releases: Releases::default(),
            renewals: Renewals::default(),
            garbage: Register::default(),
            lines: Arc::default(),
        }
    }
}
