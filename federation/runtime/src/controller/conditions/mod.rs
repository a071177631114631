//! What the parts of a process find wrong, for merging into the conditions of an operator.

mod merge;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::time::Instant;

pub use self::merge::{Inertia, merge};

/// A way in which things are not as they should be. Each stands for one of the four conditions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Aspect {
    Unavailable,
    Progressing,
    Degraded,
    NotUpgradeable,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Finding {
    /// The reporting part, such as `resource-sync`.
    pub source: &'static str,
    pub aspect: Aspect,
    pub reason: &'static str,
    pub message: String,
    /// How long it has held. `None` if it will not pass by itself, so that no inertia applies.
    pub age: Option<Duration>,
}

/// Reporter, aspect and reason.
type Topic = (u64, Aspect, &'static str);

/// The current findings of all reporters.
#[derive(Clone, Default)]
pub struct Findings(Arc<Mutex<BTreeMap<Topic, (Finding, Instant)>>>);

/// Its findings are withdrawn when its last clone is dropped, so a part that has stopped leaves none behind.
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

    /// As [`set`](Self::set), for what only a person can mend. It shows at once.
    pub fn set_certain(&self, aspect: Aspect, reason: &'static str, message: Option<String>) {
        self.put(aspect, reason, message, None);
    }

    fn put(&self, aspect: Aspect, reason: &'static str, message: Option<String>, age: Option<Duration>) {
        let Source { findings, name, id } = &*self.0;
        let mut findings = findings.0.lock();
        let since = findings.remove(&(*id, aspect, reason)).map_or_else(Instant::now, |(_, since)| since);
        if let Some(message) = message {
            findings.insert((*id, aspect, reason), (Finding { source: name, aspect, reason, message, age }, since));
        }
    }
}

impl Drop for Source {
    fn drop(&mut self) {
        self.findings.0.lock().retain(|(id, ..), _| *id != self.id);
    }
}

/// The first few names, and how many more there are.
pub fn some_of(names: impl IntoIterator<Item: AsRef<str>>) -> String {
    const SHOWN: usize = 10;
    let mut names = names.into_iter();
    let shown: Vec<String> = names.by_ref().take(SHOWN).map(|name| name.as_ref().into()).collect();
    match names.count() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}
