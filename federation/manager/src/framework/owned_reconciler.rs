//! The loop that reconciles the manager's own objects: on the leader, whenever one changes, and only while the
//! federation is installed.

use std::{fmt::Display, time::Duration};

use federation_crds::core::{KubeFedConfig, Scope};
use federation_runtime::{
    ApiError, Backoff, Resource,
    controller::{
        conditions::Aspect,
        watch::{Event, Query, follow},
    },
};
use parking_lot::Mutex;
use serde_json::Value;
use tokio::{
    sync::{Notify, watch},
    time::{sleep, timeout},
};

use super::{
    conflicts::ConflictDetector,
    controller::Context,
    owned::Owned,
    rights::{Right, RightScope},
};
use crate::host::config_key;

/// The pause after each reconcile, which merges a burst of changes into one.
const BETWEEN_RECONCILES: Duration = Duration::from_millis(200);
const UNINSTALLED_POLL: Duration = Duration::from_secs(5);
const RIGHTS_POLL: Duration = Duration::from_secs(60);
pub(crate) const KEEP: &[&str] = &["get", "list", "watch", "create", "update"];

pub(crate) struct OwnedReconciler<'a> {
    pub context: &'a Context,
    /// The reason of the condition that a lasting failure raises.
    reason: &'static str,
    due: Notify,
    conflicts: Mutex<ConflictDetector>,
}

/// Why a reconcile ended early.
pub(crate) enum ReconcileError {
    /// The object changed after it was read.
    Outdated,
    Uninstalled,
    /// An installation of scope Namespaced lacks a right outside its namespace, as is usual.
    NotPermitted(String),
    Failed(String),
}

/// How soon the next reconcile is due if nothing changes.
pub(crate) type ReconcileResult = Result<Option<Duration>, ReconcileError>;

impl<'a> OwnedReconciler<'a> {
    pub fn new(context: &'a Context, reason: &'static str) -> Self {
        Self { context, reason, due: Notify::new(), conflicts: Mutex::default() }
    }

    /// The right that every controller with such a loop needs.
    pub fn right() -> Right {
        Right::new(RightScope::System, Resource::of::<KubeFedConfig>(), &["get"])
    }

    /// Makes a reconcile due whenever the value changes.
    pub async fn notice<T>(&self, mut value: watch::Receiver<T>) {
        while value.changed().await.is_ok() {
            self.due.notify_one();
        }
    }

    /// Makes a reconcile due whenever an object that the query matches changes. It never returns.
    pub async fn watch(&self, query: Query) {
        let query = Query { metadata_only: true, ..query };
        follow(&self.context.host.api, &query, |event| {
            if matches!(event, Event::ListDone | Event::Changed(_) | Event::Deleted(_)) {
                self.due.notify_one();
            }
        })
        .await;
    }

    /// Reconciles for ever, once this replica leads.
    pub async fn repeat<Work: Future<Output = ReconcileResult>>(&self, reconcile: impl Fn() -> Work) {
        self.context.host.leading().await;
        let (mut failures, mut skipped) = (0, None);
        loop {
            let outcome = reconcile().await;
            let trouble = match &outcome {
                Err(ReconcileError::Failed(message)) => Some(message.clone()),
                _ => None,
            };
            failures = if trouble.is_some() { failures + 1 } else { 0 };
            if let Some(message) = &trouble {
                tracing::warn!("{message}");
            }
            self.context.conditions.set(Aspect::Degraded, self.reason, trouble);
            let pause = match outcome {
                Ok(pause) => pause.unwrap_or(Duration::MAX),
                Err(ReconcileError::Outdated) => Duration::ZERO,
                Err(ReconcileError::Uninstalled) => UNINSTALLED_POLL,
                Err(ReconcileError::Failed(_)) => Backoff::DEFAULT.after(failures),
                Err(ReconcileError::NotPermitted(what)) => {
                    if skipped.replace(what.clone()).is_none() {
                        say_skipped(&what);
                    }
                    RIGHTS_POLL
                }
            };
            let rest = self.conflicts.lock().take_pause().max(BETWEEN_RECONCILES);
            sleep(rest).await;
            let _ = timeout(pause.saturating_sub(rest), self.due.notified()).await;
        }
    }

