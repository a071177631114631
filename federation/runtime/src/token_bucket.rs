//! A rate limit for work that is dropped, not delayed, when there is too much of it.

use std::time::Duration;

use tokio::time::Instant;

/// Allows a burst, and one more for each `spacing` that passes.
#[derive(Clone, Copy)]
pub(crate) struct TokenBucket {
    burst: u32,
    spacing: Duration,
    /// When all that was taken will have grown back.
    whole_at: Option<Instant>,
}

impl TokenBucket {
    pub fn new(burst: u32, spacing: Duration) -> Self {
        Self { burst, spacing, whole_at: None }
    }

    pub fn take(&mut self, now: Instant) -> bool {
        let whole_at = self.whole_at.unwrap_or(now).max(now) + self.spacing;
        let allowed = whole_at <= now + self.spacing * self.burst;
        if allowed {
            self.whole_at = Some(whole_at);
        }
        allowed
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_grows_back_one_at_a_time_and_never_beyond_the_burst() {
        let (mut allowance, start) = (TokenBucket::new(3, Duration::from_secs(10)), Instant::now());
        let taken = [0, 9, 10, 30, 1000]
            .map(|second| (0..9).filter(|_| allowance.take(start + Duration::from_secs(second))).count());
        assert_eq!(taken, [3, 0, 1, 2, 3]);
    }
}
