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
    began: Instant,
    last_progress: Mutex<Instant>,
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
        let began = Instant::now();
        Self { patience, longest, began, last_progress: Mutex::new(began) }
    }

    pub fn note_progress(&self) {
        *self.last_progress.lock() = Instant::now();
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
        (*self.last_progress.lock() + self.patience, self.patience).min((self.began + self.longest, self.longest))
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
        // The call makes progress every 5 s, so many times, and then hangs.
        for (make, steps, fails_after) in [
            (Deadline::without_progress as Make, 0, 20),
            (Deadline::without_progress, 8, 60),
            (Deadline::without_progress, 1000, 90),
            (Deadline::fixed, 8, 20),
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
