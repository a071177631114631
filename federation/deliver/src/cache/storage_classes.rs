//! The StorageClasses of pending volume claims. A claim that waits for its first consumer looks just like one whose
//! class is mistyped, and only the class tells them apart. Nothing is read while no claim is pending.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use federation_plan::copy::{Observed, VolumeBinding};
use federation_runtime::Key;
use parking_lot::Mutex;

use super::copies::CopyCache;
use crate::interface::{Notice, Notify};

/// How often a class is read again while it is missing or cannot be read.
pub(crate) const RETRY_PERIOD: Duration = Duration::from_secs(10);

pub(crate) struct StorageClasses {
    by_name: Mutex<BTreeMap<Box<str>, Lookup>>,
    pub(crate) has_new_claim: tokio::sync::Notify,
    notify: Notify,
}

#[derive(Default)]
struct Lookup {
    /// `None` until the first read has ended.
    binding: Option<VolumeBinding>,
    claims: BTreeSet<Key>,
}

impl StorageClasses {
    pub fn new(notify: Notify) -> Self {
        Self { by_name: Mutex::default(), has_new_claim: tokio::sync::Notify::new(), notify }
    }

    /// Whether the copy is a claim whose health waits for the first read of its class.
    pub fn is_awaited(&self, key: &Key, observed: &Observed) -> bool {
        observed.storage_class.as_deref().is_some_and(|class| self.binding(class, key).is_none())
    }

    /// Adds what the claim's class says to the claim's observed health.
    pub fn complete(&self, key: &Key, observed: Arc<Observed>) -> Arc<Observed> {
        match observed.storage_class.as_deref().and_then(|class| self.binding(class, key)) {
            Some(binding) => observed.with_binding(binding).into(),
            None => observed,
        }
    }

    /// The binding mode of the class, once it is known. A new claim has the class read again, since it may have been
    /// replaced.
    fn binding(&self, class: &str, claim: &Key) -> Option<VolumeBinding> {
        let mut by_name = self.by_name.lock();
        let lookup = by_name.entry(class.into()).or_default();
        if lookup.claims.insert(claim.clone()) {
            self.has_new_claim.notify_one();
        }
        lookup.binding
    }

    pub fn record(&self, class: &str, binding: VolumeBinding) {
        let affected = self.by_name.lock().get_mut(class).and_then(|lookup| {
            let has_changed =
                lookup.binding.is_none_or(|known| known != binding && binding != VolumeBinding::Unanswered);
            has_changed.then(|| {
                lookup.binding = Some(binding);
                lookup.claims.clone()
            })
        });
        for claim in affected.iter().flatten() {
            (self.notify)(Notice::Progress(claim));
        }
    }

    /// The classes to read. It also forgets the claims that are no longer pending, and the classes that are left with
    /// none.
    pub fn of_pending_claims(&self, cache: &CopyCache) -> Vec<Box<str>> {
        let mut by_name = self.by_name.lock();
        by_name.retain(|class, lookup| {
            lookup.claims.retain(|key| cache.observed(key).is_some_and(|it| it.storage_class.as_ref() == Some(class)));
            !lookup.claims.is_empty()
        });
        by_name.keys().cloned().collect()
    }

    pub fn needs_retry(&self) -> bool {
        let is_transient =
            |it: &Lookup| matches!(it.binding, Some(VolumeBinding::NoSuchClass | VolumeBinding::Unanswered));
        self.by_name.lock().values().any(is_transient)
    }
}
