//! The command line.

use std::path::{Path, PathBuf};

use clap::{Parser, ValueEnum, builder::RangedU64ValueParser};

/// Measures the manager against a bare client on real control planes, and at scale on simulated members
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
    /// The sizes of the simulated fleets
    #[arg(long, value_delimiter = ',', default_value = "100,1000", value_parser = RangedU64ValueParser::<usize>::new().range(10..))]
    pub members: Vec<usize>,
    /// Where to draw the simulated fleets' memory and time, as SVG, counted from the repository's root
    #[arg(long, value_name = "FILE", value_parser = file_to_write)]
    pub plot: Option<PathBuf>,
    /// Be the process that simulates so many members
    #[arg(long, hide = true)]
    pub simulate: Option<usize>,
    /// A flag for the manager that begins each turn, such as --manager-flag=--workers=8
    #[arg(long = "manager-flag", value_name = "FLAG")]
    pub manager_flags: Vec<String>,
    /// Passed by `cargo bench`
    #[arg(long, hide = true)]
    pub bench: bool,
}

/// In the order in which they run.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, ValueEnum)]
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
    /// `status` and the dashboard, with ten times a burst's objects in place
    Status,
    // A switch of modes replaces the credentials that the floor uses, so these two are the last on the shared stage.
    /// Pull mode beside push, and an agent's memory with a burst's objects
    Pull,
    /// An agent reconnects, with ten times a burst's objects in place
    Reconnect,
    /// Edits and a burst of Deployments, with overrides and health
    Deployments,
    /// A burst of ten times the size, with an edit beside it and a restart after it
    Large,
    /// Simulated members in push mode, each with a burst's objects
    Fleet,
    /// Simulated members whose agents all reconnect at once
    Agents,
}

impl Options {
    pub fn includes(&self, part: Part) -> bool {
        self.parts.is_empty() || self.parts.contains(&part)
    }
}

fn positive() -> RangedU64ValueParser<usize> {
    RangedU64ValueParser::new().range(1..)
}

/// Cargo starts a benchmark in its package's folder. The file is written last, when a mistake would cost the whole run.
fn file_to_write(text: &str) -> Result<PathBuf, &'static str> {
    let path = Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../..")).join(text);
    let is_writable = !path.is_dir() && path.parent().is_some_and(Path::is_dir);
    is_writable.then_some(path).ok_or("name a file in a folder that exists")
}
