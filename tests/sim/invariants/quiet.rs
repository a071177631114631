//! A fleet that has converged sees no more writes, heartbeats aside.

use std::{collections::BTreeSet, time::Duration};

use federation_runtime::REQUEST_DEADLINE;
use tokio::time::Instant;

use crate::{
    faults::Fate,
    server::{Call, kinds::*},
    world::{CLUSTERS, HOST},
};

pub const NAME: &str = "the fleet stays quiet";
/// The longest pause before a watch lists again.
const WATCH_BACKOFF: Duration = Duration::from_secs(10);

/// The writes that managers try, whether or not they change anything.
#[derive(Default)]
pub struct Activity {
    last_write: Option<Instant>,
    /// By kind and name: the objects whose last status write did not reach the host. Its retry may come during the rest.
    unwritten: BTreeSet<(&'static str, String)>,
    /// By then, each list that has failed and each read that gets no answer has been tried again.
    retried_by: Option<Instant>,
    /// Since the fleet came to rest.
    rest: Option<Rest>,
}

#[derive(Default)]
struct Rest {
    /// A member's status is refreshed every five minutes, and an agent may have one save left to do. So once in a rest
    /// is right for each of those writes.
    refreshed: BTreeSet<String>,
    disturbance: Option<String>,
}

impl Activity {
    pub fn note(&mut self, cluster: usize, call: &Call, fate: &Fate) {
        if call.kind == &LEASE {
            return;
        }
        let (takes, object) = (fate.way_there.saturating_add(fate.way_back), (call.kind.plural, call.name.clone()));
        let is_retry = call.of_status && self.unwritten.remove(&object);
        if call.of_status && !fate.arrives {
            self.unwritten.insert(object);
        }
        // Events are written one at a time, so others may wait behind one that gets no answer. A type's status may tell of
        // a watch that is still broken, which nothing else shows.
        let lasts =
            if [&EVENT, &TYPE_CONFIG].contains(&call.kind) { takes.min(REQUEST_DEADLINE) } else { Duration::ZERO };
        self.last_write = self.last_write.max(Some(Instant::now() + lasts));
        let is_routine = call.kind == &CLUSTER || (call.kind == &SECRET && cluster != HOST);
        if let Some(rest) = &mut self.rest
            && !is_retry
            && !(is_routine && rest.refreshed.insert(format!("{:?} {cluster} {}", call.verb, call.name)))
        {
            let Call { verb, kind, name, .. } = call;
            rest.disturbance.get_or_insert(format!("{verb:?} of {} {name} on {}", kind.name, CLUSTERS[cluster]));
        }
    }

    /// A broken watch shows in status, and so does its end.
    pub fn note_failed_list(&mut self) {
        self.retried_by = self.retried_by.max(Some(Instant::now() + WATCH_BACKOFF));
    }

    /// A controller whose read gets no answer does its work only after the request's deadline.
    pub fn note_read(&mut self, fate: &Fate) {
        if fate.way_there.saturating_add(fate.way_back) >= REQUEST_DEADLINE {
            self.retried_by = self.retried_by.max(Some(Instant::now() + REQUEST_DEADLINE));
        }
    }

    /// Whether there has been no write, no broken watch and no lost read for this long.
    pub fn is_idle_for(&self, length: Duration) -> bool {
        self.retried_by.max(self.last_write).is_none_or(|last| last.elapsed() >= length)
    }

    pub fn begin_rest(&mut self) {
        self.rest = Some(Rest::default());
    }

    pub fn check(&self) -> Result<(), String> {
        self.rest.as_ref().and_then(|rest| rest.disturbance.clone()).map_or(Ok(()), Err)
    }
}
