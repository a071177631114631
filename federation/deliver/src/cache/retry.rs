//! Schedules the next try for copies that are not in sync: after a failed request, with an object in the way, or in a
//! fight with another writer.

use std::time::Duration;

use federation_plan::{Cause, Problem, copy::Step};
use federation_runtime::{Backoff, Key, Priority};
use tokio::time::Instant;

use super::{
    copies::{CopyCache, same_desired},
    decision::{Decision, needs_request},
    fights::Repairs,
    retry_state::RetryState,
};

/// The backoff after a terminal problem, which the same manifest will meet again.
const TERMINAL: Backoff = Backoff { first: Duration::from_secs(2), longest: Duration::from_secs(300) };

impl CopyCache {
    /// Records that a request failed, and schedules the next try.
    pub fn failed(&mut self, key: &Key, decision: &Decision, problem: Problem, at_least: Duration) {
        // A failure for an earlier desired state says nothing about the present one, which is queued already.
        if !same_desired(self.slots.get(key).and_then(|slot| slot.desired.as_deref()), Some(&decision.desired)) {
            return;
        }
        let earlier_status = self.status(key);
        let retry = self.retries.entry(key.clone()).or_default();
        retry.tries += 1;
        // An object that waits to be adopted lacks our label, so the watch does not show its changes and it is polled
        // often.
        let is_terminal = problem.stalled && !problem.held_for.has(Cause::Adoption);
        let pause = if is_terminal { TERMINAL } else { Backoff::DEFAULT }.after(retry.tries).max(at_least);
        (retry.failure, retry.version) = (Some(problem), decision.version);
        self.queue.push_after(key.clone(), pause, Priority::Low);
        self.announce(key, &earlier_status);
    }

    /// The hold on the adoption, if neither the desired state nor the object has changed since a dry run found it.
    pub fn unchanged_adoption_hold(&self, key: &Key, decision: &Decision) -> Option<Problem> {
        let retry = self.retries.get(key).filter(|retry| retry.version == decision.version)?;
        retry.failure.clone().filter(|problem| problem.held_for.has(Cause::Adoption))
    }

    /// Records a failure of a step whose request succeeded, and ends the copy's turn, which would only repeat the step.
    pub fn fail_and_stop(&mut self, key: &Key, decision: &Decision, problem: Problem) {
        self.failed(key, decision, problem, Duration::ZERO);
        if let Some(retry) = self.retries.get_mut(key) {
            retry.stops_turn = retry.is_failing();
        }
    }

    /// Whether [`Self::fail_and_stop`] has been called since the last call of this method.
    pub fn take_stop(&mut self, key: &Key) -> bool {
        self.retries.get_mut(key).is_some_and(|retry| std::mem::take(&mut retry.stops_turn))
    }

    /// Records that the copy needs no request now, and schedules a check where no watch event would prompt one.
    pub fn went_idle(&mut self, key: &Key) {
        let earlier_status = self.status(key);
        let mut retry = self.retries.remove(key).unwrap_or_default();
        let Some(slot) = self.slots.get(key).filter(|_| self.outage.is_none()) else { return };
        let step = self.step(slot);
        let now = Instant::now();
        let contested = step.as_ref().is_some_and(needs_request);

        retry.failure = None;
        retry.repairs =
            retry.repairs.and_then(|repairs| if contested { Some(repairs) } else { repairs.left_alone(now) });
        let pause = if matches!(step, Some(Step::Blocked(_))) && slot.is_unwatched() {
            retry.tries += 1;
            Some(Backoff::DEFAULT.after(retry.tries))
        } else {
            retry.tries = 0;
            retry.repairs.as_ref().map(|repairs| if contested { repairs.next } else { repairs.next_check() } - now)
        };
        if let Some(pause) = pause {
            self.retries.insert(key.clone(), retry);
            self.queue.push_after(key.clone(), pause, Priority::Low);
        }
        self.announce(key, &earlier_status);
    }

    /// Queues the copies with a transient failure at once: those in one namespace, or all.
    pub fn retry_failed(&self, namespace: Option<&str>) {
        let is_transient = |retry: &RetryState| retry.failure.as_ref().is_some_and(|problem| !problem.stalled);
        let failed = self.retries.iter().filter(|(_, retry)| is_transient(retry)).map(|(key, _)| key);
        for key in failed.filter(|key| namespace.is_none() || key.namespace() == namespace) {
            self.queue.push(key.clone(), Priority::High);
        }
    }

    pub(super) fn is_repair_delayed(&self, key: &Key) -> bool {
        let repairs = self.retries.get(key).and_then(|retry| retry.repairs.as_ref());
        repairs.is_some_and(|repairs| Instant::now() < repairs.next)
    }

    pub(super) fn count_repair(&mut self, key: &Key, decision: &Decision) {
        if !decision.is_repair {
            return;
        }
        let (earlier_status, now) = (self.status(key), Instant::now());

        let manifest = decision.desired.manifest().map(AsRef::as_ref);
        let repairs = &mut self.retries.entry(key.clone()).or_default().repairs;
        repairs.get_or_insert_with(|| Repairs::new(now, manifest)).count(now, decision.other_writer());
        self.announce(key, &earlier_status);
    }
}
