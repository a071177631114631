//! `federation join`

pub mod pull;
pub mod push;
mod refusals;

use anyhow::Result;
use federation_plan::credentials::Lifetime;
use federation_runtime::config::flags::Switch;

use crate::{
    host::Host,
    kubeconfig::Kubeconfig,
    membership::MemberOptions,
    options::{Global, dns_subdomain},
    report::{Report, ReportOptions},
};

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    member: MemberOptions,
    #[command(flatten)]
    settings: Settings,
    #[command(flatten)]
    report: ReportOptions,
    #[command(flatten)]
    pull: pull::Options,
}

#[derive(clap::Args)]
pub struct Settings {
    /// The host's Secret for the member's token [default: NAME- and the start of the member's id]
    #[arg(long, value_name = "SECRET", value_parser = dns_subdomain)]
    secret_name: Option<String>,
    /// How long each of the member's tokens lasts: from 10m, or `unlimited` [default: as joined before, else 168h].
    /// With --pull, how long the join token waits for its one use [default: 24h]
    #[arg(long, value_name = "DURATION")]
    token_lifetime: Option<Lifetime>,
    /// Refuse to take over objects that this same join did not make
    #[arg(long, switch = true)]
    error_on_existing: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self { secret_name: None, token_lifetime: None, error_on_existing: true }
    }
}

pub async fn run(Options { member, settings, report, pull }: Options, global: &Global) -> Result<()> {
    let pull = pull.check(&settings)?;
    let manifests = report.output.filter(|_| pull.is_some());
    let report = if manifests.is_some() { Report::beside_manifests(&report) } else { Report::new(&report) };
    let kubeconfig = Kubeconfig::load(global.kubeconfig.as_deref())?;
    let host = Host::open(&kubeconfig, global, &report).await?;
    let outcome = match (&pull, manifests) {
        (None, _) => {
            push::join(&host, &kubeconfig, &member, &settings).await?;
            "Its stored credentials were tried and work."
        }
        (Some(pull), None) => pull::join(&host, &kubeconfig, &member, &settings, pull).await?,
        (Some(pull), Some(format)) => {
            format.print_objects(&pull::invite_from_afar(&host, &member, &settings, pull).await?)?;
            "Apply the manifests in that cluster. They hold a join token, which serves once."
        }
    };
    report.finish(&format!("Joined {}. {outcome}", member.name))
}
