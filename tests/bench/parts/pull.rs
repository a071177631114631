//! Members in pull mode: edits, drift and a burst beside push, the agent's memory, and a reconnect.

use std::time::{Duration, Instant};

use federation_testkit::Site;

use super::{alternate, burst, drift, edit};
use crate::{
    machine::Usage,
    observers::MEMBERS,
    options::Options,
    report::{Measure, Report, Target, highest, median, milliseconds, p99},
    stage::Stage,
    turn::{Side, Turn},
    workload::{Revision, names},
    writes::Writes,
};

const LATENCY: Measure = Measure { name: "edit, against push, ms", decimals: 2, target: Target::Ratio(1.5) };
const TAIL: Measure = Measure { name: "edit, p99, against push, ms", decimals: 2, target: Target::None };
const DRIFT: Measure = Measure { name: "drift, against push, ms", decimals: 2, target: Target::None };
const BURST: Measure = Measure { name: "burst, against push, s", decimals: 2, target: Target::None };
const PROCESSOR: Measure = Measure { name: "manager's processor time a copy, ms", decimals: 3, target: Target::None };
const MEMORY: Measure = Measure { name: "largest agent, MiB", decimals: 1, target: Target::Always(20.0) };
const MANAGER_MEMORY: Measure = Measure { name: "manager, MiB", decimals: 1, target: Target::None };
const RECONNECT: Measure = Measure { name: "cut to idle, ms", decimals: 0, target: Target::Always(2000.0) };
const WRITES: Measure = Measure { name: "member writes", decimals: 0, target: Target::Always(0.0) };
const TRAFFIC: Measure = Measure { name: "bytes a copy", decimals: 0, target: Target::None };
const LARGE_MEMORY: Measure = Measure { name: "agent, MiB", decimals: 1, target: Target::None };

/// Longer than an agent at rest puts off a save, and than a stream must last for the next pause to be the shortest.
const SAVED: Duration = Duration::from_secs(5);
const LOOK: Duration = Duration::from_millis(20);
/// Longer than the first pause of an agent that has lost its stream.
const IDLE: Duration = Duration::from_millis(500);
/// A ping or a probe is smaller.
const CHATTER_BYTES: usize = 512;

pub async fn measure(stage: &Stage, options: &Options, report: &mut Report) {
    const SIDES: [Side; 2] = [Side::Agents, Side::Manager];
    let (edited, many, federation) = (names(options.samples), names(options.objects), &stage.federation);
    for round in 0..options.rounds {
        let [pull, push] = alternate(round, SIDES, async |side| edit::latencies(stage, side, &edited).await).await;
        report.add(LATENCY, median(&pull), Some(median(&push)));
        report.add(TAIL, p99(&pull), Some(p99(&push)));
        let [pull, push] = alternate(round, SIDES, async |side| drift::latencies(stage, side, &edited).await).await;
        report.add(DRIFT, median(&pull), Some(median(&push)));
        let burst = async |side| burst::burst(stage, side, &many, burst::USUAL_CONCURRENCY).await;
        let [pull, push] = alternate(round, SIDES, burst).await;
        report.add(BURST, pull.times.statuses.as_secs_f64(), Some(push.times.statuses.as_secs_f64()));
        if let Some((before, after)) = pull.usage {
            report.add(
                PROCESSOR,
                (after.processor_ms - before.processor_ms) / (many.len() * MEMBERS.len()) as f64,
                None,
            );
        }

        let mut turn = Turn::begin_pulling(stage, false).await;
        turn.seed_through_agents(&many).await;
        let resident = |pid| Usage::of(pid).map(|usage| usage.resident_mib);
        if let Some(manager) = resident(federation.manager.pid()) {
            report.add(MEMORY, highest(&federation.members().map(|it| resident(it.agent.pid()).unwrap())), None);
            report.add(MANAGER_MEMORY, manager, None);
        }
        turn.end().await;
    }
}

/// It must come last: it leaves its objects, because a server cannot delete so many in one call.
pub async fn measure_reconnect(stage: &Stage, options: &Options, report: &mut Report) {
    let (names, federation) = (names(options.objects * 10), &stage.federation);
    let mut turn = Turn::begin_pulling(stage, true).await;
    turn.seed_through_agents(&names).await;
    for _ in 0..options.rounds {
        let before = Writes::read(federation).await;
        let (bytes, connections) = (federation.a.wire.bytes(), federation.a.wire.connections());
        federation.a.wire.resume();
        report.add(RECONNECT, milliseconds(time_to_idle(&federation.a).await), None);
        assert_eq!(federation.a.wire.connections(), connections + 1, "the agent must have called again");
        report.add(TRAFFIC, (federation.a.wire.bytes() - bytes) as f64 / names.len() as f64, None);
        report.add(WRITES, Writes::when_quiet(federation, SAVED).await.since(&before).on_members(), None);
    }
    let revision = Revision::fresh();
    stage.workload.edit(&names[0], revision).await;
    federation.a.wait_for(&stage.workload.copy(&names[0]), |copy| copy["data"] == revision.data()).await;
    Usage::of(federation.a.agent.pid()).inspect(|usage| report.add(LARGE_MEMORY, usage.resident_mib, None));
}

/// Until the last moment at which the wire carried more than chatter, or the agent used the processor.
async fn time_to_idle(member: &Site) -> Duration {
    let read = || (member.wire.bytes(), Usage::of(member.agent.pid()).map(|usage| usage.processor_ms));
    let (start, mut before) = (Instant::now(), read());
    let mut last_busy = start;
    while last_busy.elapsed() < IDLE {
        tokio::time::sleep(LOOK).await;
        let now = read();
        if now.0 - before.0 > CHATTER_BYTES || now.1 != before.1 {
            last_busy = Instant::now();
        }
        before = now;
    }
    last_busy - start
}
