//! Counters, gauges, histograms and summaries.

use std::{fmt, time::Duration};

use parking_lot::Mutex;
use prometheus_client::{
    encoding::{EncodeMetric, MetricEncoder},
    metrics::{MetricType, counter, histogram},
};
use tokio::time::Instant;

/// One series of a [`Family`](super::Family).
pub trait Metric: Send + Sync + 'static {
    const TYPE: MetricType;
    const IS_SUMMARY: bool = false;

    fn new(buckets: &[f64]) -> Self;
    fn encode(&self, encoder: MetricEncoder) -> fmt::Result;
}

pub struct Counter(counter::Counter);

impl Counter {
    pub fn increment(&self) {
        self.0.inc();
    }
}

impl Metric for Counter {
    const TYPE: MetricType = MetricType::Counter;

    fn new(_: &[f64]) -> Self {
        Self(counter::Counter::default())
    }

    fn encode(&self, encoder: MetricEncoder) -> fmt::Result {
        self.0.encode(encoder)
    }
}

/// A value that is either set, or computed at each scrape.
pub struct Gauge(Mutex<Source>);

enum Source {
    Value(f64),
    Callback(Box<dyn Fn() -> Option<f64> + Send>),
}

impl Gauge {
    pub fn set(&self, value: f64) {
        *self.0.lock() = Source::Value(value);
    }

    pub fn add(&self, change: f64) {
        if let Source::Value(value) = &mut *self.0.lock() {
            *value += change;
        }
    }

    /// Has `read` give the value at each scrape, until the next [`set`](Self::set). `None` leaves the series out.
    pub fn follow(&self, read: impl Fn() -> Option<f64> + Send + 'static) {
        *self.0.lock() = Source::Callback(Box::new(read));
    }

    fn get(&self) -> Option<f64> {
        match &*self.0.lock() {
            Source::Value(value) => Some(*value),
            Source::Callback(read) => read(),
        }
    }
}

impl Metric for Gauge {
    const TYPE: MetricType = MetricType::Gauge;

    fn new(_: &[f64]) -> Self {
        Self(Mutex::new(Source::Value(0.0)))
    }

    fn encode(&self, mut encoder: MetricEncoder) -> fmt::Result {
        match self.get() {
            // A whole number is written as `1` and not `1.0`, as Go's client writes it.
            Some(value) if value == (value as i64) as f64 => encoder.encode_gauge(&(value as i64)),
            Some(value) => encoder.encode_gauge(&value),
            None => Ok(()),
        }
    }
}

/// A counter whose value is kept elsewhere, such as in the kernel, and is read at each scrape.
pub(super) struct ExternalCounter(pub Gauge);

impl Metric for ExternalCounter {
    const TYPE: MetricType = MetricType::Counter;

    fn new(buckets: &[f64]) -> Self {
        Self(Gauge::new(buckets))
    }

    fn encode(&self, encoder: MetricEncoder) -> fmt::Result {
        self.0.get().map_or(Ok(()), |value| counter::ConstCounter::new(value).encode(encoder))
    }
}

/// Counts durations in buckets.
pub struct Histogram(histogram::Histogram);

/// Observes its own lifetime, so that work which fails or is abandoned counts too.
pub struct Timer<'a> {
    histogram: &'a Histogram,
    started: Instant,
}

impl Histogram {
    pub fn observe(&self, took: Duration) {
        self.0.observe(took.as_secs_f64());
    }

    #[must_use = "the time ends when the timer is dropped"]
    pub fn time(&self) -> Timer<'_> {
        Timer { histogram: self, started: Instant::now() }
    }
}

impl Drop for Timer<'_> {
    fn drop(&mut self) {
        self.histogram.observe(self.started.elapsed());
    }
}

impl Metric for Histogram {
    const TYPE: MetricType = MetricType::Histogram;

    fn new(buckets: &[f64]) -> Self {
        Self(histogram::Histogram::new(buckets.iter().copied()))
    }

    fn encode(&self, encoder: MetricEncoder) -> fmt::Result {
        self.0.encode(encoder)
    }
}

/// A sum and a count of durations, without quantiles.
pub struct Summary(Histogram);

impl Summary {
    pub fn observe(&self, took: Duration) {
        self.0.observe(took);
    }
}

impl Metric for Summary {
    const TYPE: MetricType = MetricType::Histogram;
    const IS_SUMMARY: bool = true;

    fn new(_: &[f64]) -> Self {
        Self(Histogram::new(&[]))
    }

    fn encode(&self, encoder: MetricEncoder) -> fmt::Result {
        self.0.encode(encoder)
    }
}
