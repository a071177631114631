//! From an edit on the host until every member shows it.

use super::alternate;
use crate::{
    observers::MEMBERS,
    options::Options,
    report::{Measure, Report, Target, median, milliseconds},
    stage::Stage,
    turn::{Side, Turn},
    workload::names,
};

const LATENCY: Measure = Measure { name: "edit: visible on all members, ms", decimals: 2, target: Target::Ratio(1.5) };

pub async fn measure(stage: &Stage, options: &Options, report: &mut Report) {
    let names = names(options.samples);
    for round in 0..options.rounds {
        let sample = async |side| median_latency(Turn::begin(stage, side).await, &names).await;
        let [manager, floor] = alternate(round, [Side::Manager, Side::Floor], sample).await;
        report.add(LATENCY, manager, Some(floor));
    }
}

pub async fn median_latency(mut turn: Turn<'_>, names: &[String]) -> f64 {
    turn.seed(names).await;
    let mut latencies = Vec::new();
    for name in names {
        latencies.push(milliseconds(turn.edit_and_settle(name, &MEMBERS).await));
    }
    turn.end().await;
    median(&latencies)
}
