//! Limits how much may wait to cross a link, by how much has lately crossed it.

use std::time::Duration;

use tokio::time::Instant;

/// About how long the bytes in a full window take to cross. That is what a heartbeat behind them has to wait.
const DELAY: Duration = Duration::from_millis(1500);
/// The window of a link that has been idle.
const LEAST_BYTES: usize = 32 << 10;

/// The bytes on their way over one link.
///
/// The window is what the link has carried lately, so it doubles with each round trip until the link is full. A fast
/// link soon has no limit that matters, and a slow one never has a long queue.
pub struct SendWindow {
    in_flight: usize,
    /// The bytes that have arrived, each counting less as it ages.
    recent: f64,
    last_arrival: Instant,
}

impl Default for SendWindow {
    fn default() -> Self {
        Self { in_flight: 0, recent: 0.0, last_arrival: Instant::now() }
    }
}

impl SendWindow {
    /// Whether more may be sent, of any size. Time alone never makes this true.
    pub fn has_room(&self) -> bool {
        self.in_flight < LEAST_BYTES || (self.in_flight as f64) < self.recent_at(Instant::now())
    }

    pub fn sent(&mut self, bytes: usize) {
        self.in_flight += bytes;
    }

    pub fn arrived(&mut self, bytes: usize) {
        let now = Instant::now();
        (self.recent, self.last_arrival) = (self.recent_at(now) + bytes as f64, now);
        self.abandoned(bytes);
    }

    /// Takes out bytes that will never arrive.
    pub fn abandoned(&mut self, bytes: usize) {
        self.in_flight = self.in_flight.saturating_sub(bytes);
    }

    fn recent_at(&self, now: Instant) -> f64 {
        self.recent * (-(now - self.last_arrival).div_duration_f64(DELAY)).exp()
    }
}

#[cfg(test)]
mod tests {
    use std::collections::VecDeque;

    use tokio::time::sleep_until;

    use super::*;

    const PIECE: usize = 16 << 10;

    /// Keeps the window full until `pieces` have arrived. Returns how long that took, and the longest that one took.
    async fn carry(pieces: u32, bytes_per_second: f64, round_trip: Duration) -> (Duration, Duration) {
        let (mut window, mut on_the_way, began) = (SendWindow::default(), VecDeque::new(), Instant::now());
        let (mut link_free_at, mut longest) = (began, Duration::ZERO);
        for _ in 0..pieces {
            while window.has_room() && on_the_way.len() < pieces as usize {
                window.sent(PIECE);
                link_free_at =
                    link_free_at.max(Instant::now()) + Duration::from_secs_f64(PIECE as f64 / bytes_per_second);
                on_the_way.push_back((Instant::now(), link_free_at + round_trip));
            }
            let (sent_at, confirmed_at) = on_the_way.pop_front().unwrap();
            sleep_until(confirmed_at).await;
            window.arrived(PIECE);
            longest = longest.max(confirmed_at - sent_at);
        }
        (began.elapsed(), longest)
    }

    #[tokio::test(start_paused = true)]
    async fn the_link_stays_full_and_its_queue_short_at_any_speed() {
        for (megabits, round_trip_millis, pieces) in [(0.25, 400, 200), (1.0, 400, 500), (100.0, 50, 10_000)] {
            let rate = megabits * 125_000.0;
            let (took, longest) = carry(pieces, rate, Duration::from_millis(round_trip_millis)).await;
            let needed = f64::from(pieces) * PIECE as f64 / rate;
            assert!(took.as_secs_f64() < needed * 1.05, "{megabits} Mbit/s: {took:?} for {needed} s of data");
            assert!(longest < Duration::from_millis(2500), "{megabits} Mbit/s: one piece took {longest:?}");
        }
    }
}
