//! How a client behaves towards its server.

use std::{collections::BTreeMap, num::NonZeroU32, sync::Arc, time::Duration};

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
    /// Calls a second, and how many may come at once. Without it, only the server's answers slow a client down.
    pub rate: Option<(NonZeroU32, NonZeroU32)>,
    /// The most calls that queues may have in flight.
    pub workers: usize,
    /// About how often a watch lists everything again.
    pub resync: Option<Duration>,
}

impl ClientLimits {
    /// From flags, in which zero switches the rate limit or the resync off.
    pub fn new(qps: u32, burst: NonZeroU32, workers: u8, resync: Duration) -> Self {
        let resync = Some(resync).filter(|period| !period.is_zero());
        Self { rate: NonZeroU32::new(qps).map(|qps| (qps, burst)), workers: workers.into(), resync }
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
pub struct InitialLists(Arc<Mutex<BTreeMap<(Instant, u64), String>>>);

/// Counts the watches that have broken off and not yet listed again, and whose caches are so of unknown age.
#[derive(Clone, Default)]
pub struct BrokenWatches(TaskTracker);

/// Counts as pending until it is dropped.
pub struct InitialList(InitialLists, (Instant, u64));

impl InitialLists {
    pub fn begin(&self, resource: String) -> InitialList {
        let key = (Instant::now(), fastrand::u64(..));
        self.0.lock().insert(key, resource);
        InitialList(self.clone(), key)
    }

    /// The resources, sorted, whose first list began within `patience` and has not ended.
    pub fn pending(&self, patience: Duration) -> Vec<String> {
        let lists = self.0.lock();
        let recent = lists.iter().filter(|((began, _), _)| began.elapsed() < patience);
        recent.map(|(_, name)| name.clone()).collect::<std::collections::BTreeSet<_>>().into_iter().collect()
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
        self.0.0.lock().remove(&self.1);
    }
}
