//! Tells a fight with another writer from a change now and then.

use std::time::Duration;

use federation_crds::marks::IGNORE_FIELDS_ANNOTATION;
use federation_plan::{Problem, Reason};
use federation_runtime::Backoff;
use tokio::time::Instant;

/// Repairs that make a quick fight, when the copy is never left alone for `QUIET_PERIOD` between them. Its repairs are slowed.
const FIGHT_ROUNDS: u32 = 30;
const QUIET_PERIOD: Duration = Duration::from_secs(10);
const FIGHT: Backoff = Backoff { first: Duration::from_secs(1), longest: Duration::from_secs(60) };
/// Repairs after one writer that make a slow fight, as with an autoscaler, once they span `SLOW_FIGHT_SPAN`.
const SLOW_FIGHT_ROUNDS: u32 = 4;
const SLOW_FIGHT_SPAN: Duration = Duration::from_secs(40);
/// How long a repair is remembered. It is more than the five minutes after which many controllers write again.
const RETENTION: Duration = Duration::from_secs(330);

/// The recent repairs of one copy.
pub(super) struct Repairs {
    /// Those since the last truce.
    quick_rounds: u32,
    /// Those since `first`, which all came after `writer`.
    rounds: u32,
    first: Instant,
    last: Instant,
    /// No repair is made before this.
    pub next: Instant,
    writer: Option<Box<str>>,
    /// The manifest sets the count of replicas, so the rival may be an autoscaler.
    sets_replicas: bool,
}

impl Repairs {
    pub fn none(now: Instant, sets_replicas: bool) -> Self {
        Self { quick_rounds: 0, rounds: 0, first: now, last: now, next: now, writer: None, sets_replicas }
    }

    /// Counts a repair. `writer` is the writer of the change, if that has left a trace.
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

    /// What is still remembered of a copy that needs no repair now.
    pub fn left_alone(self, now: Instant) -> Option<Self> {
        let quick_rounds = if now < self.last + QUIET_PERIOD { self.quick_rounds } else { 0 };
        (now < self.end()).then_some(Self { quick_rounds, ..self })
    }

    /// When [`Self::left_alone`] next has something to forget.
    pub fn next_check(&self) -> Instant {
        if self.quick_rounds == 0 { self.end() } else { self.last + QUIET_PERIOD }
    }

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

    /// When they are forgotten, unless another follows. A fight is over once the rival has missed three of its turns.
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
