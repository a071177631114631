//! What a member that answers nothing costs the other two.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use super::alternate;
use crate::{
    observers::{MEMBERS, Place},
    options::Options,
    report::{Measure, Report, Target, median, milliseconds},
    stage::Stage,
    turn::{Side, Turn},
    workload::{Revision, names},
};

const LATENCY: Measure = Measure { name: "edit on the other two, ms", decimals: 2, target: Target::Ratio(2.0) };
const OTHERS: [Place; 2] = [MEMBERS[0], MEMBERS[1]];
/// Long enough for the manager to stop waiting for the frozen member, and to write statuses without it.
const SPELL: Duration = Duration::from_secs(2);

pub async fn measure(stage: &Stage, options: &Options, report: &mut Report) {
    let names = names(options.samples);
    let mut turn = Turn::begin(stage, Side::Manager).await;
    turn.seed(&names).await;
    for round in 0..options.rounds {
        let sample = async |frozen| match frozen {
            true => with_one_frozen(stage, &mut turn, &names).await,
            false => with_none_frozen(&mut turn, &names).await,
        };
        let [frozen, healthy] = alternate(round, [true, false], sample).await;
        report.add(LATENCY, frozen, Some(healthy));
    }
    turn.end().await;
    report.note("the floor is the manager itself, with no member frozen".into());
}

async fn with_none_frozen(turn: &mut Turn<'_>, names: &[String]) -> f64 {
    let mut latencies = Vec::new();
    for name in for_a_spell(names) {
        latencies.push(milliseconds(turn.edit_and_settle(name, &OTHERS).await));
    }
    median(&latencies)
}

async fn with_one_frozen(stage: &Stage, turn: &mut Turn<'_>, names: &[String]) -> f64 {
    let server = stage.federation.c.plane.api_server();
    let (mut latencies, mut latest) = (Vec::new(), HashMap::new());
    server.freeze();
    for name in for_a_spell(names) {
        let revision = Revision::fresh();
        latencies.push(milliseconds(turn.edit(name, revision, &OTHERS).await));
        latest.insert(name, revision);
    }
    server.thaw();
    for (name, revision) in latest {
        turn.settle(name, revision).await;
    }
    median(&latencies)
}

/// Every name once, and then round again until the spell is over.
fn for_a_spell(names: &[String]) -> impl Iterator<Item = &String> {
    let start = Instant::now();
    names.iter().chain(names.iter().cycle().take_while(move |_| start.elapsed() < SPELL))
}
