//! From a change to a copy until the member shows it undone.

use std::time::Instant;

use serde_json::json;

use super::edit;
use crate::{
    observers::MEMBERS,
    options::Options,
    report::{Measure, Report, Target, highest, median, milliseconds},
    stage::Stage,
    turn::{Side, Turn},
    workload::{Revision, names},
};

const TYPICAL: Measure =
    Measure { name: "undone, against the floor's edit, ms", decimals: 2, target: Target::Ratio(2.0) };
const SLOWEST: Measure = Measure { name: "slowest sample, ms", decimals: 2, target: Target::Always(100.0) };

pub async fn measure(stage: &Stage, options: &Options, report: &mut Report) {
    let names = names(options.samples);
    for _ in 0..options.rounds {
        let repairs = latencies(stage, Side::Manager, &names).await;
        report.add(TYPICAL, median(&repairs), Some(median(&edit::latencies(stage, Side::Floor, &names).await)));
        report.add(SLOWEST, highest(&repairs), None);
    }
}

/// In milliseconds, one for each name: repeated changes to one copy count as a fight, and are undone slowly on purpose.
pub async fn latencies(stage: &Stage, side: Side, names: &[String]) -> Vec<f64> {
    let members = stage.federation.members().map(|member| member.as_manager("meddler"));
    let mut turn = Turn::begin(stage, side).await;
    let declared = turn.seed(names).await;
    let mut latencies = Vec::new();
    for (name, (member, place)) in names.iter().zip(members.iter().zip(MEMBERS).cycle()) {
        let (drifted, start) = (Revision::fresh(), Instant::now());
        member.patch(&stage.workload.copy(name), json!({"data": drifted.data()})).await;
        turn.observers.shown(&[place], name, drifted).await;
        latencies.push(milliseconds(turn.observers.shown(&[place], name, declared).await - start));
    }
    turn.end().await;
    latencies
}