    /// In scope Namespaced, waits until the manager may read this cluster-scoped resource, which may be never.
    pub async fn await_access(&self, resource: &Resource) {
        let mut has_said = false;
        loop {
            match self.context.host.may_access("list", resource, None).await {
                Ok(true) => return,
                Ok(false) => {
                    if !std::mem::replace(&mut has_said, true) {
                        say_skipped(&resource.plural);
                    }
                    sleep(RIGHTS_POLL).await;
                }
                Err(_) => sleep(UNINSTALLED_POLL).await,
            }
        }
    }

    /// Confirms that the KubeFedConfig still exists. `uninstall` deletes it before any of these objects, so it is read
    /// afresh before each write.
    pub async fn confirm_installed(&self) -> Result<(), ReconcileError> {
        let host = &self.context.host;
        match host.find_meta(&Resource::of::<KubeFedConfig>(), &config_key(&host.system_namespace)).await {
            Ok(Some(config)) if !config.is_deleting() => Ok(()),
            Err(error) if !error.is_missing() => Err(self.error_for("the KubeFedConfig", Scope::Namespaced, &error)),
            _ => Err(ReconcileError::Uninstalled),
        }
    }

    pub async fn read(&self, object: &Owned) -> Result<Option<Value>, ReconcileError> {
        object.read(&self.context.host.api).await.map_err(|error| self.error_for_object(object, &error))
    }

    /// Gives the object, as it was read, the `wanted` fields. It writes only if that changes something.
    pub async fn store(&self, object: &Owned, stored: Option<&Value>, wanted: Value) -> Result<(), ReconcileError> {
        let Some(revised) = object.revise(stored, wanted.clone()) else { return Ok(()) };
        self.confirm_installed().await?;
        self.note_write(&object.name, &wanted);
        object.write(&self.context.host.api, &revised).await.map_err(|error| self.error_for_object(object, &error))
    }

    /// Slows the loop down if the same content has to be written again and again.
    pub fn note_write(&self, name: &str, wanted: &Value) {
        if self.conflicts.lock().note(name, wanted) {
            tracing::warn!("another writer keeps undoing {name}; see its managedFields");
        }
    }

    /// Makes the object as `wanted` or, with `None`, removes it.
    pub async fn keep(&self, object: &Owned, wanted: Option<Value>) -> Result<(), ReconcileError> {
        match wanted {
            Some(wanted) => self.store(object, self.read(object).await?.as_ref(), wanted).await,
            None => object.remove(&self.context.host.api).await.map_err(|error| self.error_for_object(object, &error)),
        }
    }

    /// Classifies a failed call for the object `what`. `scope` is that object's, and not the installation's.
    pub fn error_for(&self, what: impl Display, scope: Scope, error: &ApiError) -> ReconcileError {
        match error.code() {
            Some(409) => ReconcileError::Outdated,
            Some(403) if scope == Scope::Cluster && self.context.configuration.is_confined() => {
                ReconcileError::NotPermitted(what.to_string())
            }
            _ => ReconcileError::Failed(format!("cannot keep {what}: {error}")),
        }
    }

    fn error_for_object(&self, object: &Owned, error: &ApiError) -> ReconcileError {
        let scope = if object.namespace.is_none() { Scope::Cluster } else { Scope::Namespaced };
        match self.error_for(object, scope, error) {
            ReconcileError::Failed(_) if object.resource.kind == "Secret" => {
                ReconcileError::Failed(format!("cannot keep {object}: {}", error.without_values()))
            }
            other => other,
        }
    }
}

fn say_skipped(what: &str) {
    tracing::info!(
        "not keeping {what}: that takes cluster-wide rights, which this installation of scope Namespaced lacks"
    );
}
