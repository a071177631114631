//! What the process uses, and how its tasks contend for threads and its threads for processors.

use std::{
    fs,
    sync::LazyLock,
    time::{Duration, SystemTime},
};

use rustix::process::{Resource, getrlimit};
use tokio::{
    runtime::{Handle, RuntimeMetrics},
    time::Instant,
};

use super::{
    family::Family,
    kinds::{ExternalCounter, Gauge, Histogram},
};

/// The unit of times in `/proc`, on every architecture that Kubernetes runs on.
const TICKS_PER_SECOND: f64 = 100.0;
const DELAY_PROBE_PERIOD: Duration = Duration::from_secs(1);

static STARTED: LazyLock<SystemTime> = LazyLock::new(SystemTime::now);

type Read = fn(&RuntimeMetrics) -> Option<f64>;

static GAUGES: [(Family<Gauge, 0>, Read); 9] = [
    (Family::new("process_resident_memory_bytes", "Resident memory.", []), |_| resident_bytes()),
    (Family::new("process_virtual_memory_bytes", "Virtual memory.", []), |_| Some(status("VmSize:")? * 1024.0)),
    (Family::new("process_threads", "Threads.", []), |_| status("Threads:")),
    (Family::new("process_open_fds", "Open file descriptors.", []), |_| {
        Some(fs::read_dir("/proc/self/fd").ok()?.count() as f64)
    }),
    (Family::new("process_max_fds", "The limit on file descriptors.", []), |_| {
        Some(getrlimit(Resource::Nofile).current? as f64)
    }),
    (Family::new("process_start_time_seconds", "When the process started, in Unix time.", []), |_| {
        Some(STARTED.duration_since(SystemTime::UNIX_EPOCH).ok()?.as_secs_f64())
    }),
    (Family::new("tokio_workers", "Threads that run tasks.", []), |tokio| Some(tokio.num_workers() as f64)),
    (Family::new("tokio_alive_tasks", "Tasks that have not ended.", []), |tokio| Some(tokio.num_alive_tasks() as f64)),
    (Family::new("tokio_global_queue_depth", "Tasks in the shared queue that wait for a thread.", []), |tokio| {
        Some(tokio.global_queue_depth() as f64)
    }),
];

static COUNTERS: [(Family<ExternalCounter, 0>, Read); 3] = [
    (Family::new("process_cpu_seconds_total", "User and system time.", []), |_| {
        cpu_seconds(&fs::read_to_string("/proc/self/stat").ok()?)
    }),
    (Family::new("tokio_busy_seconds_total", "Time that threads spent running tasks.", []), |tokio| {
        Some((0..tokio.num_workers()).map(|worker| tokio.worker_total_busy_duration(worker).as_secs_f64()).sum())
    }),
    (Family::new("tokio_parks_total", "How often a thread ran out of work.", []), |tokio| {
        Some((0..tokio.num_workers()).map(|worker| tokio.worker_park_count(worker) as f64).sum())
    }),
];

static DELAY: Family<Histogram, 0> =
    Family::new("tokio_scheduling_delay_seconds", "How late a task that sleeps for a second runs again.", []);

/// Serves the metrics of the process for as long as it runs. It never returns. Those from `/proc` exist on Linux only.
pub async fn watch_process() {
    LazyLock::force(&STARTED);
    let follow = |gauge: &Gauge, read: Read| {
        let tokio = Handle::current().metrics();
        gauge.follow(move || read(&tokio));
    };
    let _gauges = GAUGES.each_ref().map(|(family, read)| {
        let gauge = family.with([]);
        follow(&gauge, *read);
        gauge
    });
    let _counters = COUNTERS.each_ref().map(|(family, read)| {
        let counter = family.with([]);
        follow(&counter.0, *read);
        counter
    });

    let delay = DELAY.with([]);
    loop {
        let due = Instant::now() + DELAY_PROBE_PERIOD;
        tokio::time::sleep_until(due).await;
        delay.observe(due.elapsed());
    }
}

pub(crate) fn resident_bytes() -> Option<f64> {
    Some(status("VmRSS:")? * 1024.0)
}

fn status(field: &str) -> Option<f64> {
    let status = fs::read_to_string("/proc/self/status").ok()?;
    status.lines().find_map(|line| line.strip_prefix(field)?.split_whitespace().next()?.parse().ok())
}

fn cpu_seconds(stat: &str) -> Option<f64> {
    // The program's name comes before, in brackets, and may hold anything.
    let mut ticks = stat.rsplit_once(')')?.1.split_whitespace().skip(11).map(|field| field.parse::<f64>().ok());
    Some((ticks.next()?? + ticks.next()??) / TICKS_PER_SECOND)
}

#[cfg(test)]
mod tests {
    #[test]
    fn processor_time_is_user_plus_system_whatever_the_programs_name() {
        assert_eq!(super::cpu_seconds("7 (a) b) S 1 7 7 0 -1 4194304 90 0 0 0 120 30 5 5 20 0 3"), Some(1.5));
    }
}
