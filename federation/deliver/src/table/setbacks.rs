//! Paces the copies that do not settle: failed requests, objects in the way, and fights with other writers.

use std::time::Duration;

use federation_plan::{
    Cause, Problem,
    copy::{Step, ownership::Integrity},
};
use federation_runtime::{Backoff, Key, Priority, Version};
use tokio::time::Instant;

use super::{CopyCache, Job, fights::Repairs};

/// For a refusal that the same manifest will meet again.
const LASTING: Backoff = Backoff { first: Duration::from_secs(2), longest: Duration::from_secs(300) };

#[derive(Default)]
pub(super) struct RetryState {
    /// Tries in a row that failed, or found an object in the way.
    tries: u32,
    failure: Option<Problem>,
    /// The version of the object that the failure is about.
    version: Version,
    /// The lane has yet to learn of the failure.
    halts: bool,
    repairs: Option<Repairs>,
}

impl RetryState {
    pub fn is_failing(&self) -> bool {
        self.failure.is_some()
    }

    pub fn problem(&self) -> Option<Problem> {
        self.failure.clone().or_else(|| self.fight())
    }

    /// Stands between repairs too, so that status does not flap with every round.
    pub fn fight(&self) -> Option<Problem> {
        self.repairs.as_ref()?.fight()
    }
}

impl CopyCache {
    /// Records that a request failed, and schedules the next try.
    pub fn failed(&mut self, key: &Key, job: &Job, problem: Problem, at_least: Duration) {
        // A failure under an earlier order says nothing about this one, which is queued already.
        if !super::same_order(self.slots.get(key).and_then(|slot| slot.order.as_deref()), Some(&job.order)) {
            return;
        }
        let reported = self.report(key);
        let setback = self.setbacks.entry(key.clone()).or_default();
        setback.tries += 1;
        // No event tells of a change to an object that waits to be adopted, so it is looked at often.
        let is_lasting = problem.stalled && !problem.held_for.has(Cause::Adoption);
        let pause = if is_lasting { LASTING } else { Backoff::DEFAULT }.after(setback.tries).max(at_least);
        (setback.failure, setback.version) = (Some(problem), job.version);
        self.queue.push_after(key.clone(), pause, Priority::Low);
        self.announce(key, &reported);
    }

    /// The hold on the job's adoption, if neither the order nor the object has changed since a dry run found it.
    pub fn standing_hold(&self, key: &Key, job: &Job) -> Option<Problem> {
        let setback = self.setbacks.get(key).filter(|setback| setback.version == job.version)?;
        setback.failure.clone().filter(|problem| problem.held_for.has(Cause::Adoption))
    }

    /// Records a failure that is no refusal by the member. Going on would only repeat the step.
    pub fn halt(&mut self, key: &Key, job: &Job, problem: Problem) {
        self.failed(key, job, problem, Duration::ZERO);
        self.setbacks.get_mut(key).into_iter().for_each(|setback| setback.halts = setback.is_failing());
    }

    pub fn take_halt(&mut self, key: &Key) -> bool {
        self.setbacks.get_mut(key).is_some_and(|setback| std::mem::take(&mut setback.halts))
    }

    /// Records that the copy needs no request now, and schedules a look where no event would prompt one.
    pub fn rested(&mut self, key: &Key) {
        let reported = self.report(key);
        let mut setback = self.setbacks.remove(key).unwrap_or_default();
        let Some(slot) = self.slots.get(key).filter(|_| self.outage.is_none()) else { return };
        let step = self.step(slot);
        let now = Instant::now();
        let contested = step.as_ref().is_some_and(super::needs_request);

        setback.failure = None;
        setback.repairs =
            setback.repairs.and_then(|repairs| if contested { Some(repairs) } else { repairs.left_alone(now) });
        let pause = if matches!(step, Some(Step::Blocked(_))) && slot.is_unwatched() {
            setback.tries += 1;
            Some(Backoff::DEFAULT.after(setback.tries))
        } else {
            setback.tries = 0;
            setback.repairs.as_ref().map(|repairs| if contested { repairs.next } else { repairs.next_look() } - now)
        };
        if let Some(pause) = pause {
            self.setbacks.insert(key.clone(), setback);
            self.queue.push_after(key.clone(), pause, Priority::Low);
        }
        self.announce(key, &reported);
    }

    /// Tries again now the copies whose failure may pass: those in one namespace, or all.
    pub fn retry_failed(&self, namespace: Option<&str>) {
        let may_pass = |setback: &RetryState| setback.failure.as_ref().is_some_and(|problem| !problem.stalled);
        let failed = self.setbacks.iter().filter(|(_, setback)| may_pass(setback)).map(|(key, _)| key);
        for key in failed.filter(|key| namespace.is_none() || key.namespace() == namespace) {
            self.queue.push(key.clone(), Priority::High);
        }
    }

    pub(super) fn is_yielding(&self, key: &Key) -> bool {
        let repairs = self.setbacks.get(key).and_then(|setback| setback.repairs.as_ref());
        repairs.is_some_and(|repairs| Instant::now() < repairs.next)
    }

    pub(super) fn count_repair(&mut self, key: &Key, job: &Job) {
        if !job.repairs {
            return;
        }
        let (reported, now) = (self.report(key), Instant::now());
        let rival = match job.copy.as_ref().map(|copy| &copy.integrity) {
            Some(Integrity::Drifted { by }) => by.as_deref(),
            _ => None,
        };
        tracing::debug!(%key, rival, "undid a change to a copy");
        let sets_replicas = job.order.manifest().is_some_and(|manifest| manifest.sets_replicas());
        let repairs = &mut self.setbacks.entry(key.clone()).or_default().repairs;
        repairs.get_or_insert_with(|| Repairs::none(now, sets_replicas)).count(now, rival);
        self.announce(key, &reported);
    }
}
