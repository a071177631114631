//! Logging and signals.

use std::io::{self, IsTerminal};

use anyhow::{Context, Result};
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;
use tracing_subscriber::{EnvFilter, filter::filter_fn, fmt, prelude::*};

pub fn start_logging(verbosity: u8) {
    let level = match verbosity {
        0 => "warn",
        1..=3 => "info",
        4 | 5 => "debug",
        _ => "trace",
    };
    let from_environment = std::env::var("RUST_LOG").ok().filter(|directives| !directives.is_empty());
    let wanted = EnvFilter::new(from_environment.unwrap_or_else(|| format!("warn,federation={level}")));
    // kube's client logs whole bodies that it cannot decode, and those may be Secrets.
    let safe = filter_fn(|event| !event.target().starts_with("kube_client"));
    let lines = fmt::layer().with_writer(io::stderr).with_ansi(io::stderr().is_terminal()).log_internal_errors(false);
    tracing_subscriber::registry().with(wanted).with(safe).with(lines).init();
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
