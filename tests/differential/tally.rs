//! Counts what the histories exercised.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

#[derive(Default)]
pub struct Tally {
    events: BTreeMap<&'static str, u64>,
    /// The paths of the values in delivered templates, such as `Service.spec.ports[].port`.
    delivered: BTreeSet<String>,
    /// The paths that one delivered template had and the next one lacked.
    dropped: BTreeSet<String>,
}

impl Tally {
    pub fn count(&mut self, event: &'static str) {
        *self.events.entry(event).or_default() += 1;
    }

    pub fn has(&self, event: &str) -> bool {
        self.events.contains_key(event)
    }

    pub fn count_paths(&mut self, before: &BTreeSet<String>, after: BTreeSet<String>) {
        self.dropped.extend(before.difference(&after).cloned());
        self.delivered.extend(after);
    }

    pub fn merge(&mut self, other: Self) {
        for (event, times) in other.events {
            *self.events.entry(event).or_default() += times;
        }
        self.delivered.extend(other.delivered);
        self.dropped.extend(other.dropped);
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        for (event, times) in &self.events {
            writeln!(formatter, "{times:>8} {event}")?;
        }
        writeln!(formatter, "{:>8} distinct field paths delivered", self.delivered.len())?;
        write!(formatter, "{:>8} distinct field paths dropped by an edit", self.dropped.len())
    }
}
