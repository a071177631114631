//! The calls to the host for one object: its finalizer, the gate, and its status.

use std::{sync::Arc, time::Duration};

use federation_crds::{federated::FederatedStatus, marks::SYNC_FINALIZER};
use federation_plan::{
    Problem, Reason,
    copy::Desired,
    inventory::has_dropped_member,
    rollout::has_replaced_run,
    status::{compose, holds, warning},
};
use federation_runtime::{ApiError, Backoff, Key, Priority, Version, Warning, consume_budget_for};
use serde_json::{Value, json};
use tokio::time::Instant;

use super::{
    Controller, State, debounce,
    decision::{Decision, Pause, Tracked},
    orphaning,
    removal::RemovalRequest,
    summary::{Reports, gather_reports},
    tombstones::{DeletionStep, StagedDeletion, inheritance, predecessor},
};
use crate::{
    framework::metrics::{Outcome, Reconcile},
    host::now,
    shared::{federated::HostObject, namespaces::Marks, rollouts::StoredTombstone},
};

enum Call {
    AddFinalizer { finalizers: Vec<String>, version: Version },
    RemoveFinalizer { finalizers: Vec<String>, version: Version, marks: Marks },
    RecordOrphaning(Value),
    WriteTombstone { version: Version, deletion: Arc<StagedDeletion> },
    DeleteTombstone { stored: Arc<StoredTombstone>, version: Version },
    ReviewRemovals(RemovalRequest),
    WriteStatus { version: Version, status: Box<FederatedStatus>, warning: Option<Warning> },
    CheckStray,
}

impl Controller {
    pub(super) async fn settle_on_host(&self, key: Key) {
        let mut reconcile = self.reconciles.begin();
        // Every change to the object, to its inputs or to a report ends here.
        self.wake_scheduler(&self.state.lock(), &key);
        let Some(members) = self.members_to_survey(&key) else { return };
        consume_budget_for(members).await;
        let Some(call) = self.next_call(&key, true) else { return };
        let writes_status = matches!(call, Call::WriteStatus { .. });
        let outcome = self.make(&key, call, &mut reconcile).await;
        // Why the finalizer or the gate did not go through belongs in status.
        if outcome.is_err()
            && !writes_status
            && let Some(call) = self.next_call(&key, false)
        {
            // The retry below covers this too.
            let _ = self.make(&key, call, &mut reconcile).await;
        }

        let mut state = self.state.lock();
        let tracked = state.objects.get_mut(&key);
        let failures = tracked.map_or(6, |tracked| {
            tracked.failures = if outcome.is_ok() { 0 } else { tracked.failures + 1 };
            tracked.failures
        });
        if let Err(retry_after) = outcome {
            self.host_queue.push_after(key, Backoff::DEFAULT.after(failures).max(retry_after), Priority::Low);
        }
    }

    /// `None` during a lull, whose end brings the object here again.
    fn members_to_survey(&self, key: &Key) -> Option<usize> {
        let state = self.state.lock();
        let tracked = state.objects.get(key).filter(|tracked| tracked.decided);
        let Some(decision) = tracked.and_then(|tracked| tracked.decision.as_ref()) else { return Some(0) };
        let copy = self.copy_key(key).unwrap_or_else(|| key.clone());
        if let Some(left) = decision.pause.as_ref().and_then(|pause| pause.left(&copy, &state.handles)) {
            self.host_queue.push_after(key.clone(), left, decision.priority);
            return None;
        }
        Some(decision.members.len())
    }

