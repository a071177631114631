//! The measurements.

mod burst;
mod drift;
mod edit;
mod federate;
mod frozen;
mod handover;
mod large;
mod pull;
mod restart;
mod stages;
mod status;

use std::time::Instant;

use clap::ValueEnum;

use crate::{
    machine,
    options::{Options, Part},
    report::Report,
    simulated,
    stage::Stage,
    workload::Kind,
};

/// Returns what it was measured on, and the figures.
pub async fn run(options: &Options) -> (String, Report) {
    let (start, load_at_start, mut report) = (Instant::now(), machine::load(), Report::default());
    let new_stage = async |kind| Stage::start(kind, options.manager_flags.clone()).await;
    let first = new_stage(Kind::ConfigMap).await;
    let setting = machine::describe(&first.federation, &load_at_start).await;
    let mut shared = Some(first);
    for part in Part::value_variants().iter().filter(|part| options.includes(**part)) {
        let report = &mut report;
        report.heading = part.to_possible_value().unwrap().get_name().into();
        eprintln!("{:>4} s  {}", start.elapsed().as_secs(), report.heading);
        // Idle servers take processor time too.
        shared.take_if(|_| *part >= Part::Deployments);
        match (part, &shared) {
            (Part::Edit, Some(stage)) => edit::measure(stage, options, report).await,
            (Part::Drift, Some(stage)) => drift::measure(stage, options, report).await,
            (Part::Frozen, Some(stage)) => frozen::measure(stage, options, report).await,
            (Part::Burst, Some(stage)) => burst::measure(stage, options, report).await,
            (Part::Restart, Some(stage)) => restart::measure(stage, options, report).await,
            (Part::Handover, Some(stage)) => handover::measure(stage, options, report).await,
            (Part::Federate, Some(stage)) => federate::measure(stage, options, report).await,
            (Part::Stages, Some(stage)) => stages::measure(stage, options, report).await,
            (Part::Status, Some(stage)) => status::measure(stage, options, report).await,
            (Part::Pull, Some(stage)) => pull::measure(stage, options, report).await,
            (Part::Reconnect, Some(stage)) => pull::measure_reconnect(stage, options, report).await,
            (Part::Deployments, _) => {
                let stage = new_stage(Kind::Deployment).await;
                edit::measure(&stage, options, report).await;
                burst::measure(&stage, options, report).await;
            }
            (Part::Large, _) => large::measure(options, report).await,
            (Part::Fleet, _) => simulated::measure_push(options, report).await,
            (Part::Agents, _) => simulated::measure_pull(options, report).await,
            (_, None) => unreachable!("the parts on the shared stage come first"),
        }
    }
    eprintln!("{:>4} s  done", start.elapsed().as_secs());
    (setting, report)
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
