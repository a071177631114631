//! A restart with a burst's objects in place, and one edit right after it.

use std::time::{Duration, Instant};

use crate::{
    machine::until_idle,
    observers::MEMBERS,
    options::Options,
    report::{Measure, Report, Target, milliseconds},
    stage::Stage,
    turn::{Side, Turn},
    workload::{Revision, names},
    writes::Writes,
};

const MEMBER_WRITES: Measure = Measure { name: "member writes of a restart", decimals: 0, target: Target::Always(0.0) };
const HOST_WRITES: Measure = Measure { name: "host writes of a restart", decimals: 0, target: Target::Always(0.0) };
const FIRST_EDIT: Measure = Measure { name: "start to edit visible, ms", decimals: 0, target: Target::Always(2000.0) };

/// The edit itself, and its status.
const HOST_WRITES_OF_AN_EDIT: f64 = 2.0;
const QUIET: Duration = Duration::from_secs(3);

pub async fn measure(stage: &Stage, options: &Options, report: &mut Report) {
    let names = names(options.objects);
    let mut turn = Turn::begin(stage, Side::Manager).await;
    turn.seed(&names).await;
    restart(stage, &mut turn, &names, options.rounds, report).await;
    turn.end().await;
}

/// With `names` in place.
pub async fn restart(stage: &Stage, turn: &mut Turn<'_>, names: &[String], rounds: usize, report: &mut Report) {
    let Stage { federation, .. } = stage;
    // The one that a manager working through its list would reach last.
    let edited = names.last().unwrap();
    let mut before = Writes::when_quiet(federation, QUIET).await;
    for _ in 0..rounds {
        federation.manager.stop().await;
        let (revision, start) = (Revision::fresh(), Instant::now());
        federation.manager.start();
        stage.workload.edit(edited, revision).await;
        let latency = turn.observers.shown(&MEMBERS, edited, revision).await - start;
        turn.settle(edited, revision).await;

        until_idle(&[federation.manager.pid()]).await;
        let after = Writes::when_quiet(federation, QUIET).await;
        let writes = after.since(&before);
        before = after;
        let on_members = writes.on_members() - MEMBERS.len() as f64;
        let on_host = writes.on_host() - HOST_WRITES_OF_AN_EDIT;
        report.add(MEMBER_WRITES, on_members, None);
        report.add(HOST_WRITES, on_host, None);
        report.add(FIRST_EDIT, milliseconds(latency), None);
        if on_members > 0.0 || on_host > 0.0 {
            report.note(format!("all writes of a round with too many: {writes}"));
        }
    }
}
