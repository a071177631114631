//! Counters, gauges, histograms and summaries.

use std::{
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    time::Duration,
};

use parking_lot::Mutex;
use tokio::time::Instant;

use super::{Kind, Lines};

/// Gives the value at a scrape, or nothing to leave the series out.
type Reading = Box<dyn Fn() -> Option<f64> + Send>;

#[derive(Default)]
pub struct Counter(AtomicU64);

impl Counter {
    pub fn increment(&self) {
        self.0.fetch_add(1, Relaxed);
    }
}

impl Kind for Counter {
    const TYPE: &str = "counter";

    fn new(_: &[f64]) -> Self {
        Self::default()
    }

    fn write(&self, lines: &mut Lines<'_>) {
        lines.sample("", self.0.load(Relaxed));
    }
}

pub struct Gauge(Mutex<Level>);

enum Level {
    Fixed(f64),
    Read(Reading),
}

impl Gauge {
    pub fn set(&self, value: f64) {
        *self.0.lock() = Level::Fixed(value);
    }

    pub fn add(&self, change: f64) {
        if let Level::Fixed(value) = &mut *self.0.lock() {
            *value += change;
        }
    }

    /// From now on `read` gives the value at each scrape, or nothing to leave the series out.
    pub fn follow(&self, read: impl Fn() -> Option<f64> + Send + 'static) {
        *self.0.lock() = Level::Read(Box::new(read));
    }
}

impl Kind for Gauge {
    const TYPE: &str = "gauge";

    fn new(_: &[f64]) -> Self {
        Self(Mutex::new(Level::Fixed(0.0)))
    }

    fn write(&self, lines: &mut Lines<'_>) {
        let value = match &*self.0.lock() {
            Level::Fixed(value) => Some(*value),
            Level::Read(read) => read(),
        };
        value.into_iter().for_each(|value| lines.sample("", value));
    }
}

/// A counter that someone else keeps, such as the kernel.
pub(super) struct Total(pub Gauge);

impl Kind for Total {
    const TYPE: &str = Counter::TYPE;

    fn new(buckets: &'static [f64]) -> Self {
        Self(Gauge::new(buckets))
    }

    fn write(&self, lines: &mut Lines<'_>) {
        self.0.write(lines);
    }
}

/// A sum and a count of durations, without quantiles.
#[derive(Default)]
pub struct Summary(Mutex<(Duration, u64)>);

impl Summary {
    pub fn observe(&self, took: Duration) {
        let (sum, count) = &mut *self.0.lock();
        (*sum, *count) = (sum.saturating_add(took), *count + 1);
    }
}

impl Kind for Summary {
    const TYPE: &str = "summary";

    fn new(_: &[f64]) -> Self {
        Self::default()
    }

    fn write(&self, lines: &mut Lines<'_>) {
        let (sum, count) = *self.0.lock();
        lines.sample("_sum", sum.as_secs_f64());
        lines.sample("_count", count);
    }
}

/// Durations, by size.
pub struct Histogram {
    bounds: &'static [f64],
    /// The sum, a count for each bound, and one for all beyond.
    tally: Mutex<(Duration, Box<[u64]>)>,
}

/// Observes its own lifetime, so that work which fails or is abandoned counts too.
pub struct Timer<'a>(&'a Histogram, Instant);

impl Histogram {
    pub fn observe(&self, took: Duration) {
        let bucket = self.bounds.partition_point(|bound| *bound < took.as_secs_f64());
        let (sum, counts) = &mut *self.tally.lock();
        *sum = sum.saturating_add(took);
        counts[bucket] += 1;
    }

    #[must_use = "the time ends when the timer is dropped"]
    pub fn time(&self) -> Timer<'_> {
        Timer(self, Instant::now())
    }
}

impl Drop for Timer<'_> {
    fn drop(&mut self) {
        self.0.observe(self.1.elapsed());
    }
}

impl Kind for Histogram {
    const TYPE: &str = "histogram";

    fn new(bounds: &'static [f64]) -> Self {
        Self { bounds, tally: Mutex::new((Duration::ZERO, vec![0; bounds.len() + 1].into())) }
    }

    fn write(&self, lines: &mut Lines<'_>) {
        let (sum, counts) = self.tally.lock().clone();
        let mut so_far = 0;
        for (bound, count) in self.bounds.iter().zip(&counts) {
            so_far += count;
            lines.bucket(bound, so_far);
        }
        let count = counts.iter().sum();
        lines.bucket("+Inf", count);
        lines.sample("_sum", sum.as_secs_f64());
        lines.sample("_count", count);
    }
}
