//! Adapts the number of calls in flight to what a server can take.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::{sync::Semaphore, time::Instant};
use tokio_util::task::TaskTracker;

const INITIAL: usize = 16;
/// An answer this late means that calls are queueing in the server.
const SLOW: Duration = Duration::from_secs(2);

/// With this many calls in flight, the queues of a budget keep to their shares. Each call takes some tens of KiB.
const CROWD_CALLS: usize = 1024;
const LEAST_SHARE: usize = 2;
/// Decoding less than this takes about as long as a call does.
const LONG_PAGE_BYTES: usize = 16 << 10;

/// Queues that work on many servers in one process. Each is sure of an equal share, whatever the others hold.
#[derive(Clone, Default)]
pub struct SharedBudget {
    pub(crate) busy_queues: TaskTracker,
    pub(crate) calls: TaskTracker,
    decoding: Arc<tokio::sync::Mutex<()>>,
}

impl SharedBudget {
    /// Long pages wait in a line of their own, or each step of an edit would wait for a page from every server.
    pub(crate) async fn turn_to_decode(&self, bytes: usize) -> Option<tokio::sync::MutexGuard<'_, ()>> {
        if bytes < LONG_PAGE_BYTES { None } else { Some(self.decoding.lock().await) }
    }

    /// Whether a queue with so many calls in flight may make another.
    pub(crate) fn admits(&self, running: usize) -> bool {
        self.calls.len() < CROWD_CALLS || running < (CROWD_CALLS / self.busy_queues.len().max(1)).max(LEAST_SHARE)
    }
}

/// Halves on a 429 or a slow answer, and grows by one for each full round of prompt ones.
pub struct Limiter {
    permits: Semaphore,
    window: Mutex<Window>,
    pub(crate) budget: SharedBudget,
}

struct Window {
    limit: usize,
    most: usize,
    /// Permits in use that must not come back, because the limit fell.
    debt: usize,
    prompt_answers: usize,
    last_cut: Option<Instant>,
}

/// The right to one call in flight.
pub(crate) struct Permit<'a>(&'a Limiter);

impl Limiter {
    pub(crate) fn adaptive(most: usize) -> Self {
        Self::between(INITIAL.min(most), most)
    }

    pub(crate) fn among(self, budget: SharedBudget) -> Self {
        Self { budget, ..self }
    }

    /// A bound that stays as it is, since no server's answers are reported to it.
    pub fn fixed(limit: usize) -> Self {
        Self::between(limit, limit)
    }

    /// The limit never rises above this.
    pub fn most(&self) -> usize {
        self.window.lock().most
    }

    fn between(limit: usize, most: usize) -> Self {
        let window = Window { limit, most, debt: 0, prompt_answers: 0, last_cut: None };
        Self { permits: Semaphore::new(limit), window: Mutex::new(window), budget: SharedBudget::default() }
    }

    pub(crate) async fn acquire(&self) -> Option<Permit<'_>> {
        self.permits.acquire().await.ok()?.forget();
        Some(Permit(self))
    }

    pub(crate) fn observe(&self, started: Instant, throttled: bool) {
        let mut window = self.window.lock();
        if throttled || started.elapsed() > SLOW {
            // Calls that were already under way at the last cut report the same congestion.
            if window.last_cut.is_none_or(|cut| started > cut) {
                let cut = window.limit / 2;
                window.limit -= cut;
                window.debt += cut - self.permits.forget_permits(cut);
                window.prompt_answers = 0;
                window.last_cut = Some(Instant::now());
            }
        } else if window.limit < window.most {
            window.prompt_answers += 1;
            if window.prompt_answers >= window.limit {
                window.prompt_answers = 0;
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
            limiter.observe(started, true);
        }
        drop(in_flight);
        assert_eq!(take_all(&limiter).len(), INITIAL / 2);

        for _ in 0..2_000 {
            limiter.observe(Instant::now(), false);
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
    async fn slow_answers_never_close_the_lane() {
        let limiter = Limiter::adaptive(32);
        for _ in 0..20 {
            let started = Instant::now();
            tokio::time::advance(SLOW * 2).await;
            limiter.observe(started, false);
            tokio::time::advance(Duration::from_millis(1)).await;
        }
        assert_eq!(take_all(&limiter).len(), 1);
    }
}
