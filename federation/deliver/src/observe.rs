//! Keeps the table current from a watch of the objects that carry our label.

use std::time::Duration;

use federation_crds::marks::MANAGED_LABEL;
use federation_plan::{Problem, Reason};
use federation_runtime::{
    ApiError, Backoff, Resource,
    controller::watch::{Event, Query, follow_while_served},
};

use crate::{
    push::{Arrival, Copies},
    sighting::Observation,
    table::Outage,
};

const MISSING_TYPE: Backoff = Backoff { first: Duration::from_millis(250), longest: Duration::from_secs(10) };
/// A few failures are routine, and not worth a status write for every object.
const FAILURES_TO_REPORT: u32 = 4;

impl Copies {
    pub(crate) async fn observe(&self) {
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
                }
                self.take(event);
            })
            .await;
            misses += 1;
            // Copies are the same objects at every version of their type.
            match self.api.served_version(&self.spec.resource).await {
                Ok(Some(served)) => *self.served.lock() = served,
                Ok(None) => self.table.lock().set_outage(Some(Outage::NotServed(not_served(&self.spec.resource)))),
                Err(error) => self.watch_failed(&error, misses),
            }
            if tokio::time::timeout(MISSING_TYPE.after(misses), self.definition_arrived()).await.is_ok() {
                misses = 0;
            }
        }
    }

    fn take(&self, event: Event<'_>) {
        let decoded = |object| {
            Observation::decode(&self.spec, object)
                .inspect_err(|_| tracing::warn!("skipping undecodable metadata"))
                .ok()
        };
        match event {
            Event::ListStarted => self.table.lock().list_started(),
            Event::Listed(object) => decoded(object).into_iter().for_each(|copy| self.table.lock().listed(copy)),
            Event::ListContinues { .. } => {}
            Event::ListDone => self.table.lock().list_done(),
            Event::Watching => self.table.lock().set_outage(None),
            Event::Changed(object) => {
                let Some(copy) = decoded(object) else { return };
                let arrival = match (self.spec.target.kind.as_str(), &copy.meta.namespace) {
                    ("Namespace", None) => Some(Arrival::InNamespace(copy.meta.name.as_str().into())),
                    ("ServiceAccount", Some(namespace)) => Some(Arrival::InNamespace(namespace.as_str().into())),
                    ("CustomResourceDefinition", None) => Some(Arrival::Definition),
                    _ => None,
                };
                self.table.lock().changed(copy);
                // Nobody may be listening, which is fine.
                let _ = arrival.map(|arrival| self.arrivals.send(arrival));
            }
            Event::Deleted(object) => decoded(object).into_iter().for_each(|copy| self.table.lock().left_watch(copy)),
            Event::Failed { error, failures } => self.watch_failed(error, failures),
        }
    }

    fn watch_failed(&self, error: &ApiError, failures: u32) {
        let name = self.spec.resource.qualified_name();
        tracing::debug!(%error, "cannot watch {name}");
        let mut table = self.table.lock();
        let report = match error.code() {
            Some(403) => true,
            // The health probe reports a member that is down or refuses us, once and not for each object.
            None | Some(401) if table.is_listed() => false,
            _ => failures >= FAILURES_TO_REPORT,
        };
        if report {
            let message = format!("cannot watch {name} in the member: {error}");
            table.set_outage(Some(Outage::Blind(Problem::transient(Reason::CachedRetrievalFailed, message))));
        }
    }

    async fn definition_arrived(&self) {
        let mut arrivals = self.arrivals.subscribe();
        while matches!(arrivals.recv().await, Ok(Arrival::InNamespace(_))) {}
    }
}

pub(crate) fn not_served(resource: &Resource) -> Problem {
    let (name, version) = (resource.qualified_name(), &resource.version);
    let remedy = "install its CRD there, or override /apiVersion with a version that it serves";
    Problem::transient(
        Reason::TypeNotServed,
        format!("the member does not serve {name} at version {version}; {remedy}"),
    )
}
