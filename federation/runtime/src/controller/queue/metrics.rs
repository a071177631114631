//! The metrics that client-go has for a work queue.

use std::{
    collections::BTreeMap,
    sync::{Arc, Weak},
};

use parking_lot::Mutex;
use tokio::time::Instant;

use crate::telemetry::metrics::{Counter, Family, Gauge, Histogram};

const BUCKETS: &[f64] = &[0.0001, 0.001, 0.01, 0.1, 1.0, 10.0, 100.0];

static DEPTH: Family<Gauge, 1> = Family::new("workqueue_depth", "Keys that wait.", ["name"]);
static ADDS: Family<Counter, 1> = Family::new("workqueue_adds_total", "Keys that began to wait.", ["name"]);
static RETRIES: Family<Counter, 1> = Family::new("workqueue_retries_total", "Keys put off until later.", ["name"]);
static WAIT: Family<Histogram, 1> =
    Family::new("workqueue_queue_duration_seconds", "How long a key waited.", ["name"]).buckets(BUCKETS);
static WORK: Family<Histogram, 1> =
    Family::new("workqueue_work_duration_seconds", "How long the work on a key took.", ["name"]).buckets(BUCKETS);
static UNFINISHED: Family<Gauge, 1> =
    Family::new("workqueue_unfinished_work_seconds", "The summed age of all work in progress.", ["name"]);
static LONGEST: Family<Gauge, 1> =
    Family::new("workqueue_longest_running_processor_seconds", "The age of the oldest work in progress.", ["name"]);

static BY_NAME: Mutex<BTreeMap<String, Weak<QueueMetrics>>> = Mutex::new(BTreeMap::new());

/// The series that all queues of one name share.
pub(crate) struct QueueMetrics {
    depth: Arc<Gauge>,
    adds: Arc<Counter>,
    pub retries: Arc<Counter>,
    wait: Arc<Histogram>,
    work: Arc<Histogram>,
    /// How many pieces of work in progress began at each instant.
    running: Arc<Mutex<BTreeMap<Instant, u32>>>,
    _ages: [Arc<Gauge>; 2],
}

/// Times one key's wait and work. The time ends when this is dropped, which also happens when the queue is.
pub(crate) struct KeyTimer {
    metrics: Arc<QueueMetrics>,
    since: Instant,
    running: bool,
}

impl QueueMetrics {
    pub fn named(name: &str) -> Arc<Self> {
        let mut by_name = BY_NAME.lock();
        by_name.get(name).and_then(Weak::upgrade).unwrap_or_else(|| {
            by_name.retain(|_, metrics| metrics.strong_count() > 0);
            let metrics = Arc::new(Self::new([name]));
            by_name.insert(name.into(), Arc::downgrade(&metrics));
            metrics
        })
    }

    fn new(name: [&str; 1]) -> Self {
        let running = Arc::<Mutex<BTreeMap<Instant, u32>>>::default();
        let (unfinished, longest) = (UNFINISHED.with(name), LONGEST.with(name));
        let starts = running.clone();
        unfinished.follow(move || {
            Some(starts.lock().iter().fold(0.0, |sum, (start, count)| sum + (start.elapsed() * *count).as_secs_f64()))
        });
        let starts = running.clone();
        longest.follow(move || Some(starts.lock().keys().next().map_or(0.0, |start| start.elapsed().as_secs_f64())));
        Self {
            depth: DEPTH.with(name),
            adds: ADDS.with(name),
            retries: RETRIES.with(name),
            wait: WAIT.with(name),
            work: WORK.with(name),
            running,
            _ages: [unfinished, longest],
        }
    }

    pub fn enter(self: &Arc<Self>) -> KeyTimer {
        self.adds.increment();
        self.depth.add(1.0);
        KeyTimer { metrics: self.clone(), since: Instant::now(), running: false }
    }
}

impl KeyTimer {
    pub fn start_work(&mut self) {
        let now = Instant::now();
        self.metrics.depth.add(-1.0);
        self.metrics.wait.observe(now - self.since);
        *self.metrics.running.lock().entry(now).or_default() += 1;
        (self.since, self.running) = (now, true);
    }
}

impl Drop for KeyTimer {
    fn drop(&mut self) {
        if !self.running {
            return self.metrics.depth.add(-1.0);
        }
        self.metrics.work.observe(self.since.elapsed());
        let mut running = self.metrics.running.lock();
        if let Some(count @ 2..) = running.remove(&self.since) {
            running.insert(self.since, count - 1);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use crate::{
        client::{Key, Limiter},
        controller::queue::{Priority, Queue},
        telemetry::metrics::samples,
    };

    fn figures<const COUNT: usize>(names: [&str; COUNT]) -> [String; COUNT] {
        names.map(|name| {
            let series = format!("workqueue_{name}{{name=\"twins\"}} ");
            samples(&series).concat().replace(&series, "")
        })
    }

    #[tokio::test(start_paused = true)]
    async fn queues_of_one_name_add_up_and_one_that_goes_takes_its_keys_along() {
        let (busy, idle, limiter) = (Queue::named("twins"), Queue::named("twins"), Limiter::fixed(8));
        for (name, priority) in [("a", Priority::Low), ("a", Priority::High), ("b", Priority::High)] {
            busy.push(Key::new(None, name), priority);
            idle.push(Key::new(None, name), priority);
        }
        let names = ["adds_total", "depth", "unfinished_work_seconds", "longest_running_processor_seconds"];
        assert_eq!(figures(names), ["4", "4", "0", "0"]);

        let work = busy.work(&limiter, |_, _| std::future::pending());
        tokio::time::timeout(Duration::from_secs(3), work).await.unwrap_err();
        assert_eq!(figures(names), ["4", "2", "6", "3"]);
        drop(busy);
        assert_eq!(figures(names), ["4", "2", "0", "0"]);
        drop(idle);
        assert_eq!(figures(names), [""; 4]);
    }
}
