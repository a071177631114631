//! What a process holds, read from `/proc`.

use std::{fmt, fs};

use federation_testkit::Daemon;

#[derive(Clone, Copy, Debug, Default)]
pub struct Vitals {
    /// Resident memory without the program's code, which would hide a growing heap, most of all in a debug build.
    pub memory_kib: u64,
    pub sockets: u64,
}

impl Vitals {
    pub fn of(daemon: &Daemon) -> Self {
        let descriptors = fs::read_dir(format!("/proc/{}/fd", daemon.pid())).expect("it runs, and on Linux");
        let targets = descriptors.filter_map(|entry| fs::read_link(entry.ok()?.path()).ok());
        let sockets = targets.filter(|target| target.to_string_lossy().starts_with("socket:")).count() as u64;
        Self { memory_kib: status_kib(daemon, "RssAnon:"), sockets }
    }

    /// The higher of each.
    pub fn max(self, other: Self) -> Self {
        Self { memory_kib: self.memory_kib.max(other.memory_kib), sockets: self.sockets.max(other.sockets) }
    }
}

impl fmt::Display for Vitals {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{:.1} MiB, {} sockets", mib(self.memory_kib), self.sockets)
    }
}

pub fn mib(kib: u64) -> f64 {
    kib as f64 / 1024.0
}

/// Has the kernel note the highest memory from now on, which sampling could miss.
pub fn forget_peak(daemon: &Daemon) {
    fs::write(format!("/proc/{}/clear_refs", daemon.pid()), "5").expect("a child's peak can be reset");
}

/// The most memory since [`forget_peak`], less the code that is resident now.
pub fn peak_kib(daemon: &Daemon) -> u64 {
    status_kib(daemon, "VmHWM:") - status_kib(daemon, "RssFile:")
}

/// The processor time that the process has used, in hundredths of a second.
pub fn cpu_ticks(daemon: &Daemon) -> u64 {
    let stat = fs::read_to_string(format!("/proc/{}/stat", daemon.pid())).expect("it runs, and on Linux");
    let after_name = stat.rsplit(')').next().unwrap().split_whitespace();
    after_name.skip(11).take(2).map(|ticks| ticks.parse::<u64>().unwrap()).sum()
}

fn status_kib(daemon: &Daemon, field: &str) -> u64 {
    let status = fs::read_to_string(format!("/proc/{}/status", daemon.pid())).expect("it runs, and on Linux");
    let size = status.lines().find_map(|line| line.strip_prefix(field)?.split_whitespace().next()?.parse().ok());
    size.unwrap_or_else(|| panic!("the process has ended, or its status lacks {field}"))
}
