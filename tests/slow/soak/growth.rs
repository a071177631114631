//! Whether the processes that are never killed hold more late in the run than early in it.

use super::stage::Stage;
use crate::{fixtures::median, vitals::Vitals};

/// The first round fills caches and buffers, and is left out.
const WARM_UP: usize = 1;

struct Measure {
    name: &'static str,
    /// The most that it may be late in the run, given what it was early.
    bound: fn(u64) -> u64,
}

/// Some connections are opened on first use in each term of a leader, and each takes two tasks.
const MEASURES: [Measure; 3] = [
    Measure { name: "KiB", bound: |early| early + early / 4 },
    Measure { name: "sockets", bound: |early| early + 4 },
    Measure { name: "tasks", bound: |early| early + 8 },
];

/// For each veteran, its measures after each round.
#[derive(Default)]
pub struct Growth([(&'static str, Vec<[u64; MEASURES.len()]>); 2]);

impl Growth {
    pub async fn sample(&mut self, stage: &Stage) {
        for ((role, daemon), history) in stage.veterans().into_iter().zip(&mut self.0) {
            let vitals = Vitals::of(daemon);
            let tasks = daemon.port("metrics").await.metric("tokio_alive_tasks").await.unwrap() as u64;
            stage.note(&format!("{role} holds {vitals}, {tasks} tasks"));
            history.0 = role;
            history.1.push([vitals.memory_kib, vitals.sockets, tasks]);
        }
    }

    pub fn can_be_judged(&self) -> bool {
        self.0[0].1.len() >= WARM_UP + 2
    }

    /// Compares the medians of the first and the last third of the rounds.
    pub fn assert_flat(&self) {
        let mut grown = Vec::new();
        for (role, rounds) in &self.0 {
            let rounds = &rounds[WARM_UP..];
            let third = rounds.len().div_ceil(3);
            for (index, Measure { name, bound }) in MEASURES.iter().enumerate() {
                let [early, late] = [&rounds[..third], &rounds[rounds.len() - third..]]
                    .map(|rounds| median(rounds.iter().map(|round| round[index])));
                let change = format!("{role} went from {early} to {late} {name}");
                println!("{change}");
                grown.extend((late > bound(early)).then_some(change));
            }
        }
        assert!(grown.is_empty(), "not flat: {grown:#?}");
    }
}
