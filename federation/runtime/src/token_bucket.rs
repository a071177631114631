//! A rate limit for work that is dropped, not delayed, when there is too much of it.

use std::time::Duration;

use tokio::time::Instant;

/// A token bucket that holds `burst` tokens, and gains one in each `refill_interval`.
#[derive(Clone, Copy)]
pub(crate) struct TokenBucket {
    burst: u32,
    refill_interval: Duration,
    /// When the bucket will be full again.
    full_at: Option<Instant>,
}

impl TokenBucket {
    pub fn new(burst: u32, refill_interval: Duration) -> Self {
        Self { burst, refill_interval, full_at: None }
    }

    /// Takes a token, and returns whether there was one.
    pub fn take(&mut self, now: Instant) -> bool {
        let full_at = self.full_at.unwrap_or(now).max(now) + self.refill_interval;
        let allowed = full_at <= now + self.refill_interval * self.burst;
        if allowed {
            self.full_at = Some(full_at);
        }
        allowed
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_refills_one_token_at_a_time_and_never_beyond_the_burst() {
        let (mut bucket, start) = (TokenBucket::new(3, Duration::from_secs(10)), Instant::now());
        let taken = [0, 9, 10, 30, 1000]
            .map(|second| (0..9).filter(|_| bucket.take(start + Duration::from_secs(second))).count());
        assert_eq!(taken, [3, 0, 1, 2, 3]);
    }
}
