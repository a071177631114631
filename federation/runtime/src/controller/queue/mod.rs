//! A work queue of keys.

mod metrics;
mod occupancy;

use std::{
    collections::{BTreeSet, VecDeque},
    pin::pin,
    sync::Arc,
    time::Duration,
};

use futures::{
    FutureExt, StreamExt,
    future::{Fuse, FusedFuture},
    stream::FuturesUnordered,
};
use parking_lot::Mutex;
use tokio::{sync::Notify, time::Instant};

use self::{
    metrics::{KeyTimer, QueueMetrics},
    occupancy::{Occupancy, Running},
};
use crate::{
    client::{Key, Limiter, limiter::Permit},
    hash::HashMap,
    task::consume_budget_for,
};

/// One turn in this many goes to a key of low priority, so that steady edits cannot starve those.
const LOW_PRIORITY_SHARE: u32 = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Priority {
    /// Work that catches up, as after a list or a resync.
    Low,
    /// Work for a change that has just been made.
    High,
}

/// Keys that need work, for one consumer.
///
/// A key waits once however often it is pushed, so the queue is bounded by the number of objects. It is never worked on
/// twice at once. Keys of high priority go first, and namespaces take turns.
#[derive(Default)]
pub struct Queue {
    state: Mutex<State>,
    wake: Notify,
}

#[derive(Default)]
struct State {
    metrics: Option<Arc<QueueMetrics>>,
    stages: HashMap<Key, (Stage, Option<KeyTimer>)>,
    /// The waiting keys by priority. A promoted key is in both, and is skipped in the one that its stage disagrees
    /// with.
    waiting: [FairQueue; 2],
    turn: u32,
    timers: BTreeSet<(Instant, Key)>,
    due: HashMap<Key, (Instant, Priority)>,
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Waiting(Priority),
    Running { again: Option<Priority> },
}

/// First in, first out within a namespace; round robin among namespaces.
#[derive(Default)]
struct FairQueue {
    namespaces: VecDeque<Box<str>>,
    keys: HashMap<Box<str>, VecDeque<Key>>,
}

impl Queue {
    /// Makes a queue that shows in the metrics, summed with any others of this name.
    pub fn named(name: &str) -> Self {
        Self { state: State { metrics: Some(QueueMetrics::named(name)), ..State::default() }.into(), ..Self::default() }
    }

    pub fn push(&self, key: Key, priority: Priority) {
        self.state.lock().push(key, priority);
        self.wake.notify_one();
    }

    /// Pushes the key after a pause. Its earliest timer wins, and the start of any work on it clears that timer.
    pub fn push_after(&self, key: Key, pause: Duration, priority: Priority) {
        let at = Instant::now() + pause;
        let mut state = self.state.lock();
        if state.due.get(&key).is_none_or(|(earlier, _)| at < *earlier) {
            if let Some(metrics) = &state.metrics {
                metrics.retries.increment();
            }
            state.clear_timer(&key);
            state.due.insert(key.clone(), (at, priority));
            state.timers.insert((at, key));
            self.wake.notify_one();
        }
    }

    /// Handles keys one at a time, for work that never waits. It never returns.
    ///
    /// `handle` returns the size of what it has done, for [`consume_budget_for`].
    pub async fn drain(&self, mut handle: impl FnMut(Key, Priority) -> usize) {
        loop {
            self.wait_for_key().await;
            let next = self.state.lock().pop(|_| true);
            if let Some((key, priority)) = next {
                let size = handle(key.clone(), priority);
                self.state.lock().finish(key);
                consume_budget_for(size).await;
            }
        }
    }

    /// Throws away every key until `ready` ends, for a consumer that then begins by looking at everything.
    pub async fn discard_until(&self, ready: impl Future<Output = ()>) {
        tokio::select! {
            biased;
            () = ready => {}
            () = self.drain(|_, _| 1) => {}
        }
    }

