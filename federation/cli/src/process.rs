//! Allocation, logging and signals.

use anyhow::{Context, Result};
use federation_runtime::{logging, profiling};
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

#[global_allocator]
static ALLOCATOR: profiling::Allocator = profiling::allocator();

pub fn start_logging(verbosity: u8) {
    logging::start("federation", verbosity);
}

/// A token that SIGTERM or Ctrl-C cancels. A second signal ends the process at once.
pub fn stop_signal() -> Result<CancellationToken> {
    let mut terminate = signal(SignalKind::terminate()).context("cannot listen for SIGTERM")?;
    let mut interrupt = signal(SignalKind::interrupt()).context("cannot listen for Ctrl-C")?;
    let token = CancellationToken::new();
    let stop = token.clone();
    tokio::spawn(async move {
        loop {
            tokio::select! {
                _ = terminate.recv() => {}
                _ = interrupt.recv() => {}
            }
            if stop.is_cancelled() {
                std::process::exit(1);
            }
            stop.cancel();
        }
    });
    Ok(token)
}
