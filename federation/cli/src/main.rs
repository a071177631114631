//! The `federation` command.

mod cluster;
mod commands;
mod federating;
mod fleet;
mod holds;
mod host;
mod invocation;
mod membership;
mod object;
mod options;
mod output;
mod process;
mod report;
mod rights;
mod screen;
mod suggest;
mod types;
mod workload;

use std::process::ExitCode;

use anyhow::Context;
use clap::Parser;
use federation_runtime::config::{input, kubeconfig};

use crate::{
    commands::Command,
    options::{Global, UsageError},
};

/// Keeps objects that are declared on one Kubernetes cluster present and correct on many others.
#[derive(Parser)]
#[command(name = "federation", version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    global: Global,
}

fn main() -> ExitCode {
    let arguments: Arguments = invocation::parse();
    let failure_code = arguments.command.failure_code();
    run(arguments).unwrap_or_else(|error| {
        output::note(format_args!("error: {error:#}"));
        ExitCode::from(if error.is::<UsageError>() { 2 } else { failure_code })
    })
}

fn run(Arguments { command, global }: Arguments) -> anyhow::Result<ExitCode> {
    process::start_logging(global.verbosity.unwrap_or(command.default_verbosity()));
    let runtime = tokio::runtime::Runtime::new().context("cannot start worker threads")?;
    let outcome = runtime.block_on(command.run(&global));
    // Dropping the runtime would wait for a credential plugin or a download that we have given up on.
    runtime.shutdown_background();
    outcome
}
