//! Gathers the reviews that need to read the host into rounds, so that they share all reads but those of their objects.
//!
//! A request joins only a round that has yet to begin. No result is kept for a later round.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::{
    sync::{Notify, oneshot},
    time::{Instant, timeout_at},
};

use super::evidence::{FreshState, RemovalRequest};

/// A round this soon after another is taken for part of a burst, and waits for more requests. A lone removal does not.
const BURST: Duration = Duration::from_secs(2);
/// The wait ends when no request has come for this long.
const GAP: Duration = Duration::from_millis(100);
const LONGEST_WAIT: Duration = Duration::from_secs(1);
/// With this many requests, the shared reads no longer count for much.
const ENOUGH: usize = 32;

/// When a round begins.
#[derive(Clone, Copy, PartialEq)]
pub enum Pace {
    /// In a burst, it waits for more requests.
    Gathered,
    /// It waits only for the round before.
    AtOnce,
}

#[derive(Default)]
pub struct Rounds {
    waiting: Mutex<Vec<Waiting>>,
    arrived: Notify,
}

struct Waiting {
    request: Arc<RemovalRequest>,
    answer: oneshot::Sender<FreshState>,
}

impl Rounds {
    /// What the next round finds.
    pub async fn read(&self, request: &Arc<RemovalRequest>) -> FreshState {
        let (answer, answered) = oneshot::channel();
        self.waiting.lock().push(Waiting { request: request.clone(), answer });
        self.arrived.notify_one();
        answered.await.unwrap_or(FreshState::Outdated)
    }

    /// Runs one round after another, for ever. `read` answers the requests in their order.
    pub async fn serve<Read: Future<Output = Vec<FreshState>>>(
        &self,
        pace: Pace,
        read: impl Fn(Vec<Arc<RemovalRequest>>) -> Read,
    ) {
        let mut last_ended = None::<Instant>;
        loop {
            while self.waiting.lock().is_empty() {
                self.arrived.notified().await;
            }
            if pace == Pace::Gathered && last_ended.is_some_and(|ended| ended.elapsed() < BURST) {
                self.wait_for_more().await;
            }
            let round = std::mem::take(&mut *self.waiting.lock());
            let found = read(round.iter().map(|waiting| waiting.request.clone()).collect()).await;
            for (waiting, state) in round.into_iter().zip(found) {
                // The review may have been dropped.
                let _ = waiting.answer.send(state);
            }
            last_ended = Some(Instant::now());
        }
    }

    async fn wait_for_more(&self) {
        let latest = Instant::now() + LONGEST_WAIT;
        let is_due = || self.waiting.lock().len() >= ENOUGH;
        while !is_due() && timeout_at(latest.min(Instant::now() + GAP), self.arrived.notified()).await.is_ok() {}
    }
}
