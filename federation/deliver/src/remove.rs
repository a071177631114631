//! The only code that deletes a copy or lets go of one. A deletion takes the options in a permit from the gate.

use federation_crds::marks::{
    DELETE_OPTION_ANNOTATION, DIGEST_ANNOTATION, FIELD_MANAGER, FIELDS_ANNOTATION, FLAWS_ANNOTATION, MANAGED_LABEL,
    SOURCE_ANNOTATION,
};
use federation_plan::{Problem, Reason, copy::CopyRecord, source::DeleteOptions};
use federation_runtime::{ApiError, Key, Request};
use serde_json::json;

use crate::{push::Copies, table::Job};

impl Copies {
    /// Deletes the very object and version that were judged, so that neither a namesake nor a late opt-out is hit.
    pub(crate) async fn delete(
        &self,
        key: &Key,
        job: &Job,
        copy: &CopyRecord,
        options: &DeleteOptions,
    ) -> Result<(), ApiError> {
        let mut options = options.clone();
        let preconditions = &mut options.preconditions;
        let ours = [Some(copy.uid.to_string()), job.version.precondition()];
        for (asked, ours) in [&mut preconditions.uid, &mut preconditions.resource_version].into_iter().zip(ours) {
            if asked.is_some() && *asked != ours {
                let message = format!(
                    "the copy does not meet the preconditions in {DELETE_OPTION_ANNOTATION}; correct or remove them"
                );
                self.table.lock().halt(key, job, Problem::terminal(Reason::DeletionFailed, message));
                return Ok(());
            }
            *asked = ours;
        }
        let path = self.served.lock().path(key);
        self.api.send(Request::delete(path, &json!(options))).await?;
        tracing::info!(kind = self.spec.target.kind, %key, uid = copy.uid.to_string(), "deleted a copy");
        // It may linger for its finalizers. A read tells.
        self.table.lock().outdated(key, job);
        Ok(())
    }

    /// Takes our marks off, and leaves the object.
    pub(crate) async fn release(&self, key: &Key, job: &Job, copy: &CopyRecord) -> Result<(), ApiError> {
        let mut patch = json!({"metadata": {
            "uid": copy.uid.to_string(),
            "labels": {MANAGED_LABEL: null},
            "annotations": {DIGEST_ANNOTATION: null, FIELDS_ANNOTATION: null, FLAWS_ANNOTATION: null, SOURCE_ANNOTATION: null},
        }});
        if let Some(version) = job.version.precondition() {
            patch["metadata"]["resourceVersion"] = version.into();
        }
        let path = self.served.lock().path(key);
        let released = self.send(Request::merge_patch(path, FIELD_MANAGER, &patch)).await?;
        tracing::info!(kind = self.spec.target.kind, %key, "let go of a copy");
        self.table.lock().released(key, job, released);
        Ok(())
    }
}
