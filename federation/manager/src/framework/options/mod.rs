//! The manager's flags. A `--config` file has the same names as keys, and all of them apply while the manager runs.

mod endpoints;
mod per_controller;
mod serving;

use std::{num::NonZeroU32, time::Duration};

use clap::Args;
use federation_runtime::{
    client::ClientLimits,
    config::flags::{Period, Switch},
};
use serde::Serialize;

use self::serving::ServingOptions;
pub(crate) use self::{
    endpoints::{ADMISSION_PATH, EndpointOptions, SERVICE_PORT, server_name},
    per_controller::{ControllerOptions, Flags},
    serving::PortKind,
};

/// The shortest lifetime of a certificate. Renewal at 80% must leave a second or two, which is all the precision that a
/// certificate has.
const SHORTEST_LIFE: Duration = Duration::from_secs(10);

#[derive(Args, Clone, Debug, PartialEq, Serialize)]
#[group(id = "manager")]
#[serde(rename_all = "kebab-case")]
pub struct Options {
    /// Which controllers run: `*` for all, `name` for one more, `-name` for one less
    #[arg(long, value_name = "LIST", value_delimiter = ',', allow_hyphen_values = true, default_value = "*")]
    #[arg(help_heading = "Controllers")]
    pub(crate) controllers: Vec<String>,
    /// Give each controller a service account with only the rights that it needs
    #[arg(long, switch = false, help_heading = "Controllers")]
    pub(crate) use_service_account_credentials: bool,
    /// Exit when a controller fails or panics, instead of restarting it
    #[arg(long, switch = false, help_heading = "Controllers")]
    pub(crate) fatal_controller_errors: bool,
    /// How long to wait at the start for the host's API server
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = Period::positive, help_heading = "Controllers")]
    pub(crate) startup_timeout: Period,
    /// The least time between the starts of two controllers. Up to as much again is added at random
    #[arg(long, value_name = "DURATION", default_value = "5ms", help_heading = "Controllers")]
    pub(crate) controller_start_interval: Period,
    /// How long a stop waits for writes that are under way
    #[arg(long, value_name = "DURATION", default_value = "500ms", help_heading = "Controllers")]
    pub(crate) drain_timeout: Period,
    /// How long a fault must last before the installation is called Degraded
    #[arg(long, value_name = "DURATION", default_value = "1m", help_heading = "Controllers")]
    pub(crate) degraded_inertia: Period,

    /// Calls a second that each controller may make to the host. With 0, the server's answers set the pace
    #[arg(long, value_name = "N", default_value_t = 0, help_heading = "Load")]
    rest_config_qps: u32,
    /// How many of those calls may come at once
    #[arg(long, value_name = "N", default_value = "200", help_heading = "Load")]
    rest_config_burst: NonZeroU32,
    /// The most objects that each controller works on at once on the host
    #[arg(long, value_name = "N", default_value_t = 32, value_parser = ClientLimits::workers(), help_heading = "Load")]
    workers: u8,
    /// Calls a second to each member. With 0, the member's answers set the pace
    #[arg(long, value_name = "N", default_value_t = 0, help_heading = "Load")]
    member_qps: u32,
    /// How many of those calls may come at once
    #[arg(long, value_name = "N", default_value = "30", help_heading = "Load")]
    member_burst: NonZeroU32,
    /// The most copies that are worked on at once in each member
    #[arg(long, value_name = "N", default_value_t = 32, value_parser = ClientLimits::workers(), help_heading = "Load")]
    member_workers: u8,
    /// The least time before everything is listed and judged again. Up to as much again is added at random; 0 is never
    #[arg(long, value_name = "DURATION", default_value = "12h", help_heading = "Load")]
    resync_period: Period,

    /// Act only while holding the Lease. Switch it off only where no second manager can ever run
    #[arg(long, switch = true, help_heading = "Leader election")]
    pub(crate) leader_elect: bool,
    /// The namespace of the Lease [default: the system namespace]
    #[arg(long, value_name = "NAMESPACE", help_heading = "Leader election")]
    pub(crate) leader_elect_resource_namespace: Option<String>,
    /// In place of the KubeFedConfig's leaderElect.leaseDuration
    #[arg(long, value_name = "DURATION", value_parser = Period::positive, help_heading = "Leader election")]
    pub(crate) leader_elect_lease_duration: Option<Period>,
    /// In place of the KubeFedConfig's leaderElect.renewDeadline
    #[arg(long, value_name = "DURATION", value_parser = Period::positive, help_heading = "Leader election")]
    pub(crate) leader_elect_renew_deadline: Option<Period>,
    /// In place of the KubeFedConfig's leaderElect.retryPeriod
    #[arg(long, value_name = "DURATION", value_parser = Period::positive, help_heading = "Leader election")]
    pub(crate) leader_elect_retry_period: Option<Period>,

    #[command(flatten)]
    #[serde(flatten)]
    pub serving: ServingOptions,
    #[command(flatten)]
    #[serde(flatten)]
    pub(crate) endpoints: EndpointOptions,
    #[arg(skip)]
    #[serde(flatten)]
    pub(crate) per_controller: ControllerOptions,
}

impl Options {
    pub(crate) fn host_limits(&self) -> ClientLimits {
        ClientLimits::new(self.rest_config_qps, self.rest_config_burst, self.workers, *self.resync_period)
    }

    pub(crate) fn member_limits(&self) -> ClientLimits {
        ClientLimits::new(self.member_qps, self.member_burst, self.member_workers, *self.resync_period)
    }
}

pub(crate) fn lifetime(text: &str) -> Result<Period, &'static str> {
    Some(text.parse::<Period>()?).filter(|life| **life >= SHORTEST_LIFE).ok_or("give a duration of at least 10s")
}
