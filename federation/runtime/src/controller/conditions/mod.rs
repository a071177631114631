//! Collects the problems that the components of a process find, for merging into the conditions of an operator.

mod merge;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::time::Instant;

pub use self::merge::{Inertia, merge};

/// The condition that a finding affects, named for its abnormal state.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Aspect {
    Unavailable,
    Progressing,
    Degraded,
    NotUpgradeable,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Finding {
    /// The reporting component, such as `resource-sync`.
    pub source: &'static str,
    pub aspect: Aspect,
    pub reason: &'static str,
    pub message: String,
    /// How long the finding has lasted. `None` if it will not pass by itself, so that no inertia applies.
    pub age: Option<Duration>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct FindingId {
    reporter: u64,
    aspect: Aspect,
    reason: &'static str,
}

/// The current findings of all reporters.
#[derive(Clone, Default)]
pub struct Findings(Arc<Mutex<BTreeMap<FindingId, (Finding, Instant)>>>);

/// Reports the findings of one component. They are withdrawn when its last clone is dropped, so a component that has
/// stopped leaves none behind.
#[derive(Clone)]
pub struct Reporter(Arc<Source>);

struct Source {
    findings: Findings,
    name: &'static str,
    id: u64,
}

impl Findings {
    pub fn reporter(&self, source: &'static str) -> Reporter {
        Reporter(Arc::new(Source { findings: self.clone(), name: source, id: fastrand::u64(..) }))
    }

    pub fn current(&self) -> Vec<Finding> {
        let aged = |(finding, since): &(Finding, Instant)| Finding {
            age: finding.age.map(|_| since.elapsed()),
            ..finding.clone()
        };
        self.0.lock().values().map(aged).collect()
    }
}

impl Reporter {
    /// Raises a finding that shows once it has lasted or, with `None`, withdraws it.
    ///
    /// A changed message is a write to the host, so it should hold no time and no count of attempts.
    pub fn set(&self, aspect: Aspect, reason: &'static str, message: Option<String>) {
        self.put(aspect, reason, message, Some(Duration::ZERO));
    }

    /// As [`set`](Self::set), for a problem that only a person can mend. The finding shows at once.
    pub fn set_certain(&self, aspect: Aspect, reason: &'static str, message: Option<String>) {
        self.put(aspect, reason, message, None);
    }

    fn put(&self, aspect: Aspect, reason: &'static str, message: Option<String>, age: Option<Duration>) {
        let Source { findings, name, id } = &*self.0;
        let id = FindingId { reporter: *id, aspect, reason };
        let mut findings = findings.0.lock();
        let since = findings.remove(&id).map_or_else(Instant::now, |(_, since)| since);
        if let Some(message) = message {
            findings.insert(id, (Finding { source: name, aspect, reason, message, age }, since));
        }
    }
}

impl Drop for Source {
    fn drop(&mut self) {
        self.findings.0.lock().retain(|id, _| id.reporter != self.id);
    }
}

/// Lists the first few names, and says how many more there are.
pub fn some_of(names: impl IntoIterator<Item: AsRef<str>>) -> String {
    const SHOWN: usize = 10;
    let mut names = names.into_iter();
    let shown: Vec<String> = names.by_ref().take(SHOWN).map(|name| name.as_ref().into()).collect();
    match names.count() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}
