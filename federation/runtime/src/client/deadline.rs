//! The deadline of one call.

use std::{pin::Pin, time::Duration};

use parking_lot::Mutex;
use tokio::time::{Instant, timeout_at};

use super::error::ApiError;

/// An API server ends a request after 60 s, and the rest of its answer may then still be on the way.
const LONGEST_CALL: Duration = Duration::from_secs(90);

pub(super) struct Deadline {
    /// How long the call may go without progress.
    patience: Duration,
    /// How long it may take in all.
    longest: Duration,
    /// How long it has in any case after its first progress.
    least: Duration,
    began: Instant,
    /// The first and the last progress.
    progress: Mutex<Option<(Instant, Instant)>>,
}

impl Deadline {
    /// Makes a deadline that no progress moves.
    pub fn fixed(limit: Duration) -> Self {
        Self::new(limit, limit)
    }

    /// Makes a deadline that counts from the last progress, so that a slow link does not pass for a silent server.
    pub fn without_progress(patience: Duration) -> Self {
        Self::new(patience, LONGEST_CALL)
    }

    fn new(patience: Duration, longest: Duration) -> Self {
        Self { patience, longest, least: Duration::ZERO, began: Instant::now(), progress: Mutex::new(None) }
    }

    /// Gives the call at least this long once it has made any progress.
    pub fn once_begun_at_least(self, least: Duration) -> Self {
        Self { least, ..self }
    }

    pub fn note_progress(&self) {
        let (mut progress, now) = (self.progress.lock(), Instant::now());
        *progress = Some((progress.map_or(now, |(first, _)| first), now));
    }

    /// Fails with [`ApiError::Deadline`] unless `call` ends in time.
    pub async fn bound<T>(&self, mut call: Pin<&mut impl Future<Output = Result<T, ApiError>>>) -> Result<T, ApiError> {
        loop {
            let (due, limit) = self.due();
            match timeout_at(due, &mut call).await {
                Ok(outcome) => return outcome,
                Err(_) if self.due().0 == due => return Err(ApiError::Deadline(limit)),
                Err(_) => {}
            }
        }
    }

    /// Returns when the call fails unless it makes progress, and which limit it has then passed.
    fn due(&self) -> (Instant, Duration) {
        let silent = match *self.progress.lock() {
            Some((first, last)) => (last + self.patience, self.patience).max((first + self.least, self.least)),
            None => (self.began + self.patience, self.patience),
        };
        silent.min((self.began + self.longest, self.longest))
    }
}

#[cfg(test)]
mod tests {
    use std::pin::pin;

    use tokio::time::sleep;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn only_progress_moves_a_deadline_and_not_for_ever() {
        type Make = fn(Duration) -> Deadline;
        let of_write: Make =
            |patience| Deadline::without_progress(patience).once_begun_at_least(Duration::from_secs(35));
        // The call makes progress every 5 s, so many times, and then hangs.
        for (make, steps, fails_after) in [
            (Deadline::without_progress as Make, 0, 20),
            (Deadline::without_progress, 8, 60),
            (Deadline::without_progress, 1000, 90),
            (Deadline::fixed, 8, 20),
            (of_write, 0, 20),
            (of_write, 1, 40),
            (of_write, 8, 60),
        ] {
            let (deadline, began) = (make(Duration::from_secs(20)), Instant::now());
            let call = pin!(async {
                for _ in 0..steps {
                    sleep(Duration::from_secs(5)).await;
                    deadline.note_progress();
                }
                std::future::pending::<Result<(), ApiError>>().await
            });
            assert!(matches!(deadline.bound(call).await, Err(ApiError::Deadline(_))));
            assert_eq!(began.elapsed().as_secs(), fails_after, "after {steps} steps");
        }
    }
}
