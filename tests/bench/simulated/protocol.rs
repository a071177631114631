//! What the benchmark and the simulating process say to each other, as one line of JSON each way.

use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
pub enum Command {
    /// Answers once so many copies of this revision have been stored. `steady` leaves out the members that may hang.
    Await {
        revision: u64,
        copies: usize,
        steady: bool,
    },
    SetFaults(Faults),
    /// Answers with the [`Counts`].
    Count,
    /// Gives each member an agent, whose join token is the member's name.
    StartAgents {
        manager: String,
        authorities: String,
        system_namespace: String,
    },
}

/// The process's first line.
#[derive(Serialize, Deserialize)]
pub struct Addresses {
    pub ca_pem: String,
    pub urls: Vec<String>,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Faults {
    /// Before every answer.
    pub latency_millis: u64,
    /// The share of writes that are answered with 429.
    pub throttled: f64,
    /// Those that [`may_hang`] take requests and answer none.
    pub hung: bool,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Counts {
    /// Refused ones included.
    pub writes: usize,
    pub open_watches: usize,
    /// Streams that the manager has welcomed, since the start.
    pub welcomes: usize,
}

pub fn member_name(number: usize) -> String {
    format!("member-{number:04}")
}

/// The UID of its system namespace.
pub fn cluster_id(number: usize) -> String {
    format!("00000000-0000-4000-8000-{number:012}")
}

pub fn may_hang(number: usize) -> bool {
    number % 10 == 5
}
