//! Pauses between retries.

use std::time::Duration;

/// Exponential backoff with jitter. It keeps no state, so a failing key costs only its count of failures.
#[derive(Clone, Copy, Debug)]
pub struct Backoff {
    pub first: Duration,
    pub longest: Duration,
}

impl Backoff {
    pub const DEFAULT: Self = Self { first: Duration::from_millis(250), longest: Duration::from_secs(30) };

    /// Returns the pause after this many failures in a row. Jitter takes off up to a quarter, so that retries drift
    /// apart.
    pub fn after(&self, failures: u32) -> Duration {
        let doubled = self.first.saturating_mul(2u32.saturating_pow(failures.saturating_sub(1)));
        doubled.min(self.longest).mul_f64(1.0 - fastrand::f64() / 4.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pauses_double_up_to_the_longest() {
        for (failures, full) in [(1, 250), (2, 500), (5, 4_000), (9, 30_000), (u32::MAX, 30_000)] {
            let pause = Backoff::DEFAULT.after(failures).as_millis();
            assert!((full * 3 / 4..=full).contains(&pause), "{failures} failures: {pause} ms");
        }
    }
}
