//! Writes the status of an object, which is also its inventory.

use federation_crds::federated::FederatedStatus;
use federation_plan::{inventory::has_dropped_member, rollout::has_replaced_run, status::holds};
use federation_runtime::{ApiError, Key, Priority, Version, Warning};
use serde_json::{Value, json};

use crate::{
    propagation::sync::{
        Controller,
        decision::Decision,
        tracked::{PlanState, Tracked},
    },
    shared::federated::HostObject,
};

impl Controller {
    /// The write succeeds only at `version`, so it never describes an object that has moved on, or drops another
    /// writer's condition.
    pub async fn write_status(
        &self,
        key: &Key,
        version: Version,
        status: &FederatedStatus,
        warning: Option<Warning>,
    ) -> Result<(), ApiError> {
        // Only text waits for the answer, since collected status can be a hundred times as large when it is decoded.
        let (text, patch) = {
            let mut patch = json!({"metadata": {"resourceVersion": version.to_string()}, "status": status});
            let text = patch["status"].to_string();
            clear_empty_fields(&mut patch["status"], status);
            (text, patch.to_string())
        };
        let tombstone = self.state.lock().tracked_tombstone(key);
        let answer = match tombstone {
            Some(stored) => self.host.patch_tombstone(&stored, version, json!({"status": text})).await,
            None => self.host.patch(self.federated.status_path(key), &patch).await,
        };
        let written = answer.inspect_err(|error| self.warn_of_refused_status(key, error))?.resource_version;
        if let Some(tracked) =
            self.state.lock().objects.get_mut(key).filter(|it| [version, written].contains(&it.object.version))
        {
            let is_outgrown = self.has_outgrown_plan(tracked, &tracked.object, status);
            (tracked.object.version, tracked.object.status, tracked.unanswered) = (written, text.into(), None);
            let decision = tracked.plan_state.last();
            let priority = decision.map_or(Priority::High, |it| it.priority);
            // The next plan follows from this status. An object that has just inherited its status has no current
            // decision.
            let is_outdated = matches!(tracked.plan_state, PlanState::Unplanned | PlanState::Outdated(_));
            if is_outdated || is_outgrown || decision.is_some_and(Decision::must_record_first) {
                tracked.plan_state.invalidate();
                self.plan_queue.push(key.clone(), priority);
            } else if decision.is_some_and(|it| it.staged_deletion.is_some()) {
                // Its tombstone may have waited for this status, and the echo of the write will be skipped.
                self.host_queue.push(key.clone(), priority);
            }
        }
        if let Some(warning) = warning {
            self.events.warn(warning);
        }
        Ok(())
    }

    /// Whether the `status` that follows the `earlier` state of the object changes its plan. Both the answer to a write
    /// and the watch ask, since either may be the first to bring that status, and the answer may be lost.
    pub fn has_outgrown_plan(&self, tracked: &Tracked, earlier: &HostObject, status: &FederatedStatus) -> bool {
        tracked.plan_state.last().is_some_and(|decision| {
            decision.unreleased.is_some()
                || decision.expects_member_back
                || decision.source.ignored_fields() != status.ignored_fields
                // An approval that came with the edit, or overtook the status write, counts once status has the hold.
                || (holds(status).next().is_some()
                    && (earlier.declared.options.approve.is_some()
                        || (holds(&earlier.status()).ne(holds(status))
                            && self.guard.approvals.borrow().concern(&earlier.declared.uid))))
                || (self.target.runs_once() && has_replaced_run(&earlier.status(), status))
                || (decision.is_baseline_behind && has_dropped_member(&earlier.status(), status))
        })
    }

    /// Publishes an Event for a status that the host refuses. Otherwise only the log would say why the status stands
    /// still.
    fn warn_of_refused_status(&self, key: &Key, error: &ApiError) {
        let cause = match error.code() {
            _ if error.is_too_large() => "the host cannot store so large an object; shorten its annotations".into(),
            Some(400 | 403 | 422) => self.redact(error),
            _ => return,
        };
        if let Some(tracked) = self.state.lock().objects.get(key) {
            let (uid, message) = (&tracked.object.declared.uid, format!("cannot write the status: {cause}"));
            self.events.warn(Warning::new(&self.federated, &self.federated_kind, key, uid, "StatusRefused", message));
        }
    }
}

/// Sets each empty field to null, because a merge patch removes only the fields that it names.
fn clear_empty_fields(patch: &mut Value, status: &FederatedStatus) {
    if status.clusters.is_empty() {
        patch["clusters"] = json!(null);
    }
    patch["selectedBy"] = json!(status.selected_by);
    patch["baseline"] = match &status.baseline {
        baseline if baseline.is_empty() => json!(null),
        baseline => json!({
            "overrideTargets": baseline.override_targets,
            "unknownNames": Some(&baseline.unknown_names).filter(|names| !names.is_empty()),
            "replicasPath": baseline.replicas_path,
            "clusters": Some(&baseline.clusters).filter(|names| !names.is_empty()),
        }),
    };
    patch["ignoredFields"] = json!(Some(&status.ignored_fields).filter(|fields| !fields.is_empty()));
}
