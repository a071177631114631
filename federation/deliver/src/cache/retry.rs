//! Paces the copies that do not settle: failed requests, objects in the way, and fights with other writers.

use std::time::Duration;

use federation_plan::{
    Cause, Problem,
    copy::{Step, ownership::Integrity},
};
use federation_runtime::{Backoff, Key, Priority};
use tokio::time::Instant;

use super::{
    copies::{CopyCache, same_desired},
    decision::{Decision, needs_request},
    fights::Repairs,
    retry_state::RetryState,
};

/// For a refusal that the same manifest will meet again.
const TERMINAL: Backoff = Backoff { first: Duration::from_secs(2), longest: Duration::from_secs(300) };

impl CopyCache {
    /// Records that a request failed, and schedules the next try.
    pub fn failed(&mut self, key: &Key, decision: &Decision, problem: Problem, at_least: Duration) {
        // A failure under an earlier order says nothing about this one, which is queued already.
        if !same_desired(self.slots.get(key).and_then(|slot| slot.desired.as_deref()), Some(&decision.desired)) {
            return;
        }
        let reported = self.status(key);
        let retry = self.retries.entry(key.clone()).or_default();
        retry.tries += 1;
        // No event tells of a change to an object that waits to be adopted, so it is looked at often.
        let is_terminal = problem.stalled && !problem.held_for.has(Cause::Adoption);
        let pause = if is_terminal { TERMINAL } else { Backoff::DEFAULT }.after(retry.tries).max(at_least);
        (retry.failure, retry.version) = (Some(problem), decision.version);
        self.queue.push_after(key.clone(), pause, Priority::Low);
        self.announce(key, &reported);
    }

    /// The hold on the job's adoption, if neither the order nor the object has changed since a dry run found it.
    pub fn unchanged_adoption_hold(&self, key: &Key, decision: &Decision) -> Option<Problem> {
        let retry = self.retries.get(key).filter(|retry| retry.version == decision.version)?;
        retry.failure.clone().filter(|problem| problem.held_for.has(Cause::Adoption))
    }

    /// Records a failure that is no refusal by the member. Going on would only repeat the step.
    pub fn fail_and_stop(&mut self, key: &Key, decision: &Decision, problem: Problem) {
        self.failed(key, decision, problem, Duration::ZERO);
        self.retries.get_mut(key).into_iter().for_each(|retry| retry.stops_turn = retry.is_failing());
    }

    pub fn take_stop(&mut self, key: &Key) -> bool {
        self.retries.get_mut(key).is_some_and(|retry| std::mem::take(&mut retry.stops_turn))
    }

    /// Records that the copy needs no request now, and schedules a look where no event would prompt one.
    pub fn went_idle(&mut self, key: &Key) {
        let reported = self.status(key);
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
        self.announce(key, &reported);
    }

    /// Tries again now the copies whose failure may pass: those in one namespace, or all.
    pub fn retry_failed(&self, namespace: Option<&str>) {
        let may_pass = |retry: &RetryState| retry.failure.as_ref().is_some_and(|problem| !problem.stalled);
        let failed = self.retries.iter().filter(|(_, retry)| may_pass(retry)).map(|(key, _)| key);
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
        let (reported, now) = (self.status(key), Instant::now());
        let writer = match decision.copy.as_ref().map(|copy| &copy.integrity) {
            Some(Integrity::Drifted { by }) => by.as_deref(),
            _ => None,
        };
        tracing::debug!(%key, writer, "undid a change to a copy");
        let sets_replicas = decision.desired.manifest().is_some_and(|manifest| manifest.sets_replicas());
        let repairs = &mut self.retries.entry(key.clone()).or_default().repairs;
        repairs.get_or_insert_with(|| Repairs::none(now, sets_replicas)).count(now, writer);
        self.announce(key, &reported);
    }
}
