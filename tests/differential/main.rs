//! The differential test: after any history, a copy equals a first delivery of its template.
//!
//! It uses none of the product's code. Fields come from the member's OpenAPI schema, and an API server says what is
//! valid, what a first delivery stores and what cannot be changed. `docs/reference/testing/suites.md` is the manual.

#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used, reason = "a harness fails its test by panicking")]

mod change;
mod compare;
mod drafts;
mod fleet;
mod history;
mod kinds;
mod schema;
mod subject;
mod tally;
mod values;
mod verdict;
mod writers;

use std::{ops::Range, time::Instant};

use futures::{StreamExt, stream};

use crate::{fleet::Fleet, kinds::KINDS, tally::Tally};

/// Every kind three times in the push member, and three times in the pull member.
const QUICK_SET: Range<u64> = 0..6 * KINDS.len() as u64;
/// Longer runs have found a fault with each of these.
const ONCE_FAILED: [u64; 10] = [533, 701, 2930, 3101, 3311, 3557, 3725, 4493, 4514, 4973];
/// Each history holds a watch on the host, and one connection carries 100 streams.
const IN_FLIGHT: usize = 24;
const PROGRESS_EVERY: usize = 500;

/// `HISTORY_SEEDS` is a list of seeds and ranges, such as `7,100..200`.
fn chosen_seeds() -> Option<Vec<u64>> {
    let text = std::env::var("HISTORY_SEEDS").ok()?;
    let number = |part: &str| -> u64 {
        part.trim().parse().unwrap_or_else(|_| panic!("{part:?} in HISTORY_SEEDS is neither N nor FROM..TO"))
    };
    let range = |part: &str| match part.split_once("..") {
        Some((from, to)) => number(from)..number(to),
        None => number(part)..number(part) + 1,
    };
    let mut seeds: Vec<_> = text.split(',').flat_map(range).collect();
    seeds.sort_unstable();
    seeds.dedup();
    assert!(!seeds.is_empty(), "HISTORY_SEEDS={text} holds no seed");
    Some(seeds)
}

#[tokio::test]
async fn after_any_history_a_copy_equals_a_first_delivery() {
    let chosen = chosen_seeds();
    let seeds = chosen.clone().unwrap_or_else(|| QUICK_SET.chain(ONCE_FAILED).collect());
    let fleet = Fleet::start().await;
    let (started, mut tally, mut failed) = (Instant::now(), Tally::default(), Vec::new());

    let histories = stream::iter(&seeds).map(|&seed| history::run(&fleet, seed));
    let mut records = histories.buffer_unordered(IN_FLIGHT).enumerate();
    while let Some((index, record)) = records.next().await {
        if record.failure.is_some() || seeds.len() == 1 {
            println!("{record}");
        }
        if record.failure.is_some() {
            failed.push(record.seed);
        }
        tally.merge(record.tally);
        if (index + 1) % PROGRESS_EVERY == 0 {
            println!("{} histories in {:.0?}, of which {} failed", index + 1, started.elapsed(), failed.len());
        }
    }

    println!("{} histories in {:.0?}, of which {} failed\n{tally}", seeds.len(), started.elapsed(), failed.len());
    failed.sort_unstable();
    let failed = failed.iter().map(u64::to_string).collect::<Vec<_>>().join(",");
    assert!(failed.is_empty(), "rerun the histories that failed with HISTORY_SEEDS={failed}");
    if chosen.is_none() {
        let missed: Vec<_> = history::required_events().filter(|event| !tally.has(event)).collect();
        assert!(missed.is_empty(), "the quick set proves too little, since these never happened: {missed:?}");
    }
}