    /// Without `any_call`, only a status write is considered.
    fn next_call(&self, key: &Key, any_call: bool) -> Option<Call> {
        let mut state = self.state.lock();
        let State { objects, handles, strays, blocked, inputs, tombstones, .. } = &mut *state;
        let is_stray = any_call && strays.remove(key);
        let Some(tracked) = objects.get_mut(key) else { return is_stray.then_some(Call::CheckStray) };
        // This comes first, because the gate reads the host and knows nothing of what the watch has seen.
        if any_call && let Some(patch) = orphaning::record(&tracked.object) {
            return Some(Call::RecordOrphaning(patch));
        }
        if let Some(stored) = predecessor(tombstones, key, &tracked.object).filter(|_| tracked.object.has_finalizer()) {
            let call = match inheritance(stored, &tracked.object) {
                Some(status) => {
                    Call::WriteStatus { version: tracked.object.version, status: status.into(), warning: None }
                }
                None => Call::DeleteTombstone { stored: stored.clone(), version: stored.object.resource_version },
            };
            return any_call.then_some(call);
        }
        let Tracked { object, decision, decided, abandoned, waiting_since, unanswered, removing_since, .. } =
            &mut **tracked;
        let decision = decision.as_mut().filter(|_| *decided)?;
        let (declared, version) = (&object.declared, object.version);
        let copy = self.copy_key(key).unwrap_or_else(|| key.clone());
        decision.pause = None;
        blocked.remove(key);
        if declared.deleting && !object.has_finalizer() {
            return None;
        }
        if decision.needs_finalizer && (any_call || decision.failure.is_none()) {
            return any_call.then(|| Call::AddFinalizer { finalizers: object.finalizers.clone(), version });
        }

        let Reports { summary, awaiting_permit } = gather_reports(&copy, object, decision, handles);
        self.report_to_policy(key, &summary);
        let tombstone = tombstones.get(key);
        let step = declared.deleting.then(|| match abandoned {
            true => DeletionStep::Ready,
            false => DeletionStep::of(object, decision, tombstone.map(Arc::as_ref)),
        });
        let last_call = match (&step, tombstone.filter(|_| declared.tombstone.is_some())) {
            (Some(DeletionStep::Ready), Some(stored)) => {
                Some(Call::DeleteTombstone { stored: stored.clone(), version })
            }
            (Some(DeletionStep::Ready), None) => {
                let marks = Marks::of(&declared.options);
                Some(Call::RemoveFinalizer { finalizers: object.finalizers.clone(), version, marks })
            }
            (Some(DeletionStep::NeedsTombstone), _) => {
                decision.staged_deletion.clone().map(|deletion| Call::WriteTombstone { version, deletion })
            }
            _ => None,
        };
        if last_call.is_some() && (any_call || decision.failure.is_none()) {
            return last_call.filter(|_| any_call);
        }
        if step == Some(DeletionStep::Wait) && declared.tombstone.is_none() {
            blocked.insert(key.clone());
        }
        *removing_since = (!awaiting_permit.is_empty()).then(|| removing_since.unwrap_or_else(Instant::now));
        // Nothing is removed on half a list. Its end brings the object here again.
        let needs_status = step == Some(DeletionStep::NeedsStatus);
        if any_call && inputs.is_complete() && !needs_status && !awaiting_permit.is_empty() {
            return Some(Call::ReviewRemovals(RemovalRequest {
                source: decision.source.clone(),
                version,
                members: awaiting_permit,
                since: removing_since.unwrap_or_else(Instant::now),
                is_of_tombstone: declared.tombstone.is_some(),
                staged: decision.staged_deletion.clone(),
            }));
        }

        let previous = object.status();
        let composed = || compose(&previous, &summary, &now().0.to_string());
        let waits =
            summary.is_in_motion(&previous) || (debounce::batches_changes(&summary, decision) && composed().is_some());
        if waits && !decision.must_record_first() && !needs_status {
            let left = debounce::longest_wait(&summary)
                .map(|it| *waiting_since.get_or_insert_with(Instant::now) + it - Instant::now());
            if left != Some(Duration::ZERO) {
                decision.pause = Pause::after(&summary, decision, declared, left).map(Box::new);
                self.host_queue.push_after(key.clone(), left?, decision.priority);
                return None;
            }
        }
        *waiting_since = None;
        let status = composed();
        // A deleted object counts only while it needs a person.
        let counted = Some(status.as_ref().unwrap_or(&previous));
        self.gauges.set(key, counted.filter(|it| declared.tombstone.is_none() || holds(it).next().is_some()));
        // An unchanged status is written too: an earlier write that timed out may still land, and drop the member from the
        // inventory. A write that succeeds at this version rules that out.
        let status = status.or_else(|| decision.must_record_first().then(|| previous.clone()))?;
        *unanswered = Some(version);
        let warning = warning(&status).filter(|new| Some(*new) != warning(&previous)).map(|(reason, message)| {
            Warning::new(&self.federated, &self.federated_kind, key, &declared.uid, reason, message.into())
        });
        Some(Call::WriteStatus { version, status: status.into(), warning })
    }

