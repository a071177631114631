//! The runs that the agent has seen succeed.
//!
//! A Job may succeed and be cleaned up while no manager listens. Only the agent knows of it then, so it stores the
//! result with the Job's desired state.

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
    fn of(desired: &Desired) -> Option<Self> {
        let Desired::Present { manifest, source, .. } = desired else { return None };
        Some(Self { manifest: manifest.digest(), source_uid: source.uid().into() })
    }
}

#[derive(Default)]
pub(super) struct SucceededRuns(HashMap<Key, Run>);

impl SucceededRuns {
    pub fn contains(&self, key: &Key) -> bool {
        self.0.contains_key(key)
    }

    pub fn insert(&mut self, key: &Key, desired: &Desired) {
        self.0.extend(Run::of(desired).map(|run| (key.clone(), run)));
    }

    pub fn remove(&mut self, key: &Key) {
        self.0.remove(key);
    }

    /// Records the run if `observed` shows the success of the desired manifest. Returns whether that is new.
    pub fn note(&mut self, key: &Key, desired: &Desired, observed: &Observed) -> bool {
        let is_of_order = desired.manifest().is_some_and(|manifest| observed.ran == Some(manifest.digest()));
        let is_news = is_of_order && observed.health == Some(Health::Healthy) && !self.contains(key);
        if is_news {
            self.insert(key, desired);
        }
        is_news
    }

    /// Records in a manager's desired state that its run has taken place, which the host may not know. Any other
    /// desired state ends the record.
    pub fn reconcile(&mut self, key: &Key, desired: Option<&mut Desired>) {
        let Some(run) = self.0.get(key) else { return };
        match desired.filter(|desired| Run::of(desired).as_ref() == Some(run)) {
            Some(Desired::Present { history, .. }) => *history = History::Ran,
            _ => self.remove(key),
        }
    }

    /// Returns what was last observed of a copy that has since been cleaned up.
    pub fn observed(&self, key: &Key) -> Option<Arc<Observed>> {
        let ran = Some(self.0.get(key)?.manifest);
        Some(Observed { ran, health: Some(Health::Healthy), ..Observed::default() }.into())
    }
}
