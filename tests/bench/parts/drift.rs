//! From a change to a copy until the member shows it undone.

use std::time::Instant;

use serde_json::json;

use crate::{
    observers::MEMBERS,
    options::Options,
    report::{Measure, Report, Target, highest, median, milliseconds},
    stage::Stage,
    turn::{Side, Turn},
    workload::{Revision, names},
};

const TYPICAL: Measure = Measure { name: "drift: undone, ms", decimals: 2, target: Target::Median(100.0) };
const SLOWEST: Measure = Measure { name: "drift: slowest sample, ms", decimals: 2, target: Target::Always(100.0) };

pub async fn measure(stage: &Stage, options: &Options, report: &mut Report) {
    // Repeated changes to one copy count as a fight, and its repairs are slowed on purpose.
    let names = names(options.samples);
    let members = stage.federation.members().map(|member| member.as_manager("meddler"));
    for _ in 0..options.rounds {
        let mut turn = Turn::begin(stage, Side::Manager).await;
        let declared = turn.seed(&names).await;
        let mut latencies = Vec::new();
        for (name, (member, place)) in names.iter().zip(members.iter().zip(MEMBERS).cycle()) {
            let (drifted, start) = (Revision::fresh(), Instant::now());
            member.patch(&stage.workload.copy(name), json!({"data": drifted.data()})).await;
            turn.observers.shown(&[place], name, drifted).await;
            latencies.push(milliseconds(turn.observers.shown(&[place], name, declared).await - start));
        }
        turn.end().await;
        report.add(TYPICAL, median(&latencies), None);
        report.add(SLOWEST, highest(&latencies), None);
    }
}
