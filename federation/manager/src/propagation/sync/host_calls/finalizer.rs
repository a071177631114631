//! Adds and removes our finalizer, which keeps an object on the host for as long as it may have copies.

use federation_crds::marks::SYNC_FINALIZER;
use federation_runtime::{ApiError, Key, Priority};

use crate::{host::Finalizers, propagation::sync::Controller, shared::namespaces::Marks};

impl Controller {
    pub async fn add_finalizer(&self, key: &Key, finalizers: &Finalizers) -> Result<(), ApiError> {
        let outcome = self.host.add_finalizer(self.federated.path(key), finalizers, SYNC_FINALIZER).await;
        let mut state = self.state.lock();
        // At any other version, the watch has been quicker than the answer.
        let tracked = state.objects.get_mut(key).filter(|tracked| tracked.object.version == finalizers.version);
        match (tracked, outcome) {
            (Some(tracked), Ok(meta)) => {
                (tracked.object.version, tracked.object.finalizers) = (meta.resource_version, meta.finalizers);
                tracked.plan_state.invalidate();
                let priority = tracked.plan_state.last().map_or(Priority::High, |decision| decision.priority);
                self.plan_queue.push(key.clone(), priority);
                Ok(())
            }
            (Some(tracked), Err(error)) if !error.is_conflict() => {
                tracked.fail_finalizer(format!(
                    "nothing is propagated until the finalizer is added: {}",
                    self.redact(&error)
                ));
                Err(error)
            }
            (_, outcome) => outcome.map(drop),
        }
    }

    /// A FederatedNamespace first leaves its `marks` on the Namespace, for the objects inside.
    pub async fn remove_finalizer(&self, key: &Key, finalizers: &Finalizers, marks: Marks) -> Result<(), ApiError> {
        let outcome = async {
            if marks != Marks::default() && self.target.is_namespace() && self.copy_key(key).is_some() {
                marks.put_on(&self.host, key.name()).await?;
            }
            self.host.remove_finalizer(self.federated.path(key), finalizers, SYNC_FINALIZER).await
        }
        .await;
        let mut state = self.state.lock();
        let tracked = state.objects.get_mut(key).filter(|tracked| tracked.object.version == finalizers.version);
        match (tracked, &outcome) {
            (Some(tracked), Ok(_)) => {
                tracked.object.finalizers.retain(|finalizer| finalizer != SYNC_FINALIZER);
                // The next plan tracks the object through its tombstone, or else tells its policy that it has gone.
                if tracked.plan_state.last().is_some_and(|decision| decision.release.is_some()) {
                    self.plan_queue.push(key.clone(), Priority::High);
                }
            }
            (Some(tracked), Err(error)) if !error.is_conflict() && !error.is_missing() => {
                tracked
                    .fail_finalizer(format!("the object stays until the finalizer is removed: {}", self.redact(error)));
            }
            _ => {}
        }
        outcome.map(drop)
    }
}