    /// Handles keys concurrently, as far as the limiter allows. It never returns; dropping it drops all work in flight.
    ///
    /// A namespace with nothing in flight may start one key without a permit. Namespaces take turns at that, and a turn
    /// is short. So neither a queue that shares the limiter nor a namespace whose calls hang can lock out another.
    pub async fn work<Work: Future<Output = ()>>(&self, limiter: &Limiter, handle: impl Fn(Key, Priority) -> Work) {
        self.state.lock().requeue_abandoned();
        let (mut running, mut busy, mut occupancy) = (FuturesUnordered::new(), None, Occupancy::default());
        loop {
            let in_flight = running.len();
            busy = (in_flight > 0).then(|| busy.unwrap_or_else(|| limiter.budget.busy_queues.token()));
            tokio::select! {
                biased;
                Some(ended) = running.next() => self.finish(ended, &mut occupancy),
                permit = self.admit(limiter, &occupancy, in_flight) => {
                    let next = self.state.lock().pop(|namespace| match permit {
                        Some(_) => occupancy.has_room(namespace, limiter.stalled_share),
                        None => occupancy.is_idle(namespace),
                    });
                    if let Some((key, priority)) = next {
                        // The work is boxed, because even an empty set holds room for one future, and each member has
                        // many sets.
                        let (work, call) = (Box::pin(handle(key.clone(), priority)), limiter.budget.calls.token());
                        let begun = Running { key, started: Instant::now() };
                        occupancy.start(&begun);
                        if permit.is_none() {
                            occupancy.take_spare(&begun);
                        }
                        running.push(async move {
                            work.await;
                            drop((permit, call));
                            begun
                        });
                    }
                    tokio::task::coop::consume_budget().await;
                }
            }
        }
    }

    fn finish(&self, work: Running, occupancy: &mut Occupancy) {
        let mut state = self.state.lock();
        state.finish(work.key.clone());
        occupancy.finish(&work, |namespace| state.waiting.iter().any(|queue| queue.keys.contains_key(namespace)));
    }

    /// Waits until a key may start. Without a permit, that key must be of an idle namespace.
    async fn admit<'a>(&self, limiter: &'a Limiter, occupancy: &Occupancy, in_flight: usize) -> Option<Permit<'a>> {
        // This future outlasts each wake, so that it keeps its place in the limiter's line.
        let mut permit = pin!(Fuse::terminated());
        loop {
            let (wants_permit, next_look) = {
                let mut state = self.state.lock();
                state.fire_timers();
                let wants_spare =
                    state.has_key(|it| occupancy.is_idle(it)) && limiter.budget.admits(occupancy.namespaces());
                let spare_taken_until = occupancy.spare_taken_until().filter(|_| wants_spare);
                if wants_spare && spare_taken_until.is_none() {
                    return None;
                }
                // The budget may have room again by the next push, while our own calls still hang.
                let wants_permit = state.has_key(|it| occupancy.has_room(it, limiter.stalled_share))
                    && limiter.budget.admits(in_flight);
                (wants_permit, state.next_timer().into_iter().chain(spare_taken_until).min())
            };
            if wants_permit == permit.is_terminated() {
                permit.set(if wants_permit { limiter.acquire().fuse() } else { Fuse::terminated() });
            }
            tokio::select! {
                biased;
                Some(permit) = &mut permit => return Some(permit),
                () = self.wait_for_push(next_look) => {}
            }
        }
    }

    async fn wait_for_key(&self) {
        loop {
            let next_timer = {
                let mut state = self.state.lock();
                state.fire_timers();
                if state.has_key(|_| true) {
                    return;
                }
                state.next_timer()
            };
            self.wait_for_push(next_timer).await;
        }
    }

    async fn wait_for_push(&self, at_most_until: Option<Instant>) {
        match at_most_until {
            Some(at) => drop(tokio::time::timeout_at(at, self.wake.notified()).await),
            None => self.wake.notified().await,
        }
    }
}

impl State {
    fn push(&mut self, key: Key, priority: Priority) {
        match self.stages.get_mut(&key) {
            Some((Stage::Running { again }, _)) => *again = (*again).max(Some(priority)),
            Some((Stage::Waiting(waiting), _)) if *waiting >= priority => {}
            Some((Stage::Waiting(waiting), _)) => {
                *waiting = priority;
                self.waiting[priority as usize].push(key);
            }
            None => {
                self.stages
                    .insert(key.clone(), (Stage::Waiting(priority), self.metrics.as_ref().map(QueueMetrics::enter)));
                self.waiting[priority as usize].push(key);
            }
        }
    }

    fn has_key(&self, in_namespace: impl Fn(&str) -> bool) -> bool {
        self.waiting.iter().flat_map(|queue| &queue.namespaces).any(|namespace| in_namespace(namespace))
    }

    fn next_timer(&self) -> Option<Instant> {
        self.timers.first().map(|(at, _)| *at)
    }

    fn pop(&mut self, in_namespace: impl Fn(&str) -> bool) -> Option<(Key, Priority)> {
        self.turn = (self.turn + 1) % LOW_PRIORITY_SHARE;
        let order = match self.turn {
            0 => [Priority::Low, Priority::High],
            _ => [Priority::High, Priority::Low],
        };
        for priority in order {
            while let Some(key) = self.waiting[priority as usize].pop(&in_namespace) {
                if let Some((stage, timer)) = self.stages.get_mut(&key)
                    && *stage == Stage::Waiting(priority)
                {
                    if let Some(timer) = timer {
                        timer.start_work();
                    }
                    *stage = Stage::Running { again: None };
                    self.clear_timer(&key);
                    return Some((key, priority));
                }
            }
        }
        None
    }

