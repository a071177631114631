//! The runs that the agent has seen succeed.
//!
//! A Job may succeed and be cleaned up while no manager listens. The agent is then the only witness, so it stores the
//! result with the Job's order.

use std::sync::Arc;

use federation_plan::{
    Digest,
    copy::{Desired, History, Observed},
    kinds::Health,
};
use federation_runtime::{Key, hash::HashMap};

/// One manifest of one federated object. An edit or a new object of the same name is another run.
#[derive(PartialEq)]
struct Run {
    manifest: Digest,
    source_uid: Box<str>,
}

impl Run {
    fn of(order: &Desired) -> Option<Self> {
        let Desired::Present { manifest, source, .. } = order else { return None };
        Some(Self { manifest: manifest.digest(), source_uid: source.uid().into() })
    }
}

#[derive(Default)]
pub(super) struct SucceededRuns(HashMap<Key, Run>);

impl SucceededRuns {
    pub fn contains(&self, key: &Key) -> bool {
        self.0.contains_key(key)
    }

    pub fn insert(&mut self, key: &Key, order: &Desired) {
        self.0.extend(Run::of(order).map(|run| (key.clone(), run)));
    }

    pub fn remove(&mut self, key: &Key) {
        self.0.remove(key);
    }

    /// Takes note if `observed` is the success of the order's manifest. Returns whether that is news.
    pub fn note(&mut self, key: &Key, order: &Desired, observed: &Observed) -> bool {
        let is_of_order = order.manifest().is_some_and(|manifest| observed.ran == Some(manifest.digest()));
        let is_news = is_of_order && observed.health == Some(Health::Healthy) && !self.contains(key);
        if is_news {
            self.insert(key, order);
        }
        is_news
    }

    /// Adds to a manager's order that its run has taken place, which the host may not know. Any other order ends the record.
    pub fn reconcile(&mut self, key: &Key, order: Option<&mut Desired>) {
        let Some(run) = self.0.get(key) else { return };
        match order.filter(|order| Run::of(order).as_ref() == Some(run)) {
            Some(Desired::Present { history, .. }) => *history = History::Ran,
            _ => self.remove(key),
        }
    }

    /// What was last observed of a copy that has since been cleaned up.
    pub fn observed(&self, key: &Key) -> Option<Arc<Observed>> {
        let ran = Some(self.0.get(key)?.manifest);
        Some(Observed { ran, health: Some(Health::Healthy), ..Observed::default() }.into())
    }
}
