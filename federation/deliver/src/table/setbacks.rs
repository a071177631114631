//! Paces the copies that do not settle: failed requests, objects in the way, and fights with other writers.

use std::time::Duration;

use federation_crds::marks::IGNORE_FIELDS_ANNOTATION;
use federation_plan::{Problem, Reason, guard::Cause, ownership::Integrity, step::Step};
use federation_runtime::{Backoff, Key, Priority, Version};
use tokio::time::Instant;

use super::{Job, Table};

/// For a refusal that the same manifest will meet again.
const LASTING: Backoff = Backoff { first: Duration::from_secs(2), longest: Duration::from_secs(300) };
/// Repairs that make a quick fight, when the copy is never left alone for `TRUCE` between them. Its repairs are slowed.
const FIGHT_ROUNDS: u32 = 30;
const TRUCE: Duration = Duration::from_secs(10);
const FIGHT: Backoff = Backoff { first: Duration::from_secs(1), longest: Duration::from_secs(60) };
/// Repairs after one writer that make a slow fight, as with an autoscaler, once they span `SLOW_FIGHT_SPAN`.
const SLOW_FIGHT_ROUNDS: u32 = 4;
const SLOW_FIGHT_SPAN: Duration = Duration::from_secs(40);
/// How long a repair is remembered. It is more than the five minutes after which many controllers write again.
const MEMORY: Duration = Duration::from_secs(330);

#[derive(Default)]
pub(super) struct Setback {
    /// Tries in a row that failed, or found an object in the way.
    tries: u32,
    failure: Option<Problem>,
    /// The version of the object that the failure is about.
    version: Version,
    /// The lane has yet to learn of the failure.
    halts: bool,
    repairs: Option<Repairs>,
}

struct Repairs {
    /// Those since the last truce.
    quick_rounds: u32,
    /// Those since `first`, which all came after `rival`.
    rounds: u32,
    first: Instant,
    last: Instant,
    next: Instant,
    rival: Option<Box<str>>,
    /// The manifest sets the count of replicas, so the rival may be an autoscaler.
    sets_replicas: bool,
}

impl Repairs {
    fn is_quick_fight(&self) -> bool {
        self.quick_rounds >= FIGHT_ROUNDS
    }

    fn is_slow_fight(&self) -> bool {
        self.rounds >= SLOW_FIGHT_ROUNDS && self.last - self.first >= SLOW_FIGHT_SPAN
    }

    /// When they are forgotten, unless another follows. A fight is over once the rival has missed three of its turns.
    fn end(&self) -> Instant {
        let turns = || ((self.last - self.first) * 3 / (self.rounds - 1)).clamp(TRUCE, MEMORY);
        self.last
            + if self.is_quick_fight() {
                TRUCE
            } else if self.is_slow_fight() {
                turns()
            } else {
                MEMORY
            }
    }
}

impl Setback {
    pub fn is_failing(&self) -> bool {
        self.failure.is_some()
    }

    pub fn problem(&self) -> Option<Problem> {
        self.failure.clone().or_else(|| self.fight())
    }

    /// Stands between repairs too, so that status does not flap with every round.
    pub fn fight(&self) -> Option<Problem> {
        let repairs = self.repairs.as_ref().filter(|repairs| repairs.is_quick_fight() || repairs.is_slow_fight())?;
        let rival =
            repairs.rival.as_ref().map_or("another writer".into(), |manager| format!("field manager {manager:?}"));
        let slowed = if repairs.is_quick_fight() { ", so repairs are slowed" } else { "" };
        let autoscaler =
            if repairs.sets_replicas { ", or an autoscaler's replicas with spec.retainReplicas" } else { "" };
        let remedy = format!("stop it, or leave it the contested field with {IGNORE_FIELDS_ANNOTATION}{autoscaler}");
        let message = format!("{rival} keeps undoing the copy{slowed}; {remedy}");
        Some(Problem::lasting(Reason::UpdateFailed, message))
    }
}

impl Table {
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
        self.queue.push_after(key.clone(), pause, Priority::CatchUp);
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
        setback.repairs = setback.repairs.filter(|repairs| contested || now < repairs.end());
        if let Some(repairs) = setback.repairs.as_mut().filter(|it| !contested && now >= it.last + TRUCE) {
            repairs.quick_rounds = 0;
        }
        let pause = if matches!(step, Some(Step::Blocked(_))) && slot.is_unwatched() {
            setback.tries += 1;
            Some(Backoff::DEFAULT.after(setback.tries))
        } else {
            setback.tries = 0;
            let next_look = |repairs: &Repairs| match repairs.quick_rounds {
                _ if contested => repairs.next,
                0 => repairs.end(),
                _ => repairs.last + TRUCE,
            };
            setback.repairs.as_ref().map(|repairs| next_look(repairs) - now)
        };
        if let Some(pause) = pause {
            self.setbacks.insert(key.clone(), setback);
            self.queue.push_after(key.clone(), pause, Priority::CatchUp);
        }
        self.announce(key, &reported);
    }

    /// Tries again now the copies whose failure may pass: those in one namespace, or all.
    pub fn retry_failed(&self, namespace: Option<&str>) {
        let may_pass = |setback: &Setback| setback.failure.as_ref().is_some_and(|problem| !problem.stalled);
        let failed = self.setbacks.iter().filter(|(_, setback)| may_pass(setback)).map(|(key, _)| key);
        for key in failed.filter(|key| namespace.is_none() || key.namespace() == namespace) {
            self.queue.push(key.clone(), Priority::Fresh);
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
        let sets_replicas = job.order.manifest().is_some_and(|manifest| manifest.sets_replicas());
        let fresh =
            Repairs { quick_rounds: 0, rounds: 0, first: now, last: now, next: now, rival: None, sets_replicas };
        let repairs = self.setbacks.entry(key.clone()).or_default().repairs.get_or_insert(fresh);
        if let Some(Integrity::Drifted { by: Some(rival) }) = job.copy.as_ref().map(|copy| &copy.integrity) {
            tracing::debug!(%key, %rival, "undid a change to a copy");
            if repairs.rival.replace(rival.as_str().into()).is_some_and(|earlier| *earlier != **rival) {
                (repairs.rounds, repairs.first) = (0, now);
            }
        }
        (repairs.quick_rounds, repairs.rounds, repairs.last) = (repairs.quick_rounds + 1, repairs.rounds + 1, now);
        if let Some(extra) = repairs.quick_rounds.checked_sub(FIGHT_ROUNDS) {
            repairs.next = now + FIGHT.after(extra + 1);
        }
        self.announce(key, &reported);
    }
}