    /// On failure, gives the least time to wait before the next try.
    async fn make(&self, key: &Key, call: Call, reconcile: &mut Reconcile<'_>) -> Result<(), Duration> {
        let (doing, outcome) = match call {
            Call::AddFinalizer { finalizers, version } => {
                ("add the finalizer", self.add_finalizer(key, &finalizers, version).await)
            }
            Call::RemoveFinalizer { finalizers, version, marks } => {
                ("remove the finalizer", self.remove_finalizer(key, &finalizers, version, marks).await)
            }
            Call::WriteStatus { version, status, warning } => {
                if federation_plan::status::warning(&status).is_some() {
                    reconcile.note(Outcome::Error);
                }
                ("write the status", self.write_status(key, version, &status, warning).await)
            }
            Call::RecordOrphaning(patch) => ("add the orphan annotation", self.record_orphaning(key, &patch).await),
            Call::WriteTombstone { version, deletion } => {
                ("write the tombstone", self.write_tombstone(key, version, &deletion).await)
            }
            Call::DeleteTombstone { stored, version } => {
                ("delete the tombstone", self.host.delete_tombstone(&stored, version).await)
            }
            Call::CheckStray => ("look for the object", self.check_stray(key).await),
            Call::ReviewRemovals(request) => {
                let decided = self.review_removals(key, &request).await;
                reconcile.note(if decided { Outcome::Success } else { Outcome::NeedsRecheck });
                return if decided { Ok(()) } else { Err(Duration::ZERO) };
            }
        };
        outcome.map_err(|error| {
            reconcile.note(Outcome::of(&error));
            // In both cases the watch is about to bring the news.
            if !error.is_conflict() && !error.is_missing() {
                tracing::warn!(kind = self.federated_kind, %key, "cannot {doing}: {}", self.redact(&error));
            }
            error.retry_after()
        })
    }

    async fn add_finalizer(&self, key: &Key, finalizers: &[String], version: Version) -> Result<(), ApiError> {
        let outcome =
            self.host.set_finalizer(self.federated.path(key), (finalizers, version), SYNC_FINALIZER, true).await;
        let mut state = self.state.lock();
        // At any other version, the watch has been quicker than the answer.
        let tracked = state.objects.get_mut(key).map(Box::as_mut).filter(|tracked| tracked.object.version == version);
        match (tracked, outcome) {
            (Some(tracked), Ok(meta)) => {
                (tracked.object.version, tracked.object.finalizers) = (meta.resource_version, meta.finalizers);
                tracked.decided = false;
                let priority = tracked.decision.as_ref().map_or(Priority::High, |decision| decision.priority);
                self.plan_queue.push(key.clone(), priority);
                Ok(())
            }
            (Some(Tracked { decision: Some(decision), .. }), Err(error)) if !error.is_conflict() => {
                let message = format!("nothing is propagated until the finalizer is added: {}", self.redact(&error));
                decision.failure = Some(Problem::transient(Reason::EnsureFinalizerError, message).into());
                Err(error)
            }
            (_, outcome) => outcome.map(drop),
        }
    }

    async fn remove_finalizer(
        &self,
        key: &Key,
        finalizers: &[String],
        version: Version,
        marks: Marks,
    ) -> Result<(), ApiError> {
        let outcome = async {
            if marks != Marks::default() && self.target.is_namespace() && self.copy_key(key).is_some() {
                marks.put_on(&self.host, key.name()).await?;
            }
            self.host.set_finalizer(self.federated.path(key), (finalizers, version), SYNC_FINALIZER, false).await
        }
        .await;
        let mut state = self.state.lock();
        match (
            state.objects.get_mut(key).map(Box::as_mut).filter(|tracked| tracked.object.version == version),
            &outcome,
        ) {
            (Some(tracked), Ok(_)) => {
                tracked.object.finalizers.retain(|finalizer| finalizer != SYNC_FINALIZER);
                // Its tombstone takes over, and its policy must hear of it otherwise.
                if tracked.decision.as_ref().is_some_and(|decision| decision.release.is_some()) {
                    self.plan_queue.push(key.clone(), Priority::High);
                }
            }
            (Some(Tracked { decision: Some(decision), .. }), Err(error))
                if !error.is_conflict() && !error.is_missing() =>
            {
                let message = format!("the object stays until the finalizer is removed: {}", self.redact(error));
                decision.failure = Some(Problem::transient(Reason::EnsureFinalizerError, message).into());
            }
            _ => {}
        }
        outcome.map(drop)
    }