    fn finish(&mut self, key: Key) {
        if let Some((Stage::Running { again: Some(priority) }, _)) = self.stages.remove(&key) {
            self.push(key, priority);
        }
        if self.stages.is_empty() {
            self.stages.shrink_to(16);
            self.due.shrink_to(16.max(self.due.len() * 4));
        }
    }

    /// Queues again the keys that an earlier consumer was working on when it was dropped.
    fn requeue_abandoned(&mut self) {
        let abandoned =
            self.stages.extract_if(|_, (stage, _)| matches!(stage, Stage::Running { .. })).map(|(key, _)| key);
        for key in abandoned.collect::<Vec<_>>() {
            self.push(key, Priority::Low);
        }
    }

    fn fire_timers(&mut self) {
        while let Some((_, key)) = self.timers.first().filter(|(at, _)| *at <= Instant::now()).cloned() {
            if let Some(priority) = self.clear_timer(&key) {
                self.push(key, priority);
            }
        }
    }

    fn clear_timer(&mut self, key: &Key) -> Option<Priority> {
        let (at, priority) = self.due.remove(key)?;
        self.timers.remove(&(at, key.clone()));
        Some(priority)
    }
}

impl FairQueue {
    fn push(&mut self, key: Key) {
        let namespace = key.namespace().unwrap_or_default();
        match self.keys.get_mut(namespace) {
            Some(keys) => keys.push_back(key),
            None => {
                self.namespaces.push_back(namespace.into());
                self.keys.insert(namespace.into(), VecDeque::from([key]));
            }
        }
    }

    /// A namespace that is passed over keeps its place.
    fn pop(&mut self, in_namespace: impl Fn(&str) -> bool) -> Option<Key> {
        let place = self.namespaces.iter().position(|namespace| in_namespace(namespace))?;
        let namespace = self.namespaces.remove(place)?;
        let keys = self.keys.get_mut(&namespace)?;
        let key = keys.pop_front();
        if keys.is_empty() {
            self.keys.remove(&namespace);
        } else {
            self.namespaces.push_back(namespace);
        }
        key
    }
}

#[cfg(test)]
mod tests {
    use super::{Priority::*, *};

    fn key(text: &str) -> Key {
        Key::new(None, text)
    }

    /// What the queue hands out within a minute, with the second at which it does.
    async fn handed_out(queue: &Queue) -> Vec<(String, u64)> {
        let (start, mut seen) = (Instant::now(), Vec::new());
        let drain = queue.drain(|key, _| {
            seen.push((key.to_string(), start.elapsed().as_secs()));
            1
        });
        tokio::time::timeout(Duration::from_secs(60), drain).await.unwrap_err();
        seen
    }

    async fn order(pushes: &[(&str, Priority)]) -> Vec<String> {
        let queue = Queue::default();
        pushes.iter().for_each(|(name, priority)| queue.push(key(name), *priority));
        handed_out(&queue).await.into_iter().map(|(key, _)| key).collect()
    }

