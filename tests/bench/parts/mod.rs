//! The measurements.

mod burst;
mod drift;
mod edit;
mod federate;
mod frozen;
mod handover;
mod pull;
mod restart;
mod stages;
mod status;

use std::time::Instant;

use crate::{
    options::{Options, Part},
    report::Report,
    stage::Stage,
};

pub async fn run(stage: &Stage, options: &Options) -> Report {
    let mut report = Report::default();
    let start = Instant::now();
    let begins = |name: &str, included: bool| {
        if included {
            eprintln!("{:>4} s  {name}", start.elapsed().as_secs());
        }
        included
    };
    if begins("edit", options.includes(Part::Edit)) {
        edit::measure(stage, options, &mut report).await;
    }
    if begins("drift", options.includes(Part::Drift)) {
        drift::measure(stage, options, &mut report).await;
    }
    if begins("frozen", options.includes(Part::Frozen)) {
        frozen::measure(stage, options, &mut report).await;
    }
    if begins("burst", options.includes(Part::Burst)) {
        burst::measure(stage, options, &mut report).await;
    }
    if begins("restart", options.includes(Part::Restart)) {
        restart::measure(stage, options, &mut report).await;
    }
    if begins("handover", options.includes(Part::Handover)) {
        handover::measure(stage, options, &mut report).await;
    }
    if begins("federate", options.includes(Part::Federate)) {
        federate::measure(stage, options, &mut report).await;
    }
    if begins("stages", options.includes(Part::Stages)) {
        stages::measure(stage, options, &mut report).await;
    }
    if begins("status", options.includes(Part::Status)) {
        status::measure(stage, options, &mut report).await;
    }
    // Last, because a switch of modes replaces the credentials that the floor uses.
    if begins("pull", options.includes(Part::Pull)) {
        pull::measure(stage, options, &mut report).await;
    }
    if begins("reconnect", options.includes(Part::Reconnect)) {
        pull::measure_reconnect(stage, options, &mut report).await;
    }
    begins("done", true);
    report
}

/// Runs each variant, and returns the results in the order given. They take turns at going first, since servers age.
async fn alternate<T, R, const N: usize>(round: usize, variants: [T; N], mut run: impl AsyncFnMut(T) -> R) -> [R; N] {
    let mut variants = Vec::from(variants);
    let first = round % N;
    variants.rotate_left(first);
    let mut results = Vec::new();
    for variant in variants {
        results.push(run(variant).await);
    }
    results.rotate_right(first);
    results.try_into().unwrap_or_else(|_| unreachable!("each variant has a result"))
}
