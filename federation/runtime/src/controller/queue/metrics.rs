//! The figures that client-go gives for a work queue.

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

static METERS: Mutex<BTreeMap<String, Weak<Meter>>> = Mutex::new(BTreeMap::new());

/// Shared by all queues of one name.
pub(crate) struct Meter {
    depth: Arc<Gauge>,
    adds: Arc<Counter>,
    pub retries: Arc<Counter>,
    wait: Arc<Histogram>,
    work: Arc<Histogram>,
    /// How many pieces of work in progress began at each instant.
    running: Arc<Mutex<BTreeMap<Instant, u32>>>,
    _ages: [Arc<Gauge>; 2],
}

/// One key's way through a queue. It ends when it is dropped, also if that is because the queue is.
pub(crate) struct Ticket {
    meter: Arc<Meter>,
    since: Instant,
    running: bool,
}

impl Meter {
    pub fn named(name: &str) -> Arc<Self> {
        let mut meters = METERS.lock();
        meters.get(name).and_then(Weak::upgrade).unwrap_or_else(|| {
            meters.retain(|_, meter| meter.strong_count() > 0);
            let meter = Arc::new(Self::new([name]));
            meters.insert(name.into(), Arc::downgrade(&meter));
            meter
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

    pub fn enter(self: &Arc<Self>) -> Ticket {
        self.adds.increment();
        self.depth.add(1.0);
        Ticket { meter: self.clone(), since: Instant::now(), running: false }
    }
}

impl Ticket {
    pub fn start_work(&mut self) {
        let now = Instant::now();
        self.meter.depth.add(-1.0);
        self.meter.wait.observe(now - self.since);
        *self.meter.running.lock().entry(now).or_default() += 1;
        (self.since, self.running) = (now, true);
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        if !self.running {
            return self.meter.depth.add(-1.0);
        }
        self.meter.work.observe(self.since.elapsed());
        let mut running = self.meter.running.lock();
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
