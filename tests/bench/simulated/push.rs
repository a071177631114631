//! Simulated members in push mode: memory, time and the host's load as the fleet fills, then edits, faults and a restart.

use std::{
    slice,
    time::{Duration, Instant},
};

use super::{
    fleet::Fleet,
    plot::{self, Curve, Point},
    protocol::{Command, Faults},
};
use crate::{
    options::Options,
    report::{Measure, Report, Target, median, milliseconds},
    workload::names,
};

const fn measure_of(name: &'static str, decimals: usize, target: Target) -> Measure {
    Measure { name, decimals, target }
}

const IDLE_MEMBER: Measure = measure_of("an idle member, KiB", 0, Target::Always(300.0));
const PAIR: Measure = measure_of("a further pair, bytes", 0, Target::Always(300.0));
const RESIDENT: Measure = measure_of("resident when full, MiB", 0, Target::None);
const PEAK: Measure = measure_of("peak resident, MiB", 0, Target::None);
const FILLING: Measure = measure_of("pairs delivered a second", 0, Target::None);
const GROWTH: Measure = measure_of("the last burst, against the second, s", 1, Target::Ratio(1.2));
const PROCESSOR: Measure = measure_of("processor time a copy, ms", 3, Target::Always(0.3));
const MEMBER_WRITES: Measure = measure_of("member writes a copy", 3, Target::Always(1.0));
const HOST_WRITES: Measure = measure_of("host writes an object", 2, Target::None);
const BUSY_RATE: Measure = measure_of("host writes a second, filling", 1, Target::None);
const RESTING_RATE: Measure = measure_of("host writes a second, at rest", 1, Target::None);
const RESTING_PROCESSOR: Measure = measure_of("share of a core, at rest", 3, Target::None);
const ETCD: Measure = measure_of("the host's etcd, bytes a pair", 0, Target::None);
const DISTANT: Measure = measure_of("edit at 50 ms latency, ms", 0, Target::None);
const THROTTLED: Measure = measure_of("wave with 5% of 429s, s", 2, Target::None);
const HUNG_EDIT: Measure = measure_of("edit with a tenth hung, ms", 0, Target::Ratio(1.2));
const HUNG_WAVE: Measure = measure_of("wave with a tenth hung, s", 2, Target::Ratio(1.2));
const RESTART: Measure = measure_of("restart to edit visible, s", 1, Target::None);
const RESTART_IDLE: Measure = measure_of("restart to idle, s", 1, Target::None);
const RESTART_WRITES: Measure = measure_of("member writes of a restart", 0, Target::Always(0.0));
const RESTART_STATUSES: Measure = measure_of("status writes of a restart, less the edit's", 0, Target::None);
const RESTART_PEAK: Measure = measure_of("peak resident in a restart, MiB", 0, Target::None);

/// The objects come in so many bursts.
const BURSTS: usize = 5;
const EDITS: usize = 15;
/// Objects that are edited at once.
const WAVE: usize = 20;
const REST: Duration = Duration::from_secs(20);

pub async fn measure(options: &Options, report: &mut Report) {
    let (heading, mut curves) = (report.heading.clone(), Vec::new());
    let names = names(options.objects.max(BURSTS * WAVE));
    for &members in &options.members {
        report.heading = format!("{heading} of {members}");
        let mut fleet = Fleet::start(members, false, &options.manager_flags).await;
        let alone = fleet.usage().resident_mib;
        fleet.join_in_push_mode().await;
        report.add(IDLE_MEMBER, (fleet.usage().resident_mib - alone) * 1024.0 / members as f64, None);
        curves.push(Curve { members, points: fill(&mut fleet, &names, report).await });
        rest(&fleet, report).await;
        edit_under_faults(&mut fleet, &names, report).await;
        restart(&mut fleet, &names, report).await;
    }
    options.plot.iter().for_each(|path| plot::draw(path, &curves));
}

async fn fill(fleet: &mut Fleet, names: &[String], report: &mut Report) -> Vec<Point> {
    let (usage, (patches, writes)) = (fleet.usage(), fleet.host_writes().await);
    let (member_writes, etcd) = (fleet.tell(Command::Count).await.writes, etcd_bytes(fleet).await);
    let mut points = vec![Point { pairs: 0.0, resident_mib: usage.resident_mib, seconds: 0.0 }];
    for burst in names.chunks(names.len().div_ceil(BURSTS)) {
        let (start, Point { pairs, seconds, .. }) = (Instant::now(), points[points.len() - 1]);
        fleet.create(burst).await;
        let (pairs, seconds) = (pairs + (burst.len() * fleet.members) as f64, seconds + start.elapsed().as_secs_f64());
        fleet.until_idle().await;
        points.push(Point { pairs, resident_mib: fleet.usage().resident_mib, seconds });
        eprintln!("        {pairs} pairs: {:.0} MiB, {seconds:.0} s", fleet.usage().resident_mib);
    }
    // The first burst also grows the buffers of every connection, which no further pair does.
    let [_, first, second, .., before_last, last] = points[..] else { unreachable!("there are five bursts") };
    report.add(PAIR, (last.resident_mib - first.resident_mib) * f64::from(1 << 20) / (last.pairs - first.pairs), None);
    report.add(RESIDENT, last.resident_mib, None);
    report.add(PEAK, fleet.usage().peak_mib, None);
    report.add(FILLING, last.pairs / last.seconds, None);
    report.add(GROWTH, last.seconds - before_last.seconds, Some(second.seconds - first.seconds));
    report.add(PROCESSOR, (fleet.usage().processor_ms - usage.processor_ms) / last.pairs, None);
    report.add(MEMBER_WRITES, (fleet.tell(Command::Count).await.writes - member_writes) as f64 / last.pairs, None);
    let (patches_now, writes_now) = fleet.host_writes().await;
    report.add(HOST_WRITES, (patches_now - patches) / names.len() as f64, None);
    report.add(BUSY_RATE, (writes_now - writes) / last.seconds, None);
    report.add(ETCD, (etcd_bytes(fleet).await - etcd) / last.pairs, None);
    points
}

