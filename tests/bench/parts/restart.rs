//! A restart with a burst's objects in place, and one edit right after it.

use std::time::{Duration, Instant};

use crate::{
    observers::MEMBERS,
    options::Options,
    report::{Measure, Report, Target, milliseconds},
    stage::Stage,
    turn::{Side, Turn},
    workload::{Revision, names},
    writes::Writes,
};

const MEMBER_WRITES: Measure = Measure { name: "restart: member writes", decimals: 0, target: Target::Always(0.0) };
const HOST_WRITES: Measure = Measure { name: "restart: host writes", decimals: 0, target: Target::Always(0.0) };
const FIRST_EDIT: Measure = Measure { name: "restart: start to edit visible, ms", decimals: 0, target: Target::None };

/// The edit itself, and its status.
const HOST_WRITES_OF_AN_EDIT: f64 = 2.0;
const QUIET: Duration = Duration::from_secs(3);

pub async fn measure(stage: &Stage, options: &Options, report: &mut Report) {
    let Stage { federation, .. } = stage;
    let names = names(options.objects);
    // The one that a manager working through its list would reach last.
    let edited = names.last().unwrap();
    let mut turn = Turn::begin(stage, Side::Manager).await;
    turn.seed(&names).await;
    let mut before = Writes::when_quiet(federation, QUIET).await;
    for _ in 0..options.rounds {
        federation.manager.stop().await;
        let (revision, start) = (Revision::fresh(), Instant::now());
        federation.manager.start();
        stage.workload.edit(edited, revision).await;
        let latency = turn.observers.shown(&MEMBERS, edited, revision).await - start;
        turn.settle(edited, revision).await;

        let after = Writes::when_quiet(federation, QUIET).await;
        let writes = after.since(&before);
        before = after;
        let on_members = writes.on_members() - MEMBERS.len() as f64;
        let on_host = writes.on_host() - HOST_WRITES_OF_AN_EDIT;
        report.add(MEMBER_WRITES, on_members, None);
        report.add(HOST_WRITES, on_host, None);
        report.add(FIRST_EDIT, milliseconds(latency), None);
        if on_members > 0.0 || on_host > 0.0 {
            report.note(format!("restart: all writes of a round with too many: {writes}"));
        }
    }
    turn.end().await;
}