    /// Holds only at `version`, so it never describes an object that has moved on, or drops another writer's condition.
    async fn write_status(
        &self,
        key: &Key,
        version: Version,
        status: &FederatedStatus,
        warning: Option<Warning>,
    ) -> Result<(), ApiError> {
        let mut patch = json!({"metadata": {"resourceVersion": version.to_string()}, "status": status});
        let text = patch["status"].to_string();
        if status.clusters.is_empty() {
            patch["status"]["clusters"] = json!(null);
        }
        patch["status"]["selectedBy"] = json!(status.selected_by);
        // A merge patch removes only the fields that it names.
        patch["status"]["baseline"] = match &status.baseline {
            baseline if baseline.is_empty() => json!(null),
            baseline => json!({
                "overrideTargets": baseline.override_targets,
                "unknownNames": Some(&baseline.unknown_names).filter(|names| !names.is_empty()),
                "replicasPath": baseline.replicas_path,
                "clusters": Some(&baseline.clusters).filter(|names| !names.is_empty()),
            }),
        };
        patch["status"]["ignoredFields"] = json!(Some(&status.ignored_fields).filter(|fields| !fields.is_empty()));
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
            let decision = tracked.decision.as_ref();
            let priority = decision.map_or(Priority::High, |it| it.priority);
            // The next plan follows from this status. An object that has just inherited one is undecided.
            if !tracked.decided || is_outgrown || decision.is_some_and(Decision::must_record_first) {
                tracked.decided = false;
                self.plan_queue.push(key.clone(), priority);
            } else if decision.is_some_and(|it| it.staged_deletion.is_some()) {
                // Its tombstone may have waited for this status, and the echo of the write will be skipped.
                self.host_queue.push(key.clone(), priority);
            }
        }
        warning.into_iter().for_each(|warning| self.events.warn(warning));
        Ok(())
    }

    /// Whether the `status` that follows the `earlier` state of the object changes its plan. Both the answer to a write
    /// and the watch ask, since either may be the first to bring that status, and the answer may be lost.
    pub(super) fn has_outgrown_plan(&self, tracked: &Tracked, earlier: &HostObject, status: &FederatedStatus) -> bool {
        tracked.decision.as_ref().is_some_and(|decision| {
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

    /// Otherwise only the log would say why status stands still.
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

    /// A copy with no federated object is never deleted.
    async fn check_stray(&self, key: &Key) -> Result<(), ApiError> {
        let found = self.host.find_meta(&self.federated, key).await;
        let mut state = self.state.lock();
        if found.is_err() {
            state.strays.insert(key.clone());
        }
        if let (None, None, Some(copy)) = (found?, state.objects.get(key), self.copy_key(key)) {
            state.kept_strays.insert(key.clone());
            let type_syncs =
                state.handles.values().filter_map(|handle| Some((&handle.registered.cluster, handle.type_sync()?)));
            for (member, type_sync) in type_syncs.filter(|(_, type_sync)| type_sync.has_copy(&copy)) {
                tracing::warn!(cluster = &*member.name, kind = self.target.kind, %copy, "a copy has no federated object, and is kept");
                type_sync.set_desired(&copy, (!member.paused).then(|| Desired::Disown.into()), Priority::Low);
            }
        }
        Ok(())
    }

    /// An admission webhook on the host may quote the object that it refuses.
    pub(super) fn redact(&self, error: &ApiError) -> String {
        if self.target.has_secret_values() { error.without_values() } else { error.to_string() }
    }
}
