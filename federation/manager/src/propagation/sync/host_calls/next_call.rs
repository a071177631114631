//! Chooses the one call to the host that is due for an object.

use std::{sync::Arc, time::Duration};

use federation_crds::federated::FederatedStatus;
use federation_plan::status::{Summary, compose, holds, warning};
use federation_runtime::{Key, Version, Warning};
use serde_json::Value;
use tokio::time::Instant;

use super::{
    debounce::{batches_changes, longest_wait},
    deletion::{DeletionStep, inheritance, orphaning_patch},
    summary::{Reports, gather_reports},
};
use crate::{
    host::{Finalizers, now},
    propagation::sync::{
        Controller,
        decision::{Decision, Pause, StagedDeletion},
        removal::ReviewStep,
        state::{State, namespace_of, predecessor},
        tracked::Tracked,
    },
    shared::{federated::HostObject, namespaces::Marks, rollouts::StoredTombstone},
};

pub enum Call {
    AddFinalizer(Finalizers),
    RemoveFinalizer { finalizers: Finalizers, marks: Marks },
    RecordOrphaning(Value),
    WriteTombstone { version: Version, deletion: Arc<StagedDeletion> },
    DeleteTombstone { stored: Arc<StoredTombstone>, version: Version },
    WriteStatus { version: Version, status: Box<FederatedStatus>, warning: Option<Warning> },
    CheckStray,
}

/// Which calls may be chosen.
#[derive(Clone, Copy, PartialEq)]
pub enum Allowed {
    AnyCall,
    /// Another call has just failed, and the status is to say why.
    StatusOnly,
}

impl Controller {
    pub fn next_call(&self, key: &Key, allowed: Allowed) -> Option<Call> {
        let State { objects, handles, strays, blocked, inputs, tombstones, namespaces, .. } = &mut *self.state.lock();
        let any_call = allowed == Allowed::AnyCall;
        let is_stray = any_call && strays.remove(key);
        let Some(tracked) = objects.get_mut(key) else { return is_stray.then_some(Call::CheckStray) };
        let object = &tracked.object;
        // This comes first, because a review reads the host and knows nothing of what the watch has seen.
        if any_call && let Some(patch) = orphaning_patch(object) {
            return Some(Call::RecordOrphaning(patch));
        }
        if let Some(stored) = predecessor(tombstones, key, object).filter(|_| object.has_finalizer()) {
            return any_call.then(|| inherit_from(stored, object));
        }

        let decision = tracked.plan_state.current_mut()?;
        let declared = &object.declared;
        decision.pause = None;
        blocked.remove(key);
        if declared.deleting && !object.has_finalizer() {
            return None;
        }
        // A call for the finalizer goes before the status, unless it has failed and the status is to say so.
        let reports_failure = !any_call && decision.failure.is_some();
        if decision.needs_finalizer && !reports_failure {
            return any_call.then(|| Call::AddFinalizer(finalizers_of(object)));
        }

        let copy = self.copy_key(key).unwrap_or_else(|| key.clone());
        let Reports { summary, awaiting } = gather_reports(&copy, object, decision, handles);
        self.report_to_policy(key, &summary);
        let tombstone = tombstones.get(key);
        let step = declared.deleting.then(|| match tracked.abandoned {
            true => DeletionStep::Ready,
            false => DeletionStep::of(object, decision, tombstone.map(Arc::as_ref)),
        });
        if !reports_failure && let Some(call) = step.and_then(|step| deletion_call(step, object, decision, tombstone)) {
            return any_call.then_some(call);
        }
        if step == Some(DeletionStep::Wait) && declared.tombstone.is_none() {
            blocked.insert(key.clone());
        }

        let needs_status = step == Some(DeletionStep::NeedsStatus);
        tracked.removing_since =
            (!awaiting.members.is_empty()).then(|| tracked.removing_since.unwrap_or_else(Instant::now));
        // Nothing is removed until the first list is complete. The end of that list queues the object again.
        if any_call
            && inputs.is_complete()
            && !needs_status
            && self.ask_for_review(key, tracked, &awaiting, namespace_of(namespaces, key)) == ReviewStep::Pending
        {
            return None;
        }

        let previous = tracked.object.status();
        if !needs_status && self.puts_status_off(key, tracked, &summary, &previous) {
            return None;
        }
        self.status_call(key, tracked, &summary, &previous)
    }