/// Without the history, which an API server drops every five minutes.
async fn etcd_bytes(fleet: &Fleet) -> f64 {
    fleet.federation.host.compact_etcd().await;
    // etcd counts the pages as free only at a later commit.
    fleet.federation.host.compact_etcd().await;
    fleet.federation.host.etcd_bytes().await as f64
}

async fn rest(fleet: &Fleet, report: &mut Report) {
    let (usage, (_, writes)) = (fleet.usage(), fleet.host_writes().await);
    tokio::time::sleep(REST).await;
    report.add(RESTING_PROCESSOR, (fleet.usage().processor_ms - usage.processor_ms) / milliseconds(REST), None);
    report.add(RESTING_RATE, (fleet.host_writes().await.1 - writes) / REST.as_secs_f64(), None);
}

async fn edit_under_faults(fleet: &mut Fleet, names: &[String], report: &mut Report) {
    let (singles, wave) = (&names[..EDITS], &names[EDITS..EDITS + WAVE]);
    let limit = if fleet.members <= 100 { 100.0 } else { 1000.0 };
    let edit = measure_of("edit visible on all, ms", 0, Target::Median(limit));
    for latency in edits(fleet, singles, false).await {
        report.add(edit, latency, None);
    }

    fleet.tell(Command::SetFaults(Faults { latency_millis: 50, ..Faults::default() })).await;
    report.add(DISTANT, median(&edits(fleet, singles, false).await), None);

    fleet.tell(Command::SetFaults(Faults::default())).await;
    let (calm_edit, calm_wave) = (median(&edits(fleet, singles, true).await), waves(fleet, wave).await);
    fleet.tell(Command::SetFaults(Faults { hung: true, ..Faults::default() })).await;
    report.add(HUNG_EDIT, median(&edits(fleet, singles, true).await), Some(calm_edit));
    report.add(HUNG_WAVE, waves(fleet, wave).await, Some(calm_wave));

    fleet.tell(Command::SetFaults(Faults::default())).await;
    fleet.until_placed(names).await;
    fleet.until_idle().await;
    fleet.tell(Command::SetFaults(Faults { throttled: 0.05, ..Faults::default() })).await;
    report.add(THROTTLED, fleet.edit(wave, false).await.as_secs_f64(), Some(calm_wave));
    fleet.tell(Command::SetFaults(Faults::default())).await;
    fleet.until_placed(wave).await;
}

/// One at a time, in milliseconds. Hung members delay a status, so the pause after each is the same for all cases.
async fn edits(fleet: &mut Fleet, names: &[String], steady: bool) -> Vec<f64> {
    let mut latencies = Vec::new();
    for name in names {
        latencies.push(milliseconds(fleet.edit(slice::from_ref(name), steady).await));
        tokio::time::sleep(Duration::from_millis(500)).await;
    }
    latencies
}

/// The median of three, in seconds, until the members that never hang have them.
async fn waves(fleet: &mut Fleet, names: &[String]) -> f64 {
    let mut times = Vec::new();
    for _ in 0..3 {
        times.push(fleet.edit(names, true).await.as_secs_f64());
        tokio::time::sleep(Duration::from_secs(2)).await;
    }
    median(&times)
}

async fn restart(fleet: &mut Fleet, names: &[String], report: &mut Report) {
    fleet.until_idle().await;
    let (member_writes, (patches, _)) = (fleet.tell(Command::Count).await.writes, fleet.host_writes().await);
    fleet.federation.manager.restart().await;
    let (start, last) = (Instant::now(), &names[names.len() - 1..]);
    report.add(RESTART, fleet.edit(last, false).await.as_secs_f64(), None);
    fleet.until_placed(last).await;
    report.add(RESTART_IDLE, (fleet.until_idle().await - start).as_secs_f64(), None);
    report.add(RESTART_WRITES, (fleet.tell(Command::Count).await.writes - member_writes - fleet.members) as f64, None);
    // Less the edit and its status.
    report.add(RESTART_STATUSES, fleet.host_writes().await.0 - patches - 2.0, None);
    report.add(RESTART_PEAK, fleet.usage().peak_mib, None);
}
