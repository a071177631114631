//! How long the fleet is without a leader, after a clean stop and after a crash.

use std::time::{Duration, Instant};

use federation_testkit::{Daemon, Signal};

use crate::{
    observers::MEMBERS,
    options::Options,
    report::{Measure, Report, Target, milliseconds},
    stage::Stage,
    turn::{Side, Turn},
    workload::{Revision, names},
};

const STOP: Measure = Measure { name: "stop to edit visible, ms", decimals: 0, target: Target::Median(1000.0) };
/// The default lease lasts 15 s.
const CRASH: Measure = Measure { name: "crash to edit visible, s", decimals: 2, target: Target::Always(16.0) };
/// For a standby to fill its caches, which it does not announce.
const WARM_UP: Duration = Duration::from_secs(2);

pub async fn measure(stage: &Stage, options: &Options, report: &mut Report) {
    let (first, names) = (&stage.federation.manager, names(options.objects));
    let edited = names.last().unwrap();
    let mut turn = Turn::begin(stage, Side::Manager).await;
    turn.seed(&names).await;
    let mut hand_over = async |from: &Daemon, to: &Daemon, signal| {
        to.start();
        tokio::time::sleep(WARM_UP).await;
        let (revision, start) = (Revision::fresh(), Instant::now());
        from.signal(signal);
        // The edit comes after the end, so that only the new leader can deliver it.
        from.wait_for_exit().await;
        stage.workload.edit(edited, revision).await;
        let gap = turn.observers.shown(&MEMBERS, edited, revision).await - start;
        turn.settle(edited, revision).await;
        gap
    };
    let second = first.replica();
    for _ in 0..options.rounds {
        report.add(STOP, milliseconds(hand_over(first, &second, Signal::TERM).await), None);
        report.add(CRASH, hand_over(&second, first, Signal::KILL).await.as_secs_f64(), None);
    }
    turn.end().await;
}
