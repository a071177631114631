//! From an edit on the host until every member shows it.

use super::alternate;
use crate::{
    observers::MEMBERS,
    options::Options,
    report::{Measure, Report, Target, median, milliseconds, p99},
    stage::Stage,
    turn::{Side, Turn},
    workload::names,
};

const MEDIAN: Measure = Measure { name: "edit visible, median, ms", decimals: 2, target: Target::Ratio(1.2) };
const TAIL: Measure = Measure { name: "edit visible, p99, ms", decimals: 2, target: Target::Ratio(1.5) };
/// Edits of each object, so that a 99th percentile is not simply the slowest.
const PASSES: usize = 6;

pub async fn measure(stage: &Stage, options: &Options, report: &mut Report) {
    let names = names(stage.workload.kind.share_of(options.samples));
    for round in 0..options.rounds {
        let sample = async |side| latencies(stage, side, &names).await;
        let [manager, floor] = alternate(round, [Side::Manager, Side::Floor], sample).await;
        report.add(MEDIAN, median(&manager), Some(median(&floor)));
        report.add(TAIL, p99(&manager), Some(p99(&floor)));
    }
}

/// In milliseconds.
pub async fn latencies(stage: &Stage, side: Side, names: &[String]) -> Vec<f64> {
    let mut turn = Turn::begin(stage, side).await;
    turn.seed(names).await;
    let mut latencies = Vec::new();
    for name in names.iter().cycle().take(names.len() * PASSES) {
        latencies.push(milliseconds(turn.edit_and_settle(name, &MEMBERS).await));
    }
    turn.end().await;
    latencies
}
