//! Records on the object that it was deleted with `--cascade=orphan`, so that every later read says so too.

use federation_crds::marks::ORPHAN_ANNOTATION;
use federation_plan::{
    Problem, Reason,
    source::{Deletion, without_overdue_orphan},
};
use federation_runtime::{ApiError, Key};
use serde_json::{Value, json};

use super::Controller;
use crate::{host::now, shared::federated::HostObject};

/// The patch that is due, if one is.
pub(super) fn record(object: &HostObject) -> Option<Value> {
    if object.declared.deletion != Deletion::OrphanUnrecorded || !object.has_finalizer() {
        return None;
    }
    // The UID is the only precondition, so that the write does not lose to the garbage collector's.
    let mut metadata = json!({"uid": object.declared.uid, "annotations": {ORPHAN_ANNOTATION: "true"}});
    let finalizers = without_overdue_orphan(&object.finalizers, object.deleted_at, now().0.as_second());
    if finalizers != object.finalizers {
        metadata["finalizers"] = finalizers.into();
        metadata["resourceVersion"] = object.version.to_string().into();
    }
    Some(json!({"metadata": metadata}))
}

impl Controller {
    /// The watch brings the annotation, and with it the next decision.
    pub(super) async fn record_orphaning(&self, key: &Key, patch: &Value) -> Result<(), ApiError> {
        let outcome = self.host.patch(self.federated.path(key), patch).await;
        if let Some(error) = outcome.as_ref().err().filter(|error| !error.is_conflict() && !error.is_missing())
            && let Some(tracked) = self.state.lock().objects.get_mut(key)
            && tracked.object.declared.deletion == Deletion::OrphanUnrecorded
            && let Some(decision) = &mut tracked.decision
        {
            let message = format!(
                "the object was deleted with --cascade=orphan, and stays until it has the annotation {ORPHAN_ANNOTATION}: {}",
                self.redact(error)
            );
            decision.failure = Some(Problem::transient(Reason::EnsureFinalizerError, message).into());
        }
        outcome.map(drop)
    }
}
