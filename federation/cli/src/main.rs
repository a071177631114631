//! The `federation` command.
//!
//! Each folder imports only the folders below it in this list.
//!
//! | Folder | Job |
//! |---|---|
//! | [`commands`] | One module for each subcommand: its flags, the order of its steps, and its text |
//! | [`dashboard`] | The web server of the dashboard |
//! | [`operations`] | Changes to clusters: install, deploy, join, enable, disable, federate |
//! | [`fleet`] | Reads of the host and the members, and what `federation_plan` makes of them |
//! | [`client`] | The one client for API servers, with its errors and its report of writes |
//! | [`args`] | The global flags, and parsers for names |
//! | [`terminal`] | Output, tables, colour and questions |

mod args;
mod client;
mod commands;
mod dashboard;
mod fleet;
mod operations;
mod terminal;

use std::process::ExitCode;

use anyhow::Context;
use federation_runtime::{
    memory,
    telemetry::{logging, profiling},
};

use crate::{
    args::{global::UsageError, invocation},
    commands::Arguments,
    terminal::output,
};

#[global_allocator]
static ALLOCATOR: profiling::Allocator = profiling::allocator();

fn main() -> ExitCode {
    let arguments: Arguments = invocation::parse();
    let failure_code = arguments.command.failure_code();
    run(arguments).unwrap_or_else(|error| {
        output::note(format_args!("error: {error:#}"));
        ExitCode::from(if error.is::<UsageError>() { 2 } else { failure_code })
    })
}

fn run(Arguments { command, global }: Arguments) -> anyhow::Result<ExitCode> {
    logging::start(&["federation"], global.verbosity.unwrap_or(command.default_verbosity()));
    let runtime = tokio::runtime::Runtime::new().context("cannot start worker threads")?;
    runtime.spawn(memory::release_free_pages());
    let outcome = runtime.block_on(command.run(&global));
    // Dropping the runtime would wait for a name lookup or a download that we have given up on.
    runtime.shutdown_background();
    outcome
}
