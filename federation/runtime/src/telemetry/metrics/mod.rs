//! Prometheus metrics whose series last as long as their owners.
//!
//! A [`Family`] is a `static`. [`Family::with`] gives a handle to one series, which is served until the last handle is
//! dropped. So the figures of a removed member go with it, and recording one involves no look-up.
//!
//! The text is written here because Prometheus' Rust client has neither summaries nor values computed at a scrape.

mod kinds;
mod process;

use std::{
    collections::BTreeMap,
    fmt::{Display, Write},
    sync::{Arc, Once, Weak},
};

pub use kinds::{Counter, Gauge, Histogram, Summary, Timer};
use parking_lot::Mutex;
pub(crate) use process::resident_bytes;
pub use process::watch_process;

pub const CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";
const DEFAULT_BUCKETS: &[f64] = &[0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0];

static FAMILIES: Mutex<BTreeMap<&'static str, &'static dyn Render>> = Mutex::new(BTreeMap::new());

/// Every series that has an owner, in Prometheus' text format.
pub fn render() -> String {
    let families: Vec<_> = FAMILIES.lock().values().copied().collect();
    let mut text = String::new();
    families.into_iter().for_each(|family| family.render(&mut text));
    text
}

pub trait Kind: Send + Sync + 'static {
    const TYPE: &str;
    fn new(buckets: &'static [f64]) -> Self;
    fn write(&self, lines: &mut Lines<'_>);
}

/// The series of one name.
pub struct Family<K, const LABELS: usize> {
    name: &'static str,
    help: &'static str,
    labels: [&'static str; LABELS],
    buckets: &'static [f64],
    /// By their labels, as these are written.
    series: Mutex<BTreeMap<String, Weak<K>>>,
    listed: Once,
}

impl<K: Kind, const LABELS: usize> Family<K, LABELS> {
    pub const fn new(name: &'static str, help: &'static str, labels: [&'static str; LABELS]) -> Self {
        Self { name, help, labels, buckets: DEFAULT_BUCKETS, series: Mutex::new(BTreeMap::new()), listed: Once::new() }
    }

    /// The series with these label values. All who ask for the same share one.
    #[must_use = "the series is served only while its handle is kept"]
    pub fn with(&'static self, values: [&str; LABELS]) -> Arc<K> {
        self.listed.call_once(|| FAMILIES.lock().extend([(self.name, self as &dyn Render)]));
        let escape = |value: &str| value.replace('\\', r"\\").replace('"', r#"\""#).replace('\n', r"\n");
        let pairs = self.labels.iter().zip(values).map(|(name, value)| format!("{name}=\"{}\"", escape(value)));
        let labels = pairs.collect::<Vec<_>>().join(",");
        let mut series = self.series.lock();
        series.get(&labels).and_then(Weak::upgrade).unwrap_or_else(|| {
            series.retain(|_, other| other.strong_count() > 0);
            let new = Arc::new(K::new(self.buckets));
            series.insert(labels, Arc::downgrade(&new));
            new
        })
    }
}

impl<const LABELS: usize> Family<Histogram, LABELS> {
    /// Upper bounds in seconds, ascending.
    pub const fn buckets(mut self, buckets: &'static [f64]) -> Self {
        self.buckets = buckets;
        self
    }
}

trait Render: Sync {
    fn render(&self, text: &mut String);
}

impl<K: Kind, const LABELS: usize> Render for Family<K, LABELS> {
    fn render(&self, text: &mut String) {
        let Self { name, help, .. } = self;
        // Writing to a string cannot fail.
        let _ = writeln!(text, "# HELP {name} {help}\n# TYPE {name} {}", K::TYPE);
        for (labels, series) in &*self.series.lock() {
            series.upgrade().inspect(|series| series.write(&mut Lines { text, name, labels }));
        }
    }
}

/// Where one series writes its samples.
pub struct Lines<'a> {
    text: &'a mut String,
    name: &'a str,
    labels: &'a str,
}

impl Lines<'_> {
    fn sample(&mut self, suffix: &str, value: impl Display) {
        let Self { text, name, labels } = self;
        let _ = match labels.is_empty() {
            true => writeln!(text, "{name}{suffix} {value}"),
            false => writeln!(text, "{name}{suffix}{{{labels}}} {value}"),
        };
    }

    fn bucket(&mut self, bound: impl Display, count: u64) {
        let Self { text, name, labels } = self;
        let comma = if labels.is_empty() { "" } else { "," };
        let _ = writeln!(text, "{name}_bucket{{{labels}{comma}le=\"{bound}\"}} {count}");
    }
}

#[cfg(test)]
pub(crate) fn samples(prefix: &str) -> Vec<String> {
    render().lines().filter(|line| line.starts_with(prefix)).map(Into::into).collect()
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn a_series_is_shared_escaped_and_gone_with_its_last_handle() {
        static THINGS: Family<Counter, 1> = Family::new("things_total", "Things.", ["owner"]);
        let (first, second) = (THINGS.with(["a\"\\\n"]), THINGS.with(["a\"\\\n"]));
        first.increment();
        second.increment();
        drop(first);
        assert_eq!(samples("things"), [r#"things_total{owner="a\"\\\n"} 2"#]);
        drop(second);
        assert_eq!(samples("things"), [""; 0]);
    }

    #[test]
    fn buckets_accumulate_and_include_their_bound() {
        static WAITS: Family<Histogram, 0> = Family::new("waits", "Waits.", []).buckets(&[0.5, 1.0]);
        let waits = WAITS.with([]);
        [500, 750, 3000].into_iter().for_each(|millis| waits.observe(Duration::from_millis(millis)));
        let buckets = [r#"waits_bucket{le="0.5"} 1"#, r#"waits_bucket{le="1"} 2"#, r#"waits_bucket{le="+Inf"} 3"#];
        assert_eq!(samples("waits"), [&buckets[..], &["waits_sum 4.25", "waits_count 3"]].concat());
    }
}
