//! Metric families, and the process-wide list from which they are served.

use std::{
    collections::BTreeMap,
    fmt,
    sync::{Arc, Once, Weak},
};

use parking_lot::Mutex;
use prometheus_client::{
    collector::Collector,
    encoding::{DescriptorEncoder, prometheus_text},
    metrics::MetricType,
    registry::Registry,
};

use super::kinds::{Histogram, Metric};

const DEFAULT_BUCKETS: &[f64] = &[0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0];

/// Every family that has had a series, by name.
static FAMILIES: Mutex<BTreeMap<&'static str, Registered>> = Mutex::new(BTreeMap::new());

#[derive(Clone)]
struct Registered {
    /// A registry with only this family, so that a summary's text can be told from the rest.
    registry: Arc<Registry>,
    is_summary: bool,
}

/// Returns every series that has an owner, in Prometheus' text format.
pub fn render() -> String {
    // A copy, because reading a gauge may take a lock under which a new family is registered.
    let families = FAMILIES.lock().clone();
    let mut text = String::new();
    for (name, Registered { registry, is_summary }) in families {
        let start = text.len();
        // Writing to a string cannot fail.
        let _ = prometheus_text::encode(&mut text, &registry);
        if is_summary {
            let histogram = text.split_off(start);
            text += &as_summary(name, &histogram);
        }
    }
    text
}

/// Turns the text of a histogram into that of a summary without quantiles, a type that `prometheus-client` lacks.
fn as_summary(name: &str, histogram: &str) -> String {
    let bucket = format!("{name}_bucket");
    let text: String = histogram.split_inclusive('\n').filter(|line| !line.starts_with(&bucket)).collect();
    text.replacen(&format!("# TYPE {name} histogram"), &format!("# TYPE {name} summary"), 1)
}

/// The series of one metric name.
pub struct Family<M, const LABELS: usize> {
    name: &'static str,
    help: &'static str,
    labels: [&'static str; LABELS],
    buckets: &'static [f64],
    /// The series by their label values.
    series: Mutex<BTreeMap<[Box<str>; LABELS], Weak<M>>>,
    registration: Once,
}

impl<M: Metric, const LABELS: usize> Family<M, LABELS> {
    /// `name` is the name that Prometheus sees, so a counter's ends in `_total`.
    pub const fn new(name: &'static str, help: &'static str, labels: [&'static str; LABELS]) -> Self {
        let series = Mutex::new(BTreeMap::new());
        Self { name, help, labels, buckets: DEFAULT_BUCKETS, series, registration: Once::new() }
    }

    /// Returns the series with these label values. All callers that give the same values share one series.
    #[must_use = "the series is served only while its handle is kept"]
    pub fn with(&'static self, values: [&str; LABELS]) -> Arc<M> {
        self.registration.call_once(|| {
            let mut registry = Registry::default();
            registry.register_collector(Box::new(self));
            FAMILIES.lock().insert(self.name, Registered { registry: registry.into(), is_summary: M::IS_SUMMARY });
        });
        let values = values.map(Box::from);
        let mut series = self.series.lock();
        series.get(&values).and_then(Weak::upgrade).unwrap_or_else(|| {
            series.retain(|_, other| other.strong_count() > 0);
            let new = Arc::new(M::new(self.buckets));
            series.insert(values, Arc::downgrade(&new));
            new
        })
    }
}

impl<const LABELS: usize> Family<Histogram, LABELS> {
    /// Sets the upper bounds of the buckets, in seconds and ascending.
    pub const fn buckets(mut self, buckets: &'static [f64]) -> Self {
        self.buckets = buckets;
        self
    }
}

impl<M: Metric, const LABELS: usize> Collector for &'static Family<M, LABELS> {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        // The encoder adds this suffix to a counter's name. Some gauges have it too, because KubeFed's did.
        let name = self.name.strip_suffix("_total").filter(|_| M::TYPE == MetricType::Counter).unwrap_or(self.name);
        let mut family = encoder.encode_descriptor(name, self.help, None, M::TYPE)?;
        for (values, series) in &*self.series.lock() {
            if let Some(series) = series.upgrade() {
                let labels: [_; LABELS] = std::array::from_fn(|index| (self.labels[index], &*values[index]));
                series.encode(family.encode_family(&labels)?)?;
            }
        }
        Ok(())
    }
}

impl<M, const LABELS: usize> fmt::Debug for Family<M, LABELS> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.name)
    }
}

/// Returns the lines of [`render`] that begin with `prefix`.
#[cfg(test)]
pub(crate) fn samples(prefix: &str) -> Vec<String> {
    render().lines().filter(|line| line.starts_with(prefix)).map(Into::into).collect()
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::{super::kinds::*, *};

    #[test]
    fn a_series_is_shared_escaped_and_gone_with_its_last_handle() {
        static THINGS: Family<Counter, 1> = Family::new("things_total", "Things.", ["owner"]);
        let (first, second) = (THINGS.with(["a\"\\\n"]), THINGS.with(["a\"\\\n"]));
        first.increment();
        second.increment();
        drop(first);
        assert_eq!(samples("things"), [r#"things_total{owner="a\"\\\n"} 2"#]);
        assert_eq!(samples("# TYPE things"), ["# TYPE things_total counter"]);
        drop(second);
        assert_eq!(samples("things"), [""; 0]);
    }

    #[test]
    fn buckets_accumulate_and_include_their_bound() {
        static WAITS: Family<Histogram, 0> = Family::new("waits", "Waits.", []).buckets(&[0.0001, 0.5, 1.0]);
        let waits = WAITS.with([]);
        for millis in [500, 750, 3000] {
            waits.observe(Duration::from_millis(millis));
        }
        let buckets = [("0.0001", 0), ("0.5", 1), ("1", 2), ("+Inf", 3)];
        let buckets = buckets.map(|(bound, count)| format!("waits_bucket{{le=\"{bound}\"}} {count}"));
        assert_eq!(samples("waits"), [&buckets[..], &["waits_sum 4.25".into(), "waits_count 3".into()]].concat());
    }

    #[test]
    fn a_summary_has_its_type_and_no_buckets() {
        static TIMES: Family<Summary, 1> = Family::new("times", "Times.", ["of"]);
        let times = TIMES.with(["a"]);
        times.observe(Duration::from_millis(1500));
        assert_eq!(samples("# TYPE times"), ["# TYPE times summary"]);
        assert_eq!(samples("times"), [r#"times_sum{of="a"} 1.5"#, r#"times_count{of="a"} 1"#]);
    }

    #[test]
    fn a_gauge_keeps_its_whole_name_and_is_left_out_while_it_has_no_value() {
        static LEVELS: Family<Gauge, 0> = Family::new("levels_total", "Levels.", []);
        let level = LEVELS.with([]);
        level.follow(|| None);
        assert_eq!(samples("# TYPE levels"), ["# TYPE levels_total gauge"]);
        assert_eq!(samples("levels"), [""; 0]);
        for (value, expected) in [(3.0, "levels_total 3"), (-0.5, "levels_total -0.5")] {
            level.set(value);
            assert_eq!(samples("levels"), [expected]);
        }
    }
}
