//! `federation completion`

use anyhow::Result;
use clap::CommandFactory;
use clap_complete::Shell;

use crate::{Arguments, invocation, output};

#[derive(clap::Args)]
pub struct Options {
    /// The shell that will read the script
    shell: Shell,
}

pub fn run(options: &Options) -> Result<()> {
    let (name, mut script) = (invocation::program_name(), Vec::new());
    clap_complete::generate(options.shell, &mut Arguments::command().name(name), name, &mut script);
    output::write_result(&String::from_utf8(script)?)
}
