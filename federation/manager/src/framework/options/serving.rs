//! The flags for ports and logs.

use federation_runtime::{
    config::flags::Switch,
    server::{Address, Binding},
    telemetry::logging::{self, Format},
};
use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum PortKind {
    Health,
    Metrics,
    Tls,
}

#[derive(clap::Args, Clone, Debug, PartialEq, Serialize)]
#[group(id = "ports-and-logs")]
#[command(next_help_heading = "Ports and logs")]
#[serde(rename_all = "kebab-case")]
pub struct ServingOptions {
    /// Listen on the addresses below. Without it there are no health checks, no metrics and no webhook
    #[arg(long, switch = true)]
    serving: bool,
    /// Where to serve health checks over plain HTTP: :PORT, IP:PORT or off
    #[arg(long, value_name = "ADDRESS", default_value = ":8080")]
    healthz_addr: Address,
    /// Where to serve metrics over plain HTTP
    #[arg(long, value_name = "ADDRESS", default_value = ":9090")]
    metrics_addr: Address,
    /// Where to serve the webhook and diagnostics over TLS
    #[arg(long, value_name = "ADDRESS", default_value = "off")]
    listen: Address,
    /// Offer HTTP/2 on the TLS port
    #[arg(long, switch = true)]
    http2: bool,
    /// Serve processor and heap profiles under /debug/pprof/
    #[arg(long, switch = false)]
    pub(crate) profiling: bool,
    /// How to write the log
    #[arg(long, value_name = "FORMAT", default_value = "text")]
    logging_format: Format,
    // The flag that every command has, repeated so that a --config file may hold it.
    /// How much to log: 0 warnings, 1 to 3 information, 4 and 5 debugging, 6 everything. RUST_LOG overrides it
    #[arg(short = 'v', long = "v", value_name = "LEVEL", default_value_t = 2)]
    #[serde(rename = "v")]
    verbosity: u8,
}

impl ServingOptions {
    /// Makes the process log as these options say.
    pub fn apply_to_log(&self) {
        logging::set_format(self.logging_format);
        logging::set_verbosity(self.verbosity);
    }

    /// Where the TLS port is meant to be, if anywhere.
    pub(crate) fn tls_address(&self) -> Address {
        self.address(PortKind::Tls)
    }

    pub(crate) fn binding(&self, port_kind: PortKind) -> Binding {
        Binding { address: self.address(port_kind), http2: self.http2 && port_kind == PortKind::Tls }
    }

    fn address(&self, port_kind: PortKind) -> Address {
        match port_kind {
            _ if !self.serving => Address::Off,
            PortKind::Health => self.healthz_addr,
            PortKind::Metrics => self.metrics_addr,
            PortKind::Tls => self.listen,
        }
    }
}
