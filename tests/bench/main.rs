//! Measures the manager on real control planes, against a bare client that makes only the necessary writes.
//!
//! `docs/reference/testing/benchmark.md` describes the method.

#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used, reason = "a broken run must not yield figures")]

mod deployment;
mod floor;
mod machine;
mod observers;
mod options;
mod parts;
mod report;
mod simulated;
mod stage;
mod turn;
mod workload;
mod writes;

use clap::Parser;

use crate::options::Options;

#[tokio::main]
async fn main() {
    let options = Options::parse();
    if let Some(members) = options.simulate {
        return simulated::serve(members).await;
    }
    // `cargo test --all-targets` starts this program too, but without the flag.
    if !options.bench {
        return;
    }
    let (setting, report) = parts::run(&options).await;
    let Options { rounds, objects, samples, .. } = options;
    println!("\n{setting}\n{rounds} rounds, {samples} samples a round, bursts of {objects} objects\n\n{report}");
}
