//! Deleted objects whose removal is staged: how each comes to be tracked through its tombstone, and how that ends.
//!
//! The tombstone is written, and seen in the cache, before the finalizer is removed. So the object is tracked without a
//! gap, by this manager or the next.

use std::{collections::BTreeMap, sync::Arc};

use federation_crds::federated::{FederatedSpec, FederatedStatus};
use federation_plan::{
    Problem, Reason,
    rollout::{DeletionProgress, Tombstone},
    source::DeleteOptions,
};
use federation_runtime::{ApiError, Key, Priority, Version, controller::reflector::differences};
use serde_json::json;

use super::{
    Controller, State,
    decision::{Decision, Tracked},
    inputs::Input,
    policies::Assignment,
};
use crate::shared::{federated::HostObject, rollouts::StoredTombstone};

/// What a decision keeps of the policy that stages its object's deletion.
pub(super) struct StagedDeletion {
    pub assignment: Assignment,
    /// The part of the spec that no revision has.
    pub unstaged: FederatedSpec,
}

/// What an object that is being deleted waits for before it can go.
#[derive(PartialEq)]
pub(super) enum DeletionStep {
    /// Its copies, its policy or a person.
    Wait,
    /// A status for its tombstone to start from.
    NeedsStatus,
    NeedsTombstone,
    Ready,
}

impl DeletionStep {
    /// `tombstone` is the one that is stored under the object's name.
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

/// Without it, the tombstone could not tell a deletion that is through from one that has lost its policy.
fn has_own_release(object: &HostObject) -> bool {
    let generation = Some(object.declared.generation);
    object.status().conditions.iter().any(|it| it.type_ == "Released" && it.observed_generation == generation)
}

/// The tombstone of an earlier object with this one's name, from which it has yet to inherit.
pub(super) fn predecessor<'a>(
    tombstones: &'a BTreeMap<Key, Arc<StoredTombstone>>,
    key: &Key,
    object: &HostObject,
) -> Option<&'a Arc<StoredTombstone>> {
    tombstones.get(key).filter(|it| it.object.uid != *object.declared.uid)
}

/// The status that the object has yet to be given from its predecessor. One that has been planned keeps its own.
pub(super) fn inheritance(predecessor: &StoredTombstone, object: &HostObject) -> Option<FederatedStatus> {
    let own = object.status();
    predecessor.inheritance().filter(|status| own.observed_generation.is_none_or(|it| it <= 0) && *status != own)
}

impl State {
    /// The tombstone through which the object is tracked, if it is.
    pub(super) fn tracked_tombstone(&self, key: &Key) -> Option<Arc<StoredTombstone>> {
        self.objects.get(key)?.object.declared.tombstone?;
        self.tombstones.get(key).cloned()
    }

    /// Tracks a deleted object through its tombstone, once the host has let the object go.
    pub(super) fn track_tombstone(&mut self, key: &Key) {
        let Some(tombstone) = self.tombstones.get(key) else { return };
        let is_gone = match self.objects.get(key).map(|tracked| &tracked.object) {
            None => self.inputs.is_complete(),
            // Another finalizer may keep it on the host for any length of time.
            Some(object) => *object.declared.uid == tombstone.object.uid && !object.has_finalizer(),
        };
        if is_gone {
            self.objects.insert(key.clone(), Tracked::new(tombstone.host_object()).into());
        }
    }
}

impl Controller {
    pub(super) async fn follow_tombstones(&self, report: &impl Fn(Option<String>)) {
        let Some(mut store) = self.reporter.as_ref().map(|reporter| reporter.rollouts.tombstones.subscribe()) else {
            return self.input_listed(Input::Tombstones);
        };
        let resource = self.federated.qualified_name();
        loop {
            let known = store.borrow_and_update().known();
            self.input_trouble(Input::Tombstones, known.as_ref().err().cloned().flatten(), report);
            if let Ok(all) = known {
                let own = all.values().flat_map(|decoded| decoded.iter()).filter(|it| it.data.resource == resource);
                self.replace_tombstones(own.map(|it| (it.object.key(), it.clone())).collect());
                self.input_listed(Input::Tombstones);
            }
            if store.changed().await.is_err() {
                return;
            }
        }
    }

    fn replace_tombstones(&self, current: BTreeMap<Key, Arc<StoredTombstone>>) {
        let mut state = self.state.lock();
        let before = std::mem::replace(&mut state.tombstones, current.clone());
        for key in differences(&before, &current) {
            let tracked = state.objects.get_mut(key).filter(|it| it.object.declared.tombstone.is_some());
            let Some(tracked) = tracked else {
                self.replan(&state.inputs, key, Priority::High);
                continue;
            };
            let Some(stored) = current.get(key).filter(|it| it.object.uid == *tracked.object.declared.uid) else {
                self.object_gone(&mut state, key.clone());
                continue;
            };
            // Anything else is the echo of our own write.
            if stored.object.resource_version.supersedes(tracked.object.version) {
                (tracked.object, tracked.decided) = (stored.host_object(), false);
                self.replan(&state.inputs, key, Priority::High);
            }
        }
    }

    /// Makes the tombstone of the object as it is at `version`. The watch then brings the next step.
    pub(super) async fn write_tombstone(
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
        let object: serde_json::Value = serde_json::from_slice(&json)?;
        let data = Tombstone {
            resource: self.federated.qualified_name(),
            object: Tombstone::remains(&object, deletion.unstaged.clone()),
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
            && let Some(decision) = self.state.lock().objects.get_mut(key).and_then(|it| it.decision.as_mut())
        {
            let message = format!("the object stays until its tombstone is stored in the system namespace: {error}");
            decision.failure = Some(Problem::transient(Reason::EnsureFinalizerError, message).into());
        }
        outcome
    }
}
