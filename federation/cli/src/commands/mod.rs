//! The subcommands, a file for each.

#[cfg(feature = "demo")]
mod demo;
mod install;
mod join;
mod manager;
mod unjoin;
mod version;

use anyhow::Result;

use crate::options::Global;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Run a host and three members on this machine, with an example delivered, until Ctrl-C
    #[cfg(feature = "demo")]
    Demo(demo::Options),
    /// Put the CRDs, the settings and the default types on the host cluster
    Install(install::Options),
    /// Run the controllers that keep the members in step with the host
    Manager(manager::Options),
    /// Make a cluster a member
    Join(join::Options),
    /// Remove a member, leaving its copies in place
    Unjoin(unjoin::Options),
    /// Print the version of this program
    Version(version::Options),
}

impl Command {
    pub async fn run(self, global: &Global) -> Result<()> {
        match self {
            #[cfg(feature = "demo")]
            Self::Demo(options) => demo::run(options, global).await,
            Self::Install(options) => install::run(options, global).await,
            Self::Manager(options) => manager::run(options, global).await,
            Self::Join(options) => join::run(options, global).await,
            Self::Unjoin(options) => unjoin::run(options, global).await,
            Self::Version(options) => version::run(&options),
        }
    }

    /// The manager's log is its output. The other commands have their own.
    pub fn default_verbosity(&self) -> u8 {
        if matches!(self, Self::Manager(_)) { 2 } else { 0 }
    }
}
