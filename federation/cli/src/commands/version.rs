//! `federation version`

use anyhow::Result;
use federation_manager::{BUILD, Build};

use crate::terminal::{
    output::{self, Format},
    program,
};

#[derive(clap::Args)]
pub struct Options {
    /// Print in this format
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,
}

pub fn run(options: &Options) -> Result<()> {
    let Build { version, git_commit, compiler, platform } = BUILD;
    match options.output {
        Some(format) => format.print(&BUILD),
        None => {
            let name = program::name();
            output::print(format_args!("{name} version: {version}, commit {git_commit}, {compiler}, {platform}"))
        }
    }
}
