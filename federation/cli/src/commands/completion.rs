//! `federation completion`

use anyhow::Result;
use clap_complete::Shell;

use crate::{args::invocation, terminal::output};

#[derive(clap::Args)]
pub struct Options {
    /// The shell that will read the script
    shell: Shell,
}

pub fn run(options: &Options, program: clap::Command) -> Result<()> {
    let (name, mut script) = (invocation::program_name(), Vec::new());
    clap_complete::generate(options.shell, &mut program.name(name), name, &mut script);
    output::write_result(&String::from_utf8(script)?)
}
