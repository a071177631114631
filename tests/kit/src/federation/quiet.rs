//! Tells whether the manager is at rest.

use std::time::{Duration, Instant};

use super::Federation;
use crate::{Request, consistently, eventually};

/// Longer than the manager puts off a status write.
const QUIET_WINDOW: Duration = Duration::from_millis(1500);
/// A longer gap between two looks means that the machine has stalled, and then the manager could not write either.
const LONGEST_GAP: Duration = Duration::from_millis(150);

impl Federation {
    /// Empties every relay's record.
    pub fn forget_requests(&self) {
        self.sites().iter().for_each(|site| site.relay.forget_requests());
    }

    /// The writes on any relay's record, heartbeats aside, each with its cluster's name.
    pub fn writes(&self) -> Vec<(&str, Request)> {
        assert!(!self.bypasses_relays, "without relays no write is recorded; use `write_counts`");
        let sites = self.sites().into_iter();
        sites.flat_map(|site| site.relay.writes().into_iter().map(|write| (site.name(), write))).collect()
    }

    /// Asserts that the manager runs and writes nothing for a short while from now.
    pub async fn stays_quiet(&self) {
        self.stays_quiet_for(QUIET_WINDOW).await;
    }

    pub async fn stays_quiet_for(&self, window: Duration) {
        let start = Instant::now();
        consistently(window, "the manager stays quiet", async || self.writes_since(start), Vec::is_empty).await;
        self.manager.assert_running();
    }

    /// For when the host is due a write of its own, as the installation's status is after each change of its settings.
    pub async fn members_stay_quiet(&self) {
        let start = Instant::now();
        let writes = async || self.writes_since(start).into_iter().filter(|(site, _)| *site != "host").collect();
        consistently(QUIET_WINDOW, "no member is written to", writes, Vec::is_empty).await;
        self.manager.assert_running();
    }

    /// Lets the manager finish: waits until it has written nothing for a short while, and fails if it never stops.
    pub async fn settle(&self) {
        let (mut last_look, mut seen, mut quiet) = (Instant::now(), self.writes().len(), Duration::ZERO);
        let look = async || {
            let count = self.writes().len();
            quiet = if count == seen { quiet + LONGEST_GAP.min(last_look.elapsed()) } else { Duration::ZERO };
            (last_look, seen) = (Instant::now(), count);
            (quiet, self.writes_since(last_look - QUIET_WINDOW))
        };
        eventually("the manager goes quiet", look, |(quiet, _)| *quiet > QUIET_WINDOW).await;
        self.manager.assert_running();
    }

    fn writes_since(&self, start: Instant) -> Vec<(&str, Request)> {
        self.writes().into_iter().filter(|(_, write)| write.arrived >= start).collect()
    }
}