    /// Whether the status is to wait for more members' results. The object is then queued for the end of that wait.
    fn puts_status_off(&self, key: &Key, tracked: &mut Tracked, summary: &Summary, previous: &FederatedStatus) -> bool {
        let Some(decision) = tracked.plan_state.current_mut().filter(|it| !it.must_record_first()) else {
            return false;
        };
        let has_changed = || compose(previous, summary, &now().0.to_string()).is_some();
        if !(summary.is_in_motion(previous) || (batches_changes(summary, decision) && has_changed())) {
            return false;
        }
        let since = &mut tracked.status_waiting_since;
        let left = longest_wait(summary).map(|wait| *since.get_or_insert_with(Instant::now) + wait - Instant::now());
        if left == Some(Duration::ZERO) {
            return false;
        }
        decision.pause = Pause::after(summary, decision, &tracked.object.declared, left).map(Box::new);
        // A wait that has not begun needs no timer: the first member's result queues the object.
        if let Some(left) = left {
            self.host_queue.push_after(key.clone(), left, decision.priority);
        }
        true
    }

    /// The write that makes the status say what `summary` says, if one is needed.
    fn status_call(
        &self,
        key: &Key,
        tracked: &mut Tracked,
        summary: &Summary,
        previous: &FederatedStatus,
    ) -> Option<Call> {
        let HostObject { declared, version, .. } = &tracked.object;
        tracked.status_waiting_since = None;
        let status = compose(previous, summary, &now().0.to_string());
        // A deleted object counts only while it needs a person.
        let counted = Some(status.as_ref().unwrap_or(previous));
        self.gauges.set(key, counted.filter(|it| declared.tombstone.is_none() || holds(it).next().is_some()));
        // An unchanged status is written too: an earlier write that timed out may still land, and drop the member from the
        // inventory. A write that succeeds at this version rules that out.
        let must_record = || tracked.plan_state.current().is_some_and(Decision::must_record_first);
        let status = status.or_else(|| must_record().then(|| previous.clone()))?;
        tracked.unanswered = Some(*version);
        let warning = warning(&status).filter(|new| Some(*new) != warning(previous)).map(|(reason, message)| {
            Warning::new(&self.federated, &self.federated_kind, key, &declared.uid, reason, message.into())
        });
        Some(Call::WriteStatus { version: *version, status: status.into(), warning })
    }
}

fn finalizers_of(object: &HostObject) -> Finalizers {
    Finalizers { names: object.finalizers.clone(), version: object.version }
}

/// A new object first takes over the status of a deleted one with its name. Then the tombstone of that one can go.
fn inherit_from(predecessor: &Arc<StoredTombstone>, object: &HostObject) -> Call {
    match inheritance(predecessor, object) {
        Some(status) => Call::WriteStatus { version: object.version, status: status.into(), warning: None },
        None => Call::DeleteTombstone { stored: predecessor.clone(), version: predecessor.object.resource_version },
    }
}

/// The call that takes a deleted object through this step, if the step needs one of its own.
fn deletion_call(
    step: DeletionStep,
    object: &HostObject,
    decision: &Decision,
    tombstone: Option<&Arc<StoredTombstone>>,
) -> Option<Call> {
    let version = object.version;
    match (step, tombstone.filter(|_| object.declared.tombstone.is_some())) {
        (DeletionStep::Ready, Some(stored)) => Some(Call::DeleteTombstone { stored: stored.clone(), version }),
        (DeletionStep::Ready, None) => Some(Call::RemoveFinalizer {
            finalizers: finalizers_of(object),
            marks: Marks::of(&object.declared.options),
        }),
        (DeletionStep::NeedsTombstone, _) => {
            decision.staged_deletion.clone().map(|deletion| Call::WriteTombstone { version, deletion })
        }
        (DeletionStep::Wait | DeletionStep::NeedsStatus, _) => None,
    }
}
