//! The subcommands. Each module has one command's flags, the order of its steps and its text, and imports no other
//! command.
//!
//! To add a command, add its module, a variant of [`Command`], and an arm in [`Command::run`].

mod approve;
mod completion;
mod dashboard;
#[cfg(feature = "demo")]
mod demo;
mod diff;
mod disable;
mod doctor;
mod enable;
mod explain;
mod federate;
mod holds;
mod install;
mod join;
mod manager;
mod orphaning_deletion;
mod readmit;
mod rollout;
mod status;
mod uninstall;
mod unjoin;
mod version;

use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser};

use crate::args::global::Global;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Run a host and three members on this machine, with an example delivered, until Ctrl-C
    #[cfg(feature = "demo")]
    Demo(demo::Options),
    /// Put the CRDs, the settings, the default types and the manager on the host cluster, or upgrade them
    Install(install::Options),
    /// Remove the installation and its federated objects from the host, leaving every copy in place
    Uninstall(uninstall::Options),
    /// Run the controllers that keep the members in step with the host
    Manager(Box<manager::Options>),
    /// Make a cluster a member
    Join(join::Options),
    /// Let a pull member in again whose agent has called with an expired certificate
    Readmit(readmit::Options),
    /// Remove a member, leaving its copies in place unless --purge is given
    Unjoin(unjoin::Options),
    /// Make a type federated
    Enable(enable::Options),
    /// Stop federating a type, leaving its copies in place
    Disable(disable::Options),
    /// Make federated objects from ordinary ones, on the host or in a file
    Federate(federate::Options),
    /// Choose whether a federated object's copies stay when it is deleted
    OrphaningDeletion(orphaning_deletion::Options),
    /// Show the members, and each federated object in each of them, problems first
    Status(status::Options),
    /// Say why each member has or lacks an object, and what it gets
    Explain(explain::Options),
    /// Show what files, or the host as it is, would change in the members
    Diff(diff::Options),
    /// Check the installation and its members, and say how to mend what is wrong
    Doctor(doctor::Options),
    /// Serve a read-only page of the fleet on this machine, until Ctrl-C
    Dashboard(dashboard::Options),
    /// List the removals and updates that wait for an approval
    Holds(holds::Options),
    /// Let what is held go ahead, or keep the copies and let go of them
    Approve(approve::Options),
    /// Follow and steer the staged release of a RolloutPolicy
    #[command(subcommand)]
    Rollout(rollout::Command),
    /// Print a shell's completion script
    Completion(completion::Options),
    /// Print the version of this program
    Version(version::Options),
}

impl Command {
    pub async fn run(self, global: &Global) -> Result<ExitCode> {
        let outcome = match self {
            Self::Diff(options) => return diff::run(options, global).await,
            Self::Status(options) => status::run(options, global).await,
            Self::Explain(options) => explain::run(options, global).await,
            Self::Doctor(options) => return doctor::run(options, global).await,
            Self::Dashboard(options) => dashboard::run(options, global).await,
            #[cfg(feature = "demo")]
            Self::Demo(options) => demo::run(options, global).await,
            Self::Install(options) => install::run(options, global).await,
            Self::Manager(options) => manager::run(*options, global).await,
            Self::Join(options) => join::run(options, global).await,
            Self::Readmit(options) => readmit::run(options, global).await,
            Self::Unjoin(options) => unjoin::run(options, global).await,
            Self::Uninstall(options) => uninstall::run(options, global).await,
            Self::Enable(options) => enable::run(options, global).await,
            Self::Disable(options) => disable::run(options, global).await,
            Self::Federate(options) => federate::run(options, global).await,
            Self::OrphaningDeletion(options) => orphaning_deletion::run(options, global).await,
            Self::Holds(options) => holds::run(options, global).await,
            Self::Approve(options) => approve::run(options, global).await,
            Self::Rollout(command) => command.run(global).await,
            Self::Completion(options) => completion::run(&options, Arguments::command()),
            Self::Version(options) => version::run(&options),
        };
        outcome.map(|()| ExitCode::SUCCESS)
    }

    /// The exit code for an error. `diff` uses 2, because there 1 means that something differs, as with `kubectl diff`.
    pub fn failure_code(&self) -> u8 {
        if matches!(self, Self::Diff(_)) { 2 } else { 1 }
    }

    /// The log level without `-v`. The log is the manager's only output, whereas the other commands print their own.
    pub fn default_verbosity(&self) -> u8 {
        if matches!(self, Self::Manager(_)) { 2 } else { 0 }
    }
}

/// Keeps objects that are declared on one Kubernetes cluster present and correct on many others.
#[derive(Parser)]
#[command(name = "federation", version)]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub global: Global,
}
