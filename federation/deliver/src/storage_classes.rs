//! Looks up the StorageClasses of pending claims. A claim that waits for its first consumer looks just like one whose
//! class is mistyped, and only the class tells them apart. Nothing is read while no claim is pending.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use federation_plan::copy::{Observed, VolumeBinding};
use federation_runtime::{Key, Request, Resource};
use parking_lot::Mutex;
use serde_json::Value;

use crate::{Notice, Notify, push::Copies};

/// How often a class is read again while it is missing or cannot be read.
const RETRY_PERIOD: Duration = Duration::from_secs(10);

pub(crate) struct StorageClasses {
    by_name: Mutex<BTreeMap<Box<str>, Lookup>>,
    has_new_claim: tokio::sync::Notify,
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

    /// What is observed of the copy, with what its class adds.
    pub fn complete(&self, key: &Key, observed: Arc<Observed>) -> Arc<Observed> {
        match observed.storage_class.as_deref().and_then(|class| self.binding(class, key)) {
            Some(binding) => observed.with_binding(binding).into(),
            None => observed,
        }
    }

    /// Also has the class read if the claim is new, since the class may have been replaced since the last claim.
    fn binding(&self, class: &str, claim: &Key) -> Option<VolumeBinding> {
        let mut by_name = self.by_name.lock();
        let lookup = by_name.entry(class.into()).or_default();
        if lookup.claims.insert(claim.clone()) {
            self.has_new_claim.notify_one();
        }
        lookup.binding
    }

    fn record(&self, class: &str, binding: VolumeBinding) {
        let affected = self.by_name.lock().get_mut(class).and_then(|lookup| {
            let is_news = lookup.binding.is_none_or(|known| known != binding && binding != VolumeBinding::Unanswered);
            is_news.then(|| {
                lookup.binding = Some(binding);
                lookup.claims.clone()
            })
        });
        for claim in affected.iter().flatten() {
            (self.notify)(Notice::Progress(claim));
        }
    }

    fn needs_retry(&self) -> bool {
        let may_pass = |it: &Lookup| matches!(it.binding, Some(VolumeBinding::NoSuchClass | VolumeBinding::Unanswered));
        self.by_name.lock().values().any(may_pass)
    }
}

impl Copies {
    /// Runs for ever.
    pub(crate) async fn look_up_storage_classes(&self) {
        let classes = &self.storage_classes;
        loop {
            let new_claim = classes.has_new_claim.notified();
            if classes.needs_retry() {
                let _woken_early = tokio::time::timeout(RETRY_PERIOD, new_claim).await;
            } else {
                new_claim.await;
            }
            for class in self.classes_of_pending_claims() {
                classes.record(&class, self.read_binding(&class).await);
            }
        }
    }

    /// Also forgets the claims that are no longer pending, and the classes that are left with none.
    fn classes_of_pending_claims(&self) -> Vec<Box<str>> {
        let table = self.table.lock();
        let mut by_name = self.storage_classes.by_name.lock();
        by_name.retain(|class, lookup| {
            lookup.claims.retain(|key| table.observed(key).is_some_and(|it| it.storage_class.as_ref() == Some(class)));
            !lookup.claims.is_empty()
        });
        by_name.keys().cloned().collect()
    }

    async fn read_binding(&self, class: &str) -> VolumeBinding {
        let path = Resource::new("storage.k8s.io", "v1", "storageclasses").path(&Key::new(None, class));
        match self.api.send(Request::get(path)).await.map(|json| serde_json::from_slice::<Value>(&json)) {
            Ok(Ok(class)) if class["volumeBindingMode"] == "WaitForFirstConsumer" => VolumeBinding::WaitsForConsumer,
            Ok(Ok(_)) => VolumeBinding::Immediate,
            Err(error) if error.is_absent() => VolumeBinding::NoSuchClass,
            Err(error) if error.code() == Some(403) => VolumeBinding::Forbidden,
            Ok(Err(_)) | Err(_) => VolumeBinding::Unanswered,
        }
    }
}
