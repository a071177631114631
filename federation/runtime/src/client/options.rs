//! The options of an [`Api`](super::Api): its limits, its write fence, and the state of its watches.

use std::{
    collections::{BTreeMap, BTreeSet},
    num::NonZeroU32,
    sync::Arc,
    time::Duration,
};

use parking_lot::Mutex;
use tokio::time::Instant;
use tokio_util::task::{TaskTracker, task_tracker::TaskTrackerToken};

use super::{fence::Fence, limiter::SharedBudget};

#[derive(Clone, Default)]
pub struct ClientOptions {
    pub limits: ClientLimits,
    pub fence: Fence,
    pub initial_lists: InitialLists,
    pub broken_watches: BrokenWatches,
    pub budget: SharedBudget,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ClientLimits {
    /// Without a rate limit, only the server's responses slow a client down.
    pub rate: Option<RateLimit>,
    /// The most calls that queues may have in flight.
    pub workers: usize,
    /// About how often a watch lists everything again.
    pub resync: Option<Duration>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RateLimit {
    /// Calls a second.
    pub qps: NonZeroU32,
    /// How many calls may come at once.
    pub burst: NonZeroU32,
}

impl ClientLimits {
    /// Makes the limits from flags, in which zero switches the rate limit or the resync off.
    pub fn new(qps: u32, burst: NonZeroU32, workers: u8, resync: Duration) -> Self {
        let resync = Some(resync).filter(|period| !period.is_zero());
        Self { rate: NonZeroU32::new(qps).map(|qps| RateLimit { qps, burst }), workers: workers.into(), resync }
    }

    /// The value parser for a number of workers. A server allows 100 streams on a connection by default.
    pub fn workers() -> impl clap::builder::TypedValueParser {
        clap::value_parser!(u8).range(1..=90)
    }
}

impl Default for ClientLimits {
    fn default() -> Self {
        Self { rate: None, workers: 32, resync: None }
    }
}

/// The watches that have yet to fill their caches.
#[derive(Clone, Default)]
pub struct InitialLists(Arc<Mutex<BTreeMap<ListId, String>>>);

/// Counts the watches that have broken off and not yet listed again. Their caches are of unknown age.
#[derive(Clone, Default)]
pub struct BrokenWatches(TaskTracker);

/// An initial list, which counts as pending until this is dropped.
pub struct InitialList {
    lists: InitialLists,
    id: ListId,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct ListId {
    began: Instant,
    /// Tells apart the lists that began at the same instant.
    nonce: u64,
}

impl InitialLists {
    pub fn begin(&self, resource: String) -> InitialList {
        let id = ListId { began: Instant::now(), nonce: fastrand::u64(..) };
        self.0.lock().insert(id, resource);
        InitialList { lists: self.clone(), id }
    }

    /// Returns the resources, sorted, whose initial list began within `max_age` and has not ended.
    pub fn pending(&self, max_age: Duration) -> Vec<String> {
        let lists = self.0.lock();
        let recent = lists.iter().filter(|(id, _)| id.began.elapsed() < max_age);
        recent.map(|(_, name)| name.clone()).collect::<BTreeSet<_>>().into_iter().collect()
    }
}

impl BrokenWatches {
    pub(crate) fn add(&self) -> TaskTrackerToken {
        self.0.token()
    }

    pub fn any(&self) -> bool {
        !self.0.is_empty()
    }
}

impl Drop for InitialList {
    fn drop(&mut self) {
        self.lists.0.lock().remove(&self.id);
    }
}
