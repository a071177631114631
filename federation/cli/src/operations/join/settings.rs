//! The flags of `join`, apart from those of pull mode.

use federation_plan::fleet::credentials::Lifetime;
use federation_runtime::config::flags::Switch;

use super::endpoint::EndpointOptions;
use crate::args::names::dns_subdomain;

#[derive(clap::Args)]
pub struct JoinOptions {
    /// The host's Secret for the member's token [default: NAME- and the start of the member's id]
    #[arg(long, value_name = "SECRET", value_parser = dns_subdomain)]
    pub secret_name: Option<String>,
    /// How long each of the member's tokens lasts: from 10m, or `unlimited` [default: as joined before, else 168h].
    /// With --pull, how long the join token waits for its one use [default: 24h]
    #[arg(long, value_name = "DURATION")]
    pub token_lifetime: Option<Lifetime>,
    /// Refuse to take over objects that this same join did not make
    #[arg(long, switch = true)]
    pub error_on_existing: bool,
    #[command(flatten)]
    pub endpoint: EndpointOptions,
}

impl Default for JoinOptions {
    fn default() -> Self {
        Self { secret_name: None, token_lifetime: None, error_on_existing: true, endpoint: EndpointOptions::default() }
    }
}