    #[tokio::test(start_paused = true)]
    async fn a_queue_keeps_to_its_share_only_while_the_shared_budget_is_spent() {
        for (others, their_calls, share) in [(0, 0, 32), (512, 512, 32), (63, 1024, 16), (5000, 5000, 2)] {
            let (queue, limiter, started) = (Queue::default(), Limiter::fixed(31), std::cell::Cell::new(0));
            let busy = (0..others).map(|_| limiter.budget.busy_queues.token());
            let budget: Vec<_> = busy.chain((0..their_calls).map(|_| limiter.budget.calls.token())).collect();
            (0..100).for_each(|number| queue.push(key(&number.to_string()), High));
            let hang = |_, _| {
                started.set(started.get() + 1);
                std::future::pending()
            };
            let mut work = pin!(queue.work(&limiter, hang));
            tokio::time::timeout(Duration::from_secs(60), &mut work).await.unwrap_err();
            assert_eq!(started.get(), share, "beside {others} others");

            drop(budget);
            queue.push(key("later"), High);
            tokio::time::timeout(Duration::from_secs(60), &mut work).await.unwrap_err();
            assert_eq!(started.get(), 32, "after {others} others have gone");
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_key_waits_once_at_its_highest_priority() {
        let pushes = [("a", Low), ("b", Low), ("c", High), ("b", High), ("c", Low), ("c", High)];
        assert_eq!(order(&pushes).await, ["c", "b", "a"]);
    }

    #[tokio::test(start_paused = true)]
    async fn namespaces_take_turns() {
        let pushes = [("big/1", High), ("big/2", High), ("big/3", High), ("small/1", High)];
        assert_eq!(order(&pushes).await, ["big/1", "small/1", "big/2", "big/3"]);
    }

    #[tokio::test(start_paused = true)]
    async fn high_priority_cannot_starve_low_priority() {
        let names: Vec<String> = (0..100).map(|number| number.to_string()).collect();
        let mut pushes: Vec<_> = names.iter().map(|name| (name.as_str(), High)).collect();
        pushes.push(("old", Low));
        assert_eq!(order(&pushes).await.iter().position(|name| name == "old"), Some(7));
    }

    #[tokio::test(start_paused = true)]
    async fn the_earliest_timer_wins_and_work_clears_it() {
        let queue = Queue::default();
        for seconds in [9, 3, 6] {
            queue.push_after(key("timed"), Duration::from_secs(seconds), High);
        }
        queue.push_after(key("woken"), Duration::from_secs(5), High);
        queue.push(key("woken"), High);
        assert_eq!(handed_out(&queue).await, [("woken".into(), 0), ("timed".into(), 3)]);
    }

    #[tokio::test(start_paused = true)]
    async fn ten_pushes_during_work_cost_one_more_run_after_it() {
        let (queue, limiter, starts, start) =
            (Queue::default(), Limiter::adaptive(32), Mutex::new(vec![]), Instant::now());
        queue.push(key("a"), High);
        let work = queue.work(&limiter, |key, _| {
            starts.lock().push(start.elapsed().as_secs());
            if starts.lock().len() == 1 {
                (0..10).for_each(|_| queue.push(key.clone(), High));
            }
            tokio::time::sleep(Duration::from_secs(1))
        });
        tokio::time::timeout(Duration::from_secs(60), work).await.unwrap_err();
        assert_eq!(*starts.lock(), [0, 1]);
    }

    /// The milliseconds at which each key starts within a minute. The work in a namespace named `hung…` takes 10 s.
    async fn starts(queue: &Queue, limiter: &Limiter) -> Vec<(Key, u128)> {
        let (start, starts) = (Instant::now(), Mutex::new(Vec::new()));
        let work = queue.work(limiter, |key, _| {
            let millis = if key.to_string().starts_with("hung") { 10_000 } else { 100 };
            starts.lock().push((key, start.elapsed().as_millis()));
            tokio::time::sleep(Duration::from_millis(millis))
        });
        tokio::time::timeout(Duration::from_secs(60), work).await.unwrap_err();
        starts.into_inner()
    }

    #[tokio::test(start_paused = true)]
    async fn namespaces_that_hold_every_permit_do_not_delay_another() {
        for hung in [1, 10] {
            let queue = Queue::default();
            (0..150).for_each(|number| queue.push(key(&format!("hung{}/{number}", number % hung)), High));
            queue.push_after(key("shop/flags"), Duration::from_secs(1), Low);
            let starts = starts(&queue, &Limiter::adaptive(32)).await;
            assert!(starts.contains(&(key("shop/flags"), 1000)), "beside {hung}: {starts:?}");
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_stalled_namespace_leaves_most_permits_to_the_others() {
        let queue = Queue::default();
        (0..150).for_each(|number| queue.push(key(&format!("hung/{number}")), High));
        (0..50).for_each(|number| queue.push_after(key(&format!("shop/{number}")), Duration::from_secs(15), High));
        let starts = starts(&queue, &Limiter::adaptive(32)).await;
        let at = |millis| starts.iter().filter(|(_, at)| *at == millis).count();
        assert_eq!([at(0), at(10_000), at(15_000)], [17, 4, 14]);
    }

    #[tokio::test(start_paused = true)]
    async fn many_namespaces_exceed_the_limit_by_one_while_their_work_is_prompt() {
        let queue = Queue::default();
        (0..100).for_each(|number| queue.push(key(&format!("shop{number}/flags")), High));
        let starts = starts(&queue, &Limiter::fixed(4)).await;
        assert!(starts.iter().zip(0..).all(|((_, at), number)| *at == number / 5 * 100), "{starts:?}");
    }

    #[tokio::test(start_paused = true)]
    async fn a_hung_queue_does_not_lock_out_another_on_the_same_limiter() {
        let (hung, healthy, limiter, done) = (Queue::default(), Queue::default(), Limiter::adaptive(32), Mutex::new(0));
        for number in 0..100 {
            hung.push(key(&number.to_string()), High);
            healthy.push_after(key(&number.to_string()), Duration::from_secs(1), High);
        }
        let both = futures::future::join(
            hung.work(&limiter, |_, _| std::future::pending()),
            healthy.work(&limiter, |_, _| async { *done.lock() += 1 }),
        );
        tokio::time::timeout(Duration::from_secs(60), both).await.unwrap_err();
        assert_eq!(*done.lock(), 100);
    }
}
