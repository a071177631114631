//! Tells a *fight*, in which another writer keeps undoing a copy, from an occasional change.

use std::time::Duration;

use federation_crds::marks::IGNORE_FIELDS_ANNOTATION;
use federation_plan::{Problem, Reason, render::Manifest};
use federation_runtime::Backoff;
use tokio::time::Instant;

/// So many repairs make a quick fight, if no `QUIET_PERIOD` lies between them. Further repairs are delayed.
const FIGHT_ROUNDS: u32 = 30;
const QUIET_PERIOD: Duration = Duration::from_secs(10);
const FIGHT: Backoff = Backoff { first: Duration::from_secs(1), longest: Duration::from_secs(60) };
/// So many repairs of one writer's changes make a slow fight, as with an autoscaler, once they span `SLOW_FIGHT_SPAN`.
const SLOW_FIGHT_ROUNDS: u32 = 4;
const SLOW_FIGHT_SPAN: Duration = Duration::from_secs(40);
/// How long a repair is remembered. It is more than the five minutes after which many controllers write again.
const RETENTION: Duration = Duration::from_secs(330);

/// The recent repairs of one copy.
pub(super) struct Repairs {
    /// The number of repairs since the last quiet period.
    quick_rounds: u32,
    /// The number of repairs since `first`, all of which undid a change by `writer`.
    rounds: u32,
    first: Instant,
    last: Instant,
    /// The earliest time for the next repair.
    pub next: Instant,
    writer: Option<Box<str>>,
    /// The manifest sets the count of replicas, so the other writer may be an autoscaler.
    sets_replicas: bool,
}

impl Repairs {
    pub fn new(now: Instant, manifest: Option<&Manifest>) -> Self {
        let sets_replicas = manifest.is_some_and(Manifest::sets_replicas);
        Self { quick_rounds: 0, rounds: 0, first: now, last: now, next: now, writer: None, sets_replicas }
    }

    /// Counts a repair. `writer` is the field manager of the change, if `managedFields` shows one.
    pub fn count(&mut self, now: Instant, writer: Option<&str>) {
        if let Some(writer) = writer
            && self.writer.replace(writer.into()).is_some_and(|earlier| *earlier != *writer)
        {
            (self.rounds, self.first) = (0, now);
        }
        (self.quick_rounds, self.rounds, self.last) = (self.quick_rounds + 1, self.rounds + 1, now);
        if let Some(extra) = self.quick_rounds.checked_sub(FIGHT_ROUNDS) {
            self.next = now + FIGHT.after(extra + 1);
        }
    }

    /// The record of a copy that needs no repair now, less what has expired. `None` once all of it has.
    pub fn left_alone(self, now: Instant) -> Option<Self> {
        let quick_rounds = if now < self.last + QUIET_PERIOD { self.quick_rounds } else { 0 };
        (now < self.end()).then_some(Self { quick_rounds, ..self })
    }

    /// When the next part of the record expires.
    pub fn next_check(&self) -> Instant {
        if self.quick_rounds == 0 { self.end() } else { self.last + QUIET_PERIOD }
    }

    /// The problem to report, if the repairs amount to a fight.
    pub fn fight(&self) -> Option<Problem> {
        if !self.is_quick_fight() && !self.is_slow_fight() {
            return None;
        }
        let writer =
            self.writer.as_ref().map_or("another writer".into(), |manager| format!("field manager {manager:?}"));
        let slowed = if self.is_quick_fight() { ", so repairs are slowed" } else { "" };
        let autoscaler = if self.sets_replicas { ", or an autoscaler's replicas with spec.retainReplicas" } else { "" };
        let remedy = format!("stop it, or leave it the contested field with {IGNORE_FIELDS_ANNOTATION}{autoscaler}");
        let message = format!("{writer} keeps undoing the copy{slowed}; {remedy}");
        // A slow fight may be a person's few changes, which must not fail a rollout at once.
        Some(Problem { stalled: self.is_quick_fight(), ..Problem::transient(Reason::UpdateFailed, message) })
    }

    fn is_quick_fight(&self) -> bool {
        self.quick_rounds >= FIGHT_ROUNDS
    }

    fn is_slow_fight(&self) -> bool {
        self.rounds >= SLOW_FIGHT_ROUNDS && self.last - self.first >= SLOW_FIGHT_SPAN
    }

    /// When the record expires, unless another repair follows. A slow fight is over once the other writer has missed
    /// three of its turns.
    fn end(&self) -> Instant {
        let turns = || ((self.last - self.first) * 3 / (self.rounds - 1)).clamp(QUIET_PERIOD, RETENTION);
        self.last
            + if self.is_quick_fight() {
                QUIET_PERIOD
            } else if self.is_slow_fight() {
                turns()
            } else {
                RETENTION
            }
    }
}
