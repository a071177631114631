//! What a deleted object waits for, and what is recorded before it is let go: that it was deleted with
//! `--cascade=orphan`, or the tombstone of a deletion that a RolloutPolicy stages.
//!
//! A tombstone is written, and seen in the cache, before the finalizer is removed. So the object is tracked without a
//! gap, by this manager or the next.

use federation_crds::{federated::FederatedStatus, marks::ORPHAN_ANNOTATION};
use federation_plan::{
    rollout::{DeletionProgress, Tombstone},
    source::{DeleteOptions, Deletion, without_overdue_orphan},
};
use federation_runtime::{ApiError, Key, Version};
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::{
    host::now,
    propagation::sync::{
        Controller,
        decision::{Decision, StagedDeletion},
    },
    shared::{federated::HostObject, rollouts::StoredTombstone},
};

/// The patch that records a deletion with `--cascade=orphan`, so that every later read says so too. `None` if none is
/// due.
pub fn orphaning_patch(object: &HostObject) -> Option<Value> {
    if object.declared.deletion != Deletion::OrphanUnrecorded || !object.has_finalizer() {
        return None;
    }
    // The version is no precondition, so that the write does not lose to the garbage collector's. The server refuses a
    // `deletionTimestamp` for an object that is not being deleted, as after a restore of the host.
    let deleted_at = Timestamp::from_second(object.deleted_at?).ok()?;
    let annotations = json!({ORPHAN_ANNOTATION: "true"});
    let mut metadata = json!({"uid": object.declared.uid, "deletionTimestamp": deleted_at, "annotations": annotations});
    let finalizers = without_overdue_orphan(&object.finalizers, object.deleted_at, now().0.as_second());
    if finalizers != object.finalizers {
        metadata["finalizers"] = finalizers.into();
        metadata["resourceVersion"] = object.version.to_string().into();
    }
    Some(json!({"metadata": metadata}))
}

impl Controller {
    /// Writes that patch. The watch then brings the annotation, and with it the next decision.
    pub async fn record_orphaning(&self, key: &Key, patch: &Value) -> Result<(), ApiError> {
        let outcome = self.host.patch(self.federated.path(key), patch).await;
        if let Some(error) = outcome.as_ref().err().filter(|error| !error.is_conflict() && !error.is_missing())
            && let Some(tracked) = self.state.lock().objects.get_mut(key)
            && tracked.object.declared.deletion == Deletion::OrphanUnrecorded
        {
            let message = format!(
                "the object was deleted with --cascade=orphan, and stays until it has the annotation {ORPHAN_ANNOTATION}: {}",
                self.redact(error)
            );
            tracked.fail_finalizer(message);
        }
        outcome.map(drop)
    }

    /// Makes the tombstone of the object as it is at `version`. The watch then brings the next step.
    pub async fn write_tombstone(
        &self,
        key: &Key,
        version: Version,
        deletion: &StagedDeletion,
    ) -> Result<(), ApiError> {
        let found = self.host.find(&self.federated, key).await?;
        let Some((meta, json)) = found.filter(|(meta, _)| meta.resource_version == version) else { return Ok(()) };
        if self.definition_is_going(meta.deletion_timestamp).await? {
            self.abandon(key, &meta.uid);
            return Ok(());
        }
        let object = federation_plan::json::Value::parse(&json)?;
        let data = Tombstone {
            resource: self.federated.qualified_name(),
            object: Tombstone::remains(&object, deletion.unstaged.clone())?,
            status: object["status"].to_string(),
            policy: Some(deletion.assignment.key.name().into()),
            selector: deletion.assignment.policy.label_selector(),
        };
        let stored = self.state.lock().tombstones.get(key).cloned();
        let outcome = match stored {
            Some(stored) => {
                self.host.patch_tombstone(&stored, stored.object.resource_version, json!(data)).await.map(drop)
            }
            None => self.host.create_tombstone(key, &data).await,
        };
        if let Err(error) = &outcome
            && error.code() != Some(409)
            && let Some(tracked) = self.state.lock().objects.get_mut(key)
        {
            let message = format!("the object stays until its tombstone is stored in the system namespace: {error}");
            tracked.fail_finalizer(message);
        }
        outcome
    }
}

/// What an object that is being deleted waits for before it can go.
#[derive(Clone, Copy, PartialEq)]
pub enum DeletionStep {
    /// The object waits for its copies to go, for its policy or for a person.
    Wait,
    /// The object needs a status for its tombstone to start from.
    NeedsStatus,
    NeedsTombstone,
    Ready,
}

impl DeletionStep {
    /// The step that a deleted object is at. `tombstone` is the one that is stored under the object's name.
    pub fn of(object: &HostObject, decision: &Decision, tombstone: Option<&StoredTombstone>) -> Self {
        let options = &object.declared.options;
        let deletion = decision.release.as_ref().and_then(|release| release.deletion);
        let has_copies = decision.may_have_copies();
        // A tombstone has no annotation that a person could correct.
        let needs_a_person =
            options.apply.paused.is_some() || DeleteOptions::parse(options.delete_option.as_deref()).is_err();
        match deletion {
            // Its policy cannot say at the moment whether a revision still has the object.
            None if object.declared.tombstone.is_some() && decision.release.is_some() => Self::Wait,
            None | Some(DeletionProgress::Final) if !has_copies => Self::Ready,
            None | Some(DeletionProgress::Unrecorded) => Self::Wait,
            Some(_) if object.declared.tombstone.is_some() => Self::Wait,
            Some(_) if needs_a_person && has_copies => Self::Wait,
            Some(_) if needs_a_person => Self::Ready,
            Some(_) if !has_own_release(object) => Self::NeedsStatus,
            Some(_) if tombstone.is_some_and(|it| it.made_from == object.version) => Self::Ready,
            Some(_) => Self::NeedsTombstone,
        }
    }
}

/// Whether status has a `Released` condition for this generation. Without one, the tombstone could not tell a deletion
/// that is through from one that has lost its policy.
fn has_own_release(object: &HostObject) -> bool {
    let generation = Some(object.declared.generation);
    object.status().conditions.iter().any(|it| it.type_ == "Released" && it.observed_generation == generation)
}

/// The status that the object has yet to be given from its predecessor. One that has been planned keeps its own.
pub fn inheritance(predecessor: &StoredTombstone, object: &HostObject) -> Option<FederatedStatus> {
    let own = object.status();
    predecessor.inheritance().filter(|status| own.observed_generation.is_none_or(|it| it <= 0) && *status != own)
}
