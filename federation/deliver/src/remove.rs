//! The only code in manager or agent that deletes or orphans a copy. A deletion takes its options from the permit.

use federation_crds::marks::{
    DELETE_OPTION_ANNOTATION, DIGEST_ANNOTATION, FIELD_MANAGER, FIELDS_ANNOTATION, FLAWS_ANNOTATION, MANAGED_LABEL,
    SOURCE_ANNOTATION,
};
use federation_plan::{
    Cause, Problem, Reason,
    copy::{CopyRecord, stores_data, volume_hold},
    source::{ApplyOptions, DeleteOptions, Propagation},
};
use federation_runtime::{ApiError, Key, Request};
use serde_json::json;

use crate::{
    cache::Decision,
    inspect::dependent_claims,
    syncer::{Failure, LiveObject, Syncer, log::log_in_span},
};

impl Syncer {
    /// Deletes the copy at the UID and version of the decision, so that neither a later object of its name nor a late
    /// opt-out is hit.
    pub(crate) async fn delete(
        &self,
        key: &Key,
        decision: &Decision,
        copy: &CopyRecord,
        options: &DeleteOptions,
    ) -> Result<(), ApiError> {
        let mut options = options.clone();
        let preconditions = &mut options.preconditions;
        let ours = [Some(copy.uid.to_string()), decision.version.precondition()];
        for (asked, ours) in [&mut preconditions.uid, &mut preconditions.resource_version].into_iter().zip(ours) {
            if asked.is_some() && *asked != ours {
                let message = format!(
                    "the copy does not meet the preconditions in {DELETE_OPTION_ANNOTATION}; correct or remove them"
                );
                self.cache.lock().fail_and_stop(key, decision, Problem::terminal(Reason::DeletionFailed, message));
                return Ok(());
            }
            *asked = ours;
        }
        let path = self.served.lock().path(key);
        self.api.send(Request::delete(path, &json!(options))).await?;
        log_in_span!(INFO, self, Some(key), uid = copy.uid.to_string(), "deleted a copy");
        // Finalizers may keep the object, so only a read can confirm that it is gone.
        self.cache.lock().outdated(key, decision);
        Ok(())
    }

    /// Removes our label and annotations, and leaves the object in the member.
    pub(crate) async fn orphan(&self, key: &Key, decision: &Decision, copy: &CopyRecord) -> Result<(), ApiError> {
        let mut patch = json!({"metadata": {
            "uid": copy.uid.to_string(),
            "labels": {MANAGED_LABEL: null},
            "annotations": {DIGEST_ANNOTATION: null, FIELDS_ANNOTATION: null, FLAWS_ANNOTATION: null, SOURCE_ANNOTATION: null},
        }});
        if let Some(version) = decision.version.precondition() {
            patch["metadata"]["resourceVersion"] = version.into();
        }
        let path = self.served.lock().path(key);
        let orphaned = self.send(Request::merge_patch(path, FIELD_MANAGER, &patch)).await?;
        log_in_span!(INFO, self, Some(key), "let go of a copy");
        self.cache.lock().orphaned(key, decision, orphaned);
        Ok(())
    }

    /// Declines the deletion of `live` with these options, if that would take a volume and nobody has approved it.
    pub(crate) async fn check_replacement(
        &self,
        key: &Key,
        apply_options: ApplyOptions,
        live: &LiveObject,
        options: &DeleteOptions,
    ) -> Result<(), Failure> {
        let volumes = if apply_options.approves(Cause::VolumeLoss) {
            Vec::new()
        } else if stores_data(&self.spec.target, &live.object) {
            vec![format!("{} {}", self.spec.target.kind, key.name())]
        } else if options.propagation_policy == Propagation::Orphan {
            Vec::new()
        } else {
            dependent_claims(&self.api, key.namespace(), |owner| *owner.uid == *live.observation.meta.uid).await?
        };
        volume_hold(volumes).map_or(Ok(()), |hold| Err(hold.into()))
    }
}
