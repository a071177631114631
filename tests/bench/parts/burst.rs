//! Many new objects at once: the time, the writes, and what the manager's process takes.

use std::time::Duration;

use super::alternate;
use crate::{
    machine::{Usage, processor_ms_of_the_rest},
    observers::MEMBERS,
    options::Options,
    report::{Measure, Report, Target},
    stage::Stage,
    turn::{BurstTimes, Side, Turn},
    workload::{Kind, Revision, names},
    writes::Writes,
};

pub const COPIES: Measure = Measure { name: "all copies visible, s", decimals: 2, target: Target::Ratio(1.25) };
pub const STATUSES: Measure = Measure { name: "all statuses written, s", decimals: 2, target: Target::Ratio(1.25) };
const MEMBER_WRITES: Measure = Measure { name: "member writes a copy", decimals: 3, target: Target::Always(1.0) };
const HOST_WRITES: Measure = Measure { name: "host writes an object", decimals: 3, target: Target::Always(2.0) };
const RESIDENT: Measure = Measure { name: "resident afterwards, MiB", decimals: 1, target: Target::Always(30.0) };
const PEAK: Measure = Measure { name: "peak resident, MiB", decimals: 1, target: Target::None };
const SERVERS: Measure = Measure { name: "the servers' processor time, s", decimals: 1, target: Target::None };
const OWN: Measure = Measure { name: "the manager's processor time, s", decimals: 1, target: Target::None };
pub const PROCESSOR: Measure = Measure { name: "processor time a copy, ms", decimals: 3, target: Target::Median(0.3) };

/// Objects in flight. An API server allows 100 streams on a connection.
const CONCURRENCIES: [usize; 3] = [8, USUAL_CONCURRENCY, 96];
pub const USUAL_CONCURRENCY: usize = 32;
/// Longer than the manager puts off a status write.
const QUIET: Duration = Duration::from_millis(1500);

pub struct Outcome {
    pub times: BurstTimes,
    writes: Writes,
    servers_ms: Option<f64>,
    /// The manager's, before and after.
    pub usage: Option<(Usage, Usage)>,
}

pub async fn measure(stage: &Stage, options: &Options, report: &mut Report) {
    let is_plain = stage.workload.kind == Kind::ConfigMap;
    let names = names(stage.workload.kind.share_of(options.objects));
    // Each change in a Deployment's health is a write to the host.
    let judged = |measure| if is_plain { measure } else { Measure { target: Target::None, ..measure } };
    let concurrency = best_concurrency(stage, &names[..names.len().div_ceil(3)], report).await;
    let (objects, copies) = (names.len() as f64, (names.len() * MEMBERS.len()) as f64);
    for round in 0..options.rounds {
        let sides = [Side::Manager, Side::Floor, Side::FloorWithStatusesLast];
        let [manager, floor, statuses_last] =
            alternate(round, sides, async |side| burst(stage, side, &names, concurrency).await).await;

        let mut compare = |measure, time: fn(&Outcome) -> Duration| {
            let quicker_floor = time(&floor).min(time(&statuses_last));
            report.add(measure, time(&manager).as_secs_f64(), Some(quicker_floor.as_secs_f64()));
        };
        compare(COPIES, |outcome| outcome.times.copies);
        compare(STATUSES, |outcome| outcome.times.statuses);

        let member_writes = |outcome: &Outcome| outcome.writes.on_members() / copies;
        // Creating the object is its owner's write.
        let host_writes = |outcome: &Outcome| (outcome.writes.on_host() - objects) / objects;
        report.add(judged(MEMBER_WRITES), member_writes(&manager), Some(member_writes(&floor)));
        report.add(judged(HOST_WRITES), host_writes(&manager), Some(host_writes(&floor)));
        if is_plain && (member_writes(&manager) > 1.0 || host_writes(&manager) > 2.0) {
            report.note(format!("all writes of a round with too many: {}", manager.writes));
        }
        if let [Some(own), Some(one), Some(other)] = [&manager, &floor, &statuses_last].map(|it| it.servers_ms) {
            report.add(SERVERS, own / 1000.0, Some(one.min(other) / 1000.0));
        }
        if let Some((before, after)) = manager.usage {
            report.add(OWN, (after.processor_ms - before.processor_ms) / 1000.0, None);
            report.add(judged(RESIDENT), after.resident_mib, None);
            report.add(PEAK, after.peak_mib, None);
            report.add(PROCESSOR, (after.processor_ms - before.processor_ms) / copies, None);
        }
    }
}

pub async fn burst(stage: &Stage, side: Side, names: &[String], concurrency: usize) -> Outcome {
    let federation = &stage.federation;
    let usage = || (!side.is_floor()).then(|| Usage::of(federation.manager.pid())).flatten();
    let mut turn = Turn::begin(stage, side).await;
    let (writes_before, usage_before) = (Writes::read(federation).await, usage());
    let servers = || processor_ms_of_the_rest((!side.is_floor()).then(|| federation.manager.pid()));
    let servers_before = servers();
    let times = turn.burst(names, Revision::fresh(), concurrency).await;
    let servers_ms = servers().zip(servers_before).map(|(after, before)| after - before);
    let writes = Writes::when_quiet(federation, QUIET).await;
    let usage = usage_before.zip(usage());
    turn.end().await;
    Outcome { times, writes: writes.since(&writes_before), servers_ms, usage }
}

/// The concurrency at which the floor is quickest.
async fn best_concurrency(stage: &Stage, names: &[String], report: &mut Report) -> usize {
    // Untimed, or the first trial would pay for growing the servers' heaps and caches.
    burst(stage, Side::Floor, names, USUAL_CONCURRENCY).await;
    let mut trials = Vec::new();
    for concurrency in CONCURRENCIES {
        trials.push((burst(stage, Side::Floor, names, concurrency).await.times.statuses, concurrency));
    }
    let (_, best) = *trials.iter().min().unwrap();
    let tried: Vec<_> = trials.iter().map(|(time, concurrency)| format!("{time:.2?} at {concurrency}")).collect();
    report.note(format!("{best} objects in flight; for {} the floor took {}", names.len(), tried.join(", ")));
    best
}
