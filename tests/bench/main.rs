//! Measures the manager on real control planes, against a bare client that makes only the necessary writes.
//!
//! `docs/performance.md` describes the method.

#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used, reason = "a broken run must not yield figures")]

mod floor;
mod machine;
mod observers;
mod options;
mod parts;
mod report;
mod stage;
mod turn;
mod workload;
mod writes;

use clap::Parser;

use crate::{options::Options, stage::Stage};

#[tokio::main]
async fn main() {
    let options = Options::parse();
    // `cargo test --all-targets` starts this program too, but without the flag.
    if !options.bench {
        return;
    }
    let load_at_start = machine::load();
    eprintln!("starting four control planes");
    let stage = Stage::start(options.manager_flags.clone()).await;
    let setting = machine::describe(&stage.federation, &load_at_start).await;
    let report = parts::run(&stage, &options).await;
    let Options { rounds, objects, samples, .. } = options;
    println!("\n{setting}\n{rounds} rounds, {samples} samples a round, bursts of {objects} objects\n\n{report}");
}
