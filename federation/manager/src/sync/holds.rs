//! Wakes the objects whose holds have been answered, and counts those that wait.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use federation_runtime::{Key, Priority, metrics::Gauge};
use parking_lot::Mutex;

use super::{Controller, State};
use crate::metrics::HOLDS;

/// How many copies of each object are held.
pub(super) struct Held {
    copies: Mutex<HashMap<Key, usize>>,
    total: Arc<Gauge>,
}

impl Held {
    pub fn new(kind: &str) -> Self {
        let total = HOLDS.with([kind]);
        total.set(0.0);
        Self { copies: Mutex::default(), total }
    }

    pub fn set(&self, key: &Key, count: usize) {
        let mut copies = self.copies.lock();
        let before = if count == 0 { copies.remove(key) } else { copies.insert(key.clone(), count) };
        self.total.add(count as f64 - before.unwrap_or(0) as f64);
    }
}

impl Controller {
    pub(super) async fn follow_approvals(&self) {
        let mut published = self.guard.approvals.clone();
        published.mark_changed();
        while published.changed().await.is_ok() {
            let current = published.borrow_and_update().clone();
            let mut state = self.state.lock();
            let State { objects, approvals, inputs, .. } = &mut *state;
            let before = std::mem::replace(approvals, current);
            let answered: HashSet<&str> = before.differences(approvals).collect();
            for (key, tracked) in objects.iter_mut().filter(|(_, it)| answered.contains(&*it.object.declared.uid)) {
                (tracked.decided, tracked.failures) = (false, 0);
                self.replan(inputs, key, Priority::Fresh);
            }
        }
    }
}
