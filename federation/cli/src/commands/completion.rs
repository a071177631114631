//! `federation completion`

use anyhow::Result;
use clap_complete::Shell;

use crate::terminal::{output, program};

#[derive(clap::Args)]
pub struct Options {
    /// The shell that will read the script
    shell: Shell,
}

pub fn run(options: &Options, arguments: clap::Command) -> Result<()> {
    let (name, mut script) = (program::name(), Vec::new());
    clap_complete::generate(options.shell, &mut arguments.name(name), name, &mut script);
    output::write_result(&String::from_utf8(script)?)
}
