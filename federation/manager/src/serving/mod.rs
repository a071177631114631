//! The manager's ports.

use std::sync::Arc;

use federation_runtime::Failure;
use serde::Serialize;

use crate::process::Process;

#[derive(clap::Args, Clone, Debug, PartialEq, Serialize)]
#[group(id = "serving")]
#[command(next_help_heading = "Serving")]
#[serde(rename_all = "kebab-case")]
pub struct Options {
    /// The address for health checks
    #[arg(long, value_name = "ADDRESS", default_value = ":8080")]
    pub healthz_addr: String,
    /// The address for metrics
    #[arg(long, value_name = "ADDRESS", default_value = ":9090")]
    pub metrics_addr: String,
    /// The address of the TLS port, for the webhook and diagnostics
    #[arg(long, value_name = "ADDRESS")]
    pub listen: Option<String>,
}

/// Serves until the process has finished, and then drains.
pub(crate) async fn run(process: Arc<Process>) -> Result<(), Failure> {
    process.finished.cancelled().await;
    Ok(())
}
