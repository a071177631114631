//! A burst of ten times the usual size: its time, an edit beside it, and a restart after it.

use std::time::{Duration, Instant};

use super::{
    burst::{self, COPIES, PROCESSOR, STATUSES, USUAL_CONCURRENCY},
    restart::restart,
};
use crate::{
    machine::{Usage, until_idle},
    observers::{MEMBERS, Observers},
    options::Options,
    report::{Measure, Report, Target, highest, median, milliseconds},
    stage::Stage,
    turn::{BurstTimes, Side, Turn},
    workload::{Kind, Revision, Workload, names},
};

const GROWTH: Measure =
    Measure { name: "time an object, against a tenth as many, ms", decimals: 2, target: Target::Ratio(1.2) };
const RESIDENT: Measure = Measure { name: "resident afterwards, MiB", decimals: 1, target: Target::Always(80.0) };
const RESTARTED: Measure = Measure { name: "resident after a restart, MiB", decimals: 1, target: Target::Always(80.0) };
const BESIDE: Measure = Measure { name: "edit in another namespace, ms", decimals: 0, target: Target::Median(250.0) };
const SLOWEST: Measure = Measure { name: "the slowest such edit, ms", decimals: 0, target: Target::None };

const NEIGHBOUR: &str = "neighbour";
const BETWEEN_EDITS: Duration = Duration::from_secs(1);

/// One round, in which each side has new servers: they could not delete so many objects in one call.
pub async fn measure(options: &Options, report: &mut Report) {
    let heading = report.heading.clone();
    let floor = turn(Side::FloorWithStatusesLast, None, options, report).await;
    turn(Side::Manager, Some(floor), options, report).await;
    report.heading = format!("{heading}, pull");
    turn(Side::Agents, Some(floor), options, report).await;
}

async fn turn(side: Side, floor: Option<BurstTimes>, options: &Options, report: &mut Report) -> BurstTimes {
    let stage = Stage::start(Kind::ConfigMap, options.manager_flags.clone()).await;
    let (federation, few, many) = (&stage.federation, names(options.objects), names(options.objects * 10));
    // The first grows the servers' heaps and caches.
    burst::burst(&stage, side, &few, USUAL_CONCURRENCY).await;
    let small = burst::burst(&stage, side, &few, USUAL_CONCURRENCY).await.times;

    let mut turn = Turn::begin(&stage, side).await;
    let Some(floor) = floor else { return turn.burst(&many, Revision::fresh(), USUAL_CONCURRENCY).await };
    let mut neighbour = Neighbour::start(&stage).await;
    let before = Usage::of(federation.manager.pid());
    let times = tokio::select! {
        times = turn.burst(&many, Revision::fresh(), USUAL_CONCURRENCY) => times,
        () = neighbour.keep_editing() => unreachable!("it goes on for ever"),
    };
    let each = |time: Duration, names: &[String]| milliseconds(time) / names.len() as f64;
    report.add(COPIES, times.copies.as_secs_f64(), Some(floor.copies.as_secs_f64()));
    report.add(STATUSES, times.statuses.as_secs_f64(), Some(floor.statuses.as_secs_f64()));
    report.add(GROWTH, each(times.statuses, &many), Some(each(small.statuses, &few)));
    report.add(BESIDE, median(&neighbour.latencies), None);
    report.add(SLOWEST, highest(&neighbour.latencies), None);
    until_idle(&[federation.manager.pid()]).await;
    if let Some((before, after)) = before.zip(Usage::of(federation.manager.pid())) {
        report.add(RESIDENT, after.resident_mib, None);
        report.add(PROCESSOR, (after.processor_ms - before.processor_ms) / (many.len() * MEMBERS.len()) as f64, None);
    }
    if side == Side::Manager {
        restart(&stage, &mut turn, &many, options.rounds, report).await;
        Usage::of(federation.manager.pid()).inspect(|usage| report.add(RESTARTED, usage.resident_mib, None));
    }
    times
}

/// One object in a namespace of its own.
struct Neighbour {
    workload: Workload,
    observers: Observers,
    /// In milliseconds.
    latencies: Vec<f64>,
}

impl Neighbour {
    async fn start(Stage { federation, .. }: &Stage) -> Self {
        let (workload, revision) =
            (Workload::new(federation, federation.federated_namespace(&["*"]).await), Revision::fresh());
        let mut observers = Observers::start(federation, &workload).await;
        workload.create(NEIGHBOUR, revision).await;
        observers.shown(&MEMBERS, NEIGHBOUR, revision).await;
        Self { workload, observers, latencies: Vec::new() }
    }

    async fn keep_editing(&mut self) {
        loop {
            tokio::time::sleep(BETWEEN_EDITS).await;
            let (revision, start) = (Revision::fresh(), Instant::now());
            self.workload.edit(NEIGHBOUR, revision).await;
            self.latencies.push(milliseconds(self.observers.shown(&MEMBERS, NEIGHBOUR, revision).await - start));
        }
    }
}
