//! `federation rollout`. It needs no right outside the policy's namespace.

mod control;
mod display;
mod history;
mod objects;
mod policy;
mod status;

use anyhow::Result;

use self::control::Verb;
use crate::args::global::Global;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Follow a rollout until it ends, and fail if it does
    Status(status::Options),
    /// List the stored revisions
    History(history::Options),
    /// Let the stage that waits for approval begin, or go on past one that can prove nothing
    Promote(control::Options),
    /// Update no further member
    Pause(control::Options),
    /// Go on after a pause, or release the declared revision again after a failure or an undo
    Resume(control::Options),
    /// Return the members to an earlier revision, leaving the federated objects as they are
    Undo {
        #[command(flatten)]
        options: control::Options,
        /// The revision [default: the last good one before this]
        #[arg(long, value_name = "NUMBER")]
        to_revision: Option<i64>,
    },
}

impl Command {
    pub async fn run(self, global: &Global) -> Result<()> {
        match self {
            Self::Status(options) => status::run(options, global).await,
            Self::History(options) => history::run(options, global).await,
            Self::Promote(options) => control::run(Verb::Promote, options, global).await,
            Self::Pause(options) => control::run(Verb::Pause, options, global).await,
            Self::Resume(options) => control::run(Verb::Resume, options, global).await,
            Self::Undo { options, to_revision } => control::run(Verb::Undo(to_revision), options, global).await,
        }
    }
}
