//! The agent's flags. All that concerns the manager is in the member's join Secret.

use std::{num::NonZeroU32, path::PathBuf};

use clap::{CommandFactory, Parser, error::ErrorKind};
use federation_runtime::{
    client::ClientLimits,
    config::flags::{Period, Switch},
    controller::election::Timing,
    server::Address,
    telemetry::logging::Format,
};

/// Runs in or beside a pull member, and keeps the copies that the host places on it.
#[derive(Parser)]
#[command(name = "member-agent", version)]
pub struct Options {
    /// The member's kubeconfig [default: the files in KUBECONFIG, else ~/.kube/config, else the pod's account]
    #[arg(long, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,
    /// The member's context [default: the current context]
    #[arg(long, visible_alias = "cluster-context", value_name = "CONTEXT")]
    pub context: Option<String>,
    /// The system namespace [default: the pod's, else kube-federation-system]
    #[arg(long, value_name = "NAMESPACE")]
    pub kubefed_namespace: Option<String>,

    /// Calls a second to the member. With 0, its answers set the pace
    #[arg(long, value_name = "N", default_value_t = 0, help_heading = "Load")]
    member_qps: u32,
    /// How many of those calls may come at once
    #[arg(long, value_name = "N", default_value = "30", help_heading = "Load")]
    member_burst: NonZeroU32,
    /// The most copies that are worked on at once
    #[arg(long, value_name = "N", default_value_t = 32, value_parser = ClientLimits::workers(), help_heading = "Load")]
    member_workers: u8,
    /// The least time before the copies are listed and judged again; 0 is never
    #[arg(long, value_name = "DURATION", default_value = "12h", help_heading = "Load")]
    resync_period: Period,

    /// Act only while holding the Lease. Switch it off only where no second agent can ever run
    #[arg(long, switch = true, help_heading = "Leader election")]
    pub leader_elect: bool,
    /// How long a standby waits after the leader's last renewal
    #[arg(long, value_name = "DURATION", default_value = "15s", help_heading = "Leader election")]
    leader_elect_lease_duration: Period,
    /// How long a leader acts without a renewal
    #[arg(long, value_name = "DURATION", default_value = "10s", help_heading = "Leader election")]
    leader_elect_renew_deadline: Period,
    /// The time between renewals
    #[arg(long, value_name = "DURATION", default_value = "5s", value_parser = Period::positive)]
    #[arg(help_heading = "Leader election")]
    leader_elect_retry_period: Period,

    /// Where to serve health checks over plain HTTP: :PORT, IP:PORT or off
    #[arg(long, value_name = "ADDRESS", default_value = ":8080", help_heading = "Ports and logs")]
    pub healthz_addr: Address,
    /// Where to serve metrics over plain HTTP
    #[arg(long, value_name = "ADDRESS", default_value = ":9090", help_heading = "Ports and logs")]
    pub metrics_addr: Address,
    /// How to write the log
    #[arg(long, value_name = "FORMAT", default_value = "text", help_heading = "Ports and logs")]
    pub logging_format: Format,
    /// How much to log: 0 warnings, 1 to 3 information, 4 and 5 debugging, 6 everything. RUST_LOG overrides it
    #[arg(short = 'v', long = "v", value_name = "LEVEL", default_value_t = 2, help_heading = "Ports and logs")]
    pub verbosity: u8,
}

impl Options {
    /// Ends the process, with code 2, on wrong usage.
    pub fn parse_checked() -> Self {
        let options = Self::parse();
        let Timing { lease_duration, renew_deadline, retry_period } = options.timing();
        if lease_duration <= renew_deadline || renew_deadline <= retry_period {
            let rule = "--leader-elect-lease-duration must be above --leader-elect-renew-deadline, and that above \
                        --leader-elect-retry-period";
            Self::command().error(ErrorKind::ArgumentConflict, rule).exit();
        }
        options
    }

    pub fn timing(&self) -> Timing {
        Timing {
            lease_duration: *self.leader_elect_lease_duration,
            renew_deadline: *self.leader_elect_renew_deadline,
            retry_period: *self.leader_elect_retry_period,
        }
    }

    pub fn limits(&self) -> ClientLimits {
        ClientLimits::new(self.member_qps, self.member_burst, self.member_workers, *self.resync_period)
    }
}
