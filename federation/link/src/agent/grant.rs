//! Tracks whether the manager at the other end is sure to be the leader still.
//!
//! Each grant counts from when its ping left, on our own clock, so no delay and no difference of clocks can stretch it.

use std::time::Duration;

use tokio::time::Instant;

use crate::{error::IDLE_TIMEOUT, wire};

const SHORTEST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

pub(super) struct Grants {
    until: Instant,
    last_received: Instant,
    pings: u64,
    next: Next,
}

enum Next {
    Ping { at: Instant },
    Grant { asked: Instant },
}

impl Grants {
    pub fn new(now: Instant) -> Self {
        Self { until: now, last_received: now, pings: 0, next: Next::Ping { at: now } }
    }

    pub fn is_valid(&self, now: Instant) -> bool {
        now < self.until
    }

    /// Returns when the stream is given up on for lack of a grant, whatever else arrives.
    pub fn deadline(&self) -> Instant {
        self.last_received + IDLE_TIMEOUT
    }

    /// Returns when the next ping or the deadline is due.
    pub fn due(&self) -> Instant {
        match self.next {
            Next::Ping { at } => at,
            Next::Grant { .. } => self.deadline(),
        }
    }

    /// Returns the number of the ping to send now, if one is due.
    pub fn ping(&mut self, now: Instant) -> Option<u64> {
        matches!(self.next, Next::Ping { at } if at <= now).then(|| {
            self.next = Next::Grant { asked: now };
            self.pings += 1;
            self.pings
        })
    }

    pub fn receive(&mut self, grant: &wire::Grant, now: Instant) {
        if let Next::Grant { asked } = self.next
            && grant.ping == self.pings
        {
            self.until = asked + Duration::from_millis(grant.millis.into()).min(IDLE_TIMEOUT);
            self.last_received = now;
            self.next = Next::Ping { at: now + ((self.until - now) / 2).clamp(SHORTEST_PAUSE, LONGEST_PAUSE) };
        }
    }
}
