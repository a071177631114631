//! The tasks that keep the cache current: the watch of the objects with our label, and the reads of StorageClasses.

use std::time::Duration;

use federation_crds::marks::MANAGED_LABEL;
use federation_plan::{Problem, Reason, copy::VolumeBinding};
use federation_runtime::{
    ApiError, Backoff, Key, Request, Resource,
    controller::watch::{Event, Query, follow_while_served},
};
use serde_json::Value;

use crate::{
    cache::{Observation, Outage, RETRY_PERIOD},
    syncer::{Arrival, Syncer, log::log_in_span, not_served},
};

/// The backoff between checks for a type that the member does not serve.
const MISSING_TYPE: Backoff = Backoff { first: Duration::from_millis(250), longest: Duration::from_secs(10) };
/// A watch's failure is reported once it has failed so often in a row. Fewer are routine, and not worth a status write
/// for every object.
const FAILURES_TO_REPORT: u32 = 4;

impl Syncer {
    /// Watches the type for ever, at whichever version the member serves.
    pub(crate) async fn watch_copies(&self) {
        let mut misses = 0;
        loop {
            let query = Query {
                name: None,
                resource: self.served.lock().clone(),
                namespace: self.spec.namespace.clone(),
                label_selector: Some(format!("{MANAGED_LABEL}=true")),
                metadata_only: !self.spec.reads_bodies(),
            };
            follow_while_served(&self.api, &query, |event| {
                if matches!(event, Event::Watching) {
                    misses = 0;
                    self.watch_opened.notify_one();
                }
                self.on_event(event);
            })
            .await;
            misses += 1;
            // Copies are the same objects at every version of their type.
            match self.api.served_version(&self.spec.resource).await {
                Ok(Some(served)) => *self.served.lock() = served,
                Ok(None) => self.cache.lock().set_outage(Some(Outage::NotServed(not_served(&self.spec.resource)))),
                Err(error) => self.watch_failed(&error, misses),
            }
            if tokio::time::timeout(MISSING_TYPE.after(misses), self.definition_arrived()).await.is_ok() {
                misses = 0;
            }
        }
    }

    fn on_event(&self, event: Event<'_>) {
        let decoded = |object| {
            Observation::decode(&self.spec, object)
                .inspect_err(|_| log_in_span!(WARN, self, None, "skipping undecodable metadata"))
                .ok()
        };
        match event {
            Event::ListStarted => self.cache.lock().list_started(),
            Event::Listed(object) => {
                if let Some(copy) = decoded(object) {
                    self.cache.lock().listed(copy);
                }
            }
            Event::ListContinues { .. } => {}
            Event::ListDone => self.cache.lock().list_done(),
            Event::Watching => self.cache.lock().set_outage(None),
            Event::Changed(object) => {
                let Some(copy) = decoded(object) else { return };
                let arrival = match (self.spec.target.kind.as_str(), &copy.meta.namespace) {
                    ("Namespace", None) => Some(Arrival::InNamespace(copy.meta.name.as_str().into())),
                    ("ServiceAccount", Some(namespace)) => Some(Arrival::InNamespace(namespace.as_str().into())),
                    ("CustomResourceDefinition", None) => Some(Arrival::Definition),
                    _ => None,
                };
                self.cache.lock().changed(copy);
                if let Some(arrival) = arrival {
                    // Sending fails only if no task is listening.
                    let _ = self.arrivals.send(arrival);
                }
            }
            Event::Deleted(object) => {
                if let Some(copy) = decoded(object) {
                    self.cache.lock().left_watch(copy);
                }
            }
            Event::Failed { error, failures } => self.watch_failed(error, failures),
        }
    }

    fn watch_failed(&self, error: &ApiError, failures: u32) {
        let name = self.spec.resource.qualified_name();
        log_in_span!(DEBUG, self, None, %error, "cannot watch {name}");
        let mut cache = self.cache.lock();
        let is_reported = match error.code() {
            Some(403) => true,
            // The health probe reports a member that is down or refuses us, once and not for each object.
            None | Some(401) if cache.is_listed() => false,
            _ => failures >= FAILURES_TO_REPORT,
        };
        if is_reported {
            let message = format!("cannot watch {name} in the member: {error}");
            cache.set_outage(Some(Outage::WatchFailed(Problem::transient(Reason::CachedRetrievalFailed, message))));
        }
    }

    async fn definition_arrived(&self) {
        let mut arrivals = self.arrivals.subscribe();
        while matches!(arrivals.recv().await, Ok(Arrival::InNamespace(_))) {}
    }

    /// Reads the class of each new pending volume claim, for ever.
    pub(crate) async fn look_up_storage_classes(&self) {
        let classes = &self.storage_classes;
        loop {
            let new_claim = classes.has_new_claim.notified();
            if classes.needs_retry() {
                let _woken_early = tokio::time::timeout(RETRY_PERIOD, new_claim).await;
            } else {
                new_claim.await;
            }
            let pending = classes.of_pending_claims(&self.cache.lock());
            for class in pending {
                classes.record(&class, self.read_binding(&class).await);
            }
        }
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

    /// Retries the failed copies of a namespace as soon as the namespace, or a ServiceAccount in it, appears.
    pub(crate) async fn wake_on_namespaces(&self) {
        let mut arrivals = self.arrivals.subscribe();
        loop {
            match arrivals.recv().await {
                Ok(Arrival::InNamespace(namespace)) => self.cache.lock().retry_failed(Some(&namespace)),
                Ok(Arrival::Definition) => {}
                Err(_missed_some) => self.cache.lock().retry_failed(None),
            }
        }
    }
}
