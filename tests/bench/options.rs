//! The command line.

use clap::{Parser, ValueEnum, builder::RangedU64ValueParser};

/// Measures the manager against a bare client, on one host and three members
#[derive(Parser)]
#[command(bin_name = "cargo bench --bench performance --")]
pub struct Options {
    /// What to measure [default: everything]
    parts: Vec<Part>,
    /// How often each measurement is repeated
    #[arg(long, default_value_t = 5, value_parser = positive())]
    pub rounds: usize,
    /// The size of a burst
    #[arg(long, default_value_t = 1000, value_parser = positive())]
    pub objects: usize,
    /// Edits or drifts in a round, each on an object of its own
    #[arg(long, default_value_t = 50, value_parser = positive())]
    pub samples: usize,
    /// A flag for the manager that begins each turn, such as --manager-flag=--workers=8
    #[arg(long = "manager-flag", value_name = "FLAG")]
    pub manager_flags: Vec<String>,
    /// Passed by `cargo bench`
    #[arg(long, hide = true)]
    pub bench: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Part {
    /// From an edit on the host until every member shows it
    Edit,
    /// From a change to a copy until it is undone
    Drift,
    /// Edits while one member's API server is suspended
    Frozen,
    /// Many new objects at once: time, writes, memory and processor time
    Burst,
    /// A restart with a burst's objects in place
    Restart,
    /// A standby takes over, after a clean stop and after a crash
    Handover,
    /// `federate --contents` of a namespace with a burst's objects
    Federate,
    /// Under a RolloutPolicy with no soak: from one stage to the next
    Stages,
    /// Pull mode beside push: edits, and an agent's memory with a burst's objects
    Pull,
    /// `status` and the dashboard, with ten times a burst's objects in place
    Status,
    /// An agent reconnects, with ten times a burst's objects in place
    Reconnect,
}

impl Options {
    pub fn includes(&self, part: Part) -> bool {
        self.parts.is_empty() || self.parts.contains(&part)
    }
}

fn positive() -> RangedU64ValueParser<usize> {
    RangedU64ValueParser::new().range(1..)
}
