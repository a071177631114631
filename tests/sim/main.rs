//! The real manager on virtual time, against API servers in memory. `docs/reference/testing/simulation.md` is the manual.
//!
//! To extend it, add a row to the table in `actions`, `agents`, `faults`, `plots`, `restores`, `rollouts`, `slips` or `invariants`.

#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used, reason = "a harness fails its test by panicking")]

mod actions;
mod agents;
mod conformance;
mod costs;
mod faults;
mod invariants;
mod meter;
mod network;
mod plots;
mod process;
mod restores;
mod rollouts;
mod run;
mod server;
mod setup;
mod slips;
mod world;

use std::{collections::BTreeMap, ops::Range};

use crate::run::run;

const QUICK_SET: Range<u64> = 0..240;
/// What the steps are there to bring about. A quick set in which one of these never happens proves too little.
const OUTCOMES: &[&str] = &[
    "404 from a proxy",
    "409",
    "410",
    "429",
    "500",
    "500 for a write that was stored",
    "adoption",
    "agent starts with stored orders",
    "another replica leads",
    "batch behind a mistyped label",
    "copy deleted",
    "copy let go of",
    "crash after a write",
    "hold answered",
    "late reply",
    "late request",
    "lost reply",
    "lost request",
    "newer copy overwritten",
    "repair by an agent that is alone",
    "restart at rest",
    "restore behind a balancer",
    "restore beneath a running manager",
    "revision given to a stage",
    "revision pruned",
    "rollback",
    "slip corrected",
    "write of an older revision",
];

/// `SIM_SEEDS` is one seed, or a range such as `0..10000`.
fn chosen_seeds() -> Option<Range<u64>> {
    let text = std::env::var("SIM_SEEDS").ok()?;
    let number = |part: &str| part.parse().unwrap_or_else(|_| panic!("SIM_SEEDS={text} is neither N nor FROM..TO"));
    let seeds: Range<u64> = match text.split_once("..") {
        Some((from, to)) => number(from)..number(to),
        None => number(&text)..number(&text) + 1,
    };
    assert!(!seeds.is_empty(), "SIM_SEEDS={text} holds no seed");
    Some(seeds)
}

#[test]
fn every_invariant_holds_under_random_edits_and_faults() {
    let seeds = chosen_seeds().unwrap_or(QUICK_SET);
    let (mut tally, mut failed) = (BTreeMap::<_, u64>::new(), Vec::new());
    for seed in seeds.clone() {
        let record = run(seed, seeds.end - seeds.start == 1);
        record.trace.iter().flatten().for_each(|line| println!("{line}"));
        record.tally.iter().for_each(|(what, times)| *tally.entry(*what).or_default() += times);
        if let Some(violation) = record.violation {
            println!("seed {seed} breaks \"{}\": {}", violation.invariant, violation.message);
            failed.push(seed);
        }
    }
    println!("seeds {seeds:?}: {tally:#?}");
    assert!(failed.is_empty(), "seeds {failed:?} fail; set SIM_SEEDS to one of them to replay it with a trace");
    if seeds == QUICK_SET {
        let steps = setup::steps().chain(rollouts::STEPS).chain(agents::STEPS).map(|step| &step.name);
        let missed: Vec<_> = steps.chain(OUTCOMES).filter(|what| !tally.contains_key(*what)).collect();
        assert!(missed.is_empty(), "these never happened: {missed:?}");
    }
}

#[test]
fn a_seed_replays_exactly() {
    for seed in chosen_seeds().unwrap_or(0..10) {
        let [first, second] = [(); 2].map(|()| run(seed, true).trace.unwrap());
        assert!(first.len() > 100, "seed {seed} did next to nothing");
        if let Some((one, other)) = first.iter().zip(&second).find(|(one, other)| one != other) {
            panic!("two runs of seed {seed} part here; see the rules in the runtime's simulation.rs\n{one}\n{other}");
        }
        assert_eq!(first.len(), second.len(), "seed {seed}");
    }
}
