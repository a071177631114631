//! Works off the host queue: for each object, it makes the one call to the host that is due.

mod debounce;
mod deletion;
mod finalizer;
mod next_call;
mod status;
mod summary;

use std::time::Duration;

use federation_plan::status::warning as warning_of;
use federation_runtime::{Backoff, Key, Priority, consume_budget_for};
use tracing::Instrument;

use self::next_call::{Allowed, Call};
use super::Controller;
use crate::framework::{
    metrics::{Outcome, Reconcile},
    spans,
};

/// A name without an object has no count of failures. It is retried as after this many.
const FAILURES_OF_UNTRACKED: u32 = 6;

/// A call that has to be made again, and not sooner than this.
struct RetryAfter(Duration);

impl Controller {
    /// Handles one key of the host queue.
    pub async fn reconcile_on_host(&self, key: Key) {
        let mut reconcile = self.reconciles.begin();
        // Every change to the object, to its inputs or to a member's result ends here.
        self.wake_scheduler(&self.state.lock(), &key);
        let Some(members) = self.members_to_gather(&key) else { return };
        consume_budget_for(members).await;
        let Some(call) = self.next_call(&key, Allowed::AnyCall) else { return };
        let writes_status = matches!(call, Call::WriteStatus { .. });
        let span = spans::object(&self.federated_kind, &key);
        let outcome = self.make(&key, call, &mut reconcile).instrument(span.clone()).await;
        // Why the finalizer did not go through belongs in status.
        if outcome.is_err()
            && !writes_status
            && let Some(call) = self.next_call(&key, Allowed::StatusOnly)
        {
            // The retry below covers a failure of this write too.
            let _ = self.make(&key, call, &mut reconcile).instrument(span).await;
        }

        let failures = self.state.lock().objects.get_mut(&key).map_or(FAILURES_OF_UNTRACKED, |tracked| {
            tracked.failures = if outcome.is_ok() { 0 } else { tracked.failures + 1 };
            tracked.failures
        });
        if let Err(RetryAfter(least)) = outcome {
            self.host_queue.push_after(key, Backoff::DEFAULT.after(failures).max(least), Priority::Low);
        }
    }

    /// How many members' results there are to go through. `None` during a pause, for whose end the object is queued.
    fn members_to_gather(&self, key: &Key) -> Option<usize> {
        let state = self.state.lock();
        let Some(decision) = state.objects.get(key).and_then(|tracked| tracked.plan_state.current()) else {
            return Some(0);
        };
        let copy = self.copy_key(key).unwrap_or_else(|| key.clone());
        if let Some(left) = decision.pause.as_ref().and_then(|pause| pause.left(&copy, &state.handles)) {
            self.host_queue.push_after(key.clone(), left, decision.priority);
            return None;
        }
        Some(decision.members.len())
    }

    async fn make(&self, key: &Key, call: Call, reconcile: &mut Reconcile<'_>) -> Result<(), RetryAfter> {
        let (doing, outcome) = match call {
            Call::AddFinalizer(finalizers) => ("add the finalizer", self.add_finalizer(key, &finalizers).await),
            Call::RemoveFinalizer { finalizers, marks } => {
                ("remove the finalizer", self.remove_finalizer(key, &finalizers, marks).await)
            }
            Call::WriteStatus { version, status, warning } => {
                if warning_of(&status).is_some() {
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
        };
        outcome.map_err(|error| {
            reconcile.note(Outcome::of(&error));
            // After a conflict or a deletion, the watch is about to bring the change.
            if !error.is_conflict() && !error.is_missing() {
                tracing::warn!("cannot {doing}: {}", self.redact(&error));
            }
            RetryAfter(error.retry_after())
        })
    }
}
