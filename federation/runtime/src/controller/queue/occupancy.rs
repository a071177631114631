//! What each namespace has in flight, so that one whose calls hang cannot keep the others waiting.

use std::time::Duration;

use tokio::time::Instant;

use crate::{client::Key, hash::HashMap};

/// How long work without a permit keeps the next such work from starting.
const SPARE_TURN: Duration = Duration::from_millis(250);
/// Work that takes this long is waiting for something, such as an admission webhook that does not answer.
const STALLED_AFTER: Duration = Duration::from_secs(5);

/// The running work of one queue.
#[derive(Default)]
pub(super) struct Occupancy {
    by_namespace: HashMap<Box<str>, Usage>,
    /// The latest work that has started without a permit, for as long as it runs.
    spare: Option<Running>,
}

struct Usage {
    running: usize,
    /// When work last ended promptly, or else when the first work began.
    progress: Instant,
}

#[derive(Clone, PartialEq)]
pub(super) struct Running {
    pub key: Key,
    pub started: Instant,
}

impl Running {
    pub fn namespace(&self) -> &str {
        self.key.namespace().unwrap_or_default()
    }
}

impl Usage {
    fn is_stalled(&self) -> bool {
        self.progress.elapsed() >= STALLED_AFTER
    }
}

impl Occupancy {
    pub fn namespaces(&self) -> usize {
        self.by_namespace.values().filter(|usage| usage.running > 0).count()
    }

    pub fn is_idle(&self, namespace: &str) -> bool {
        self.by_namespace.get(namespace).is_none_or(|usage| usage.running == 0)
    }

    /// Whether the namespace may take a permit. One whose work is stalled keeps to `stalled_share` keys at once.
    pub fn has_room(&self, namespace: &str, stalled_share: usize) -> bool {
        self.by_namespace.get(namespace).is_none_or(|usage| usage.running < stalled_share || !usage.is_stalled())
    }

    /// Until when no further work may start without a permit.
    pub fn spare_taken_until(&self) -> Option<Instant> {
        self.spare.as_ref().map(|spare| spare.started + SPARE_TURN).filter(|until| *until > Instant::now())
    }

    pub fn take_spare(&mut self, work: &Running) {
        self.spare = Some(work.clone());
    }

    pub fn start(&mut self, work: &Running) {
        let usage = Usage { running: 0, progress: work.started };
        self.by_namespace.entry(work.namespace().into()).or_insert(usage).running += 1;
    }

    /// A stalled namespace is remembered while `has_waiting` says that more of its keys are to come.
    pub fn finish(&mut self, work: &Running, has_waiting: impl FnOnce(&str) -> bool) {
        self.spare.take_if(|spare| spare == work);
        let Some(usage) = self.by_namespace.get_mut(work.namespace()) else { return };
        usage.running -= 1;
        if work.started.elapsed() < STALLED_AFTER {
            usage.progress = Instant::now();
        }
        if usage.running == 0 && !(usage.is_stalled() && has_waiting(work.namespace())) {
            self.by_namespace.remove(work.namespace());
        }
        if self.by_namespace.is_empty() {
            self.by_namespace.shrink_to_fit();
        }
    }
}
