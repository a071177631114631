//! Adapts the number of calls in flight to what a server can take.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::{sync::Semaphore, time::Instant};
use tokio_util::task::TaskTracker;

const INITIAL_LIMIT: usize = 16;
/// A response this late means that calls are queueing in the server.
const SLOW_RESPONSE: Duration = Duration::from_secs(2);
/// The calls that a namespace may have in flight while none of them ends promptly.
const STALLED_SHARE: usize = 4;

/// With this many calls in flight, each queue of a [`SharedBudget`] keeps to its share. Each call takes some tens of
/// KiB.
const SHARED_CALLS: usize = 1024;
const MIN_SHARE: usize = 2;
/// Decoding a page below this size takes no longer than a call does.
const LONG_PAGE_BYTES: usize = 16 << 10;

/// A budget of calls in flight, shared by the queues of all servers in one process. Each busy queue is sure of an equal
/// share, whatever the others use.
#[derive(Clone, Default)]
pub struct SharedBudget {
    pub(crate) busy_queues: TaskTracker,
    pub(crate) calls: TaskTracker,
    decoding: Arc<tokio::sync::Mutex<()>>,
}

impl SharedBudget {
    /// Lets one long page be decoded at a time. Otherwise each step of an edit would wait for a page from every server.
    pub(crate) async fn turn_to_decode(&self, bytes: usize) -> Option<tokio::sync::MutexGuard<'_, ()>> {
        if bytes < LONG_PAGE_BYTES { None } else { Some(self.decoding.lock().await) }
    }

    /// Whether a queue with so many calls in flight may make another.
    pub(crate) fn admits(&self, running: usize) -> bool {
        self.calls.len() < SHARED_CALLS || running < (SHARED_CALLS / self.busy_queues.len().max(1)).max(MIN_SHARE)
    }
}

/// A limit on the calls in flight to one server. It halves on a 429 or a slow response, and grows by one after each
/// full round of fast responses.
pub struct Limiter {
    permits: Semaphore,
    window: Mutex<Window>,
    pub(crate) budget: SharedBudget,
    /// The most keys of a stalled namespace that a queue works on at once.
    pub(crate) stalled_share: usize,
}

struct Window {
    limit: usize,
    least: usize,
    most: usize,
    /// Permits in use that must not come back, because the limit fell.
    debt: usize,
    fast_responses: usize,
    last_decrease: Option<Instant>,
}

/// The right to one call in flight.
pub struct Permit<'a>(&'a Limiter);

impl Limiter {
    pub(crate) fn adaptive(most: usize) -> Self {
        Self { stalled_share: STALLED_SHARE, ..Self::new(INITIAL_LIMIT.min(most), most) }
    }

    pub(crate) fn with_budget(self, budget: SharedBudget) -> Self {
        Self { budget, ..self }
    }

    /// Keeps the limit from falling below `least`.
    pub(crate) fn at_least(mut self, least: usize) -> Self {
        self.window.get_mut().least = least;
        self
    }

    /// Makes a limiter that never adapts, since no responses are reported to it.
    pub fn fixed(limit: usize) -> Self {
        Self::new(limit, limit)
    }

    /// Returns the highest value that the limit can reach.
    pub fn most(&self) -> usize {
        self.window.lock().most
    }

    fn new(limit: usize, most: usize) -> Self {
        let window = Window { limit, least: 1, most, debt: 0, fast_responses: 0, last_decrease: None };
        let (permits, budget) = (Semaphore::new(limit), SharedBudget::default());
        Self { permits, window: Mutex::new(window), budget, stalled_share: usize::MAX }
    }

    /// Waits for the right to one call. Work on a [`Queue`](crate::Queue) has that right already.
    pub async fn acquire(&self) -> Option<Permit<'_>> {
        self.permits.acquire().await.ok()?.forget();
        Some(Permit(self))
    }

    /// Adapts the limit to a call that began at `started` and has just ended.
    pub(crate) fn observe(&self, started: Instant, error_code: Option<u16>) {
        let mut window = self.window.lock();
        if error_code == Some(429) || started.elapsed() > SLOW_RESPONSE {
            // Calls that were already in flight at the last decrease report the same congestion.
            if window.last_decrease.is_none_or(|cut| started > cut) {
                let cut = (window.limit / 2).min(window.limit.saturating_sub(window.least));
                window.limit -= cut;
                window.debt += cut - self.permits.forget_permits(cut);
                window.fast_responses = 0;
                window.last_decrease = Some(Instant::now());
            }
        } else if window.limit < window.most {
            window.fast_responses += 1;
            if window.fast_responses >= window.limit {
                window.fast_responses = 0;
                window.limit += 1;
                self.release(&mut window);
            }
        }
    }

    fn release(&self, window: &mut Window) {
        match window.debt.checked_sub(1) {
            Some(debt) => window.debt = debt,
            None => self.permits.add_permits(1),
        }
    }
}

impl Drop for Permit<'_> {
    fn drop(&mut self) {
        self.0.release(&mut self.0.window.lock());
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    fn take_all(limiter: &Limiter) -> Vec<Permit<'_>> {
        std::iter::from_fn(|| tokio::task::unconstrained(limiter.acquire()).now_or_never().flatten()).collect()
    }

    #[tokio::test(start_paused = true)]
    async fn a_wave_of_429s_halves_the_limit_once_and_prompt_answers_restore_it() {
        let limiter = Limiter::adaptive(32);
        let in_flight = take_all(&limiter);
        let started = Instant::now();
        tokio::time::advance(Duration::from_millis(5)).await;
        for _ in &in_flight {
            limiter.observe(started, Some(429));
        }
        drop(in_flight);
        assert_eq!(take_all(&limiter).len(), INITIAL_LIMIT / 2);

        for _ in 0..2_000 {
            limiter.observe(Instant::now(), None);
        }
        assert_eq!(take_all(&limiter).len(), 32);
    }

    #[tokio::test]
    async fn only_a_long_page_waits_for_another() {
        let budget = SharedBudget::default();
        let first = budget.turn_to_decode(LONG_PAGE_BYTES).await;
        let waits = |bytes| budget.turn_to_decode(bytes).now_or_never().is_none();
        assert_eq!([waits(LONG_PAGE_BYTES), waits(LONG_PAGE_BYTES - 1)], [true, false]);
        drop(first);
        assert!(!waits(LONG_PAGE_BYTES));
    }

    #[tokio::test(start_paused = true)]
    async fn slow_responses_never_bring_the_limit_to_zero() {
        let limiter = Limiter::adaptive(32);
        for _ in 0..20 {
            let started = Instant::now();
            tokio::time::advance(SLOW_RESPONSE * 2).await;
            limiter.observe(started, None);
            tokio::time::advance(Duration::from_millis(1)).await;
        }
        assert_eq!(take_all(&limiter).len(), 1);
    }
}
