//! What the figures were measured on, and what a process takes of it. Without Linux's `/proc`, much is unknown.

use std::{
    process::Command,
    time::{Duration, Instant},
};

use federation_testkit::{Federation, Process, Programs};

/// The unit of processor times in `/proc`, whatever the kernel's own tick.
const MILLISECONDS_PER_TICK: f64 = 10.0;
const UNKNOWN: &str = "unknown";

pub async fn describe(federation: &Federation, load_at_start: &str) -> String {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let processor = field("cpuinfo", "model name").unwrap_or(format!("{UNKNOWN} processor"));
    let memory = mebibytes("meminfo", "MemTotal").map_or(UNKNOWN.into(), |size| format!("{:.0} GiB", size / 1024.0));
    let kernel = read("sys/kernel/osrelease").unwrap_or_default();
    let system = format!("{} {}", std::env::consts::OS, kernel.trim());

    let build = federation.cli(["version"]).await.success();
    let profile = if cfg!(debug_assertions) { "DEBUG BUILD: the figures say little" } else { "release build" };
    let kubernetes = federation.host.get("/version").await.unwrap()["gitVersion"].take();
    let config = federation.host.get(&federation.system_object("KubeFedConfig", "kubefed")).await.unwrap();
    [
        format!("{processor}, {cores} cores, {memory} of memory, {system}; load at the start {load_at_start}"),
        format!("{} ({profile})", build.trim()),
        format!("Kubernetes {}; {}, without fsync", kubernetes.as_str().unwrap_or(UNKNOWN), etcd_version().await),
        format!("health checks {}", config["spec"]["clusterHealthCheck"]),
    ]
    .join("\n")
}

async fn etcd_version() -> String {
    let mut command = Command::new(Programs::locate().unwrap().etcd);
    command.arg("--version").env_clear();
    if cfg!(target_arch = "aarch64") {
        command.env("ETCD_UNSUPPORTED_ARCH", "arm64");
    }
    let printed = Process::spawn(&mut command).wait().await.stdout;
    format!("etcd {}", printed.lines().find_map(|line| line.strip_prefix("etcd Version: ")).unwrap_or(UNKNOWN))
}

/// The load average of the last minute.
pub fn load() -> String {
    read("loadavg").and_then(|text| Some(text.split_once(' ')?.0.to_owned())).unwrap_or(UNKNOWN.into())
}

/// What a process holds now, and has used since it started.
pub struct Usage {
    pub resident_mib: f64,
    pub peak_mib: f64,
    /// User and system time of all its threads.
    pub processor_ms: f64,
}

impl Usage {
    pub fn of(pid: u32) -> Option<Self> {
        let (stat, status) = (read(&format!("{pid}/stat"))?, format!("{pid}/status"));
        // The program's name may hold spaces. `utime` and `stime` are the twelfth and thirteenth fields after it.
        let times = stat.rsplit_once(") ")?.1.split(' ').skip(11).take(2);
        let ticks: f64 = times.map(|ticks| ticks.parse::<f64>().ok()).sum::<Option<_>>()?;
        Some(Self {
            resident_mib: mebibytes(&status, "VmRSS")?,
            peak_mib: mebibytes(&status, "VmHWM")?,
            processor_ms: ticks * MILLISECONDS_PER_TICK,
        })
    }
}

/// The processor time that the machine has spent on anything but this process and `other`.
pub fn processor_ms_of_the_rest(other: Option<u32>) -> Option<f64> {
    // The first line sums all cores: user, nice and system time come first.
    let stat = read("stat")?;
    let ticks: f64 =
        stat.split_whitespace().skip(1).take(3).map(|ticks| ticks.parse::<f64>().ok()).sum::<Option<_>>()?;
    let ours = other.into_iter().chain([std::process::id()]).map(|pid| Some(Usage::of(pid)?.processor_ms));
    Some(ticks * MILLISECONDS_PER_TICK - ours.sum::<Option<f64>>()?)
}

/// Waits until each of these processes takes under a third of a core, and returns since when that has been so.
pub async fn until_idle(pids: &[u32]) -> Instant {
    const WINDOW: Duration = Duration::from_secs(1);
    let used = || pids.iter().map(|pid| Usage::of(*pid).map_or(0.0, |usage| usage.processor_ms)).collect::<Vec<_>>();
    loop {
        let (start, before) = (Instant::now(), used());
        tokio::time::sleep(WINDOW).await;
        if used().iter().zip(before).all(|(now, before)| now - before < WINDOW.as_millis() as f64 / 3.0) {
            return start;
        }
    }
}

fn mebibytes(file: &str, name: &str) -> Option<f64> {
    Some(field(file, name)?.strip_suffix(" kB")?.parse::<f64>().ok()? / 1024.0)
}

fn field(file: &str, name: &str) -> Option<String> {
    read(file)?.lines().find_map(|line| Some(line.strip_prefix(name)?.split_once(':')?.1.trim().to_owned()))
}

fn read(file: &str) -> Option<String> {
    std::fs::read_to_string(format!("/proc/{file}")).ok()
}
