//! `federation join`

use anyhow::Result;
use federation_link::transport::Destination;
use federation_plan::fleet::credentials::Lifetime;
use federation_runtime::config::{flags::Switch, kubeconfig::Kubeconfig};

use crate::{
    args::global::{Global, UsageError},
    client::{Report, ReportOptions},
    fleet::host::Host,
    operations::{
        deploy::options::DeployOptions,
        join::{
            pull::{self, PullSettings},
            push,
            settings::JoinOptions,
        },
        membership::registration::MemberOptions,
    },
};

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    member: MemberOptions,
    #[command(flatten)]
    settings: JoinOptions,
    #[command(flatten)]
    report: ReportOptions,
    #[command(flatten)]
    pull: PullOptions,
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
            match settings.endpoint.is_unchecked() {
                false => "Its stored credentials were tried and work.",
                true => "Its address was not tried: `federation status` shows whether the manager reaches it.",
            }
        }
        (Some(pull), None) => pull::join(&host, &kubeconfig, &member, &settings, pull).await?,
        (Some(pull), Some(format)) => {
            format.print_objects(&pull::register_and_render(&host, &member, &settings, pull).await?)?;
            "Apply the manifests in that cluster. They hold a join token, which serves once."
        }
    };
    report.finish(&format!("Joined {}. {outcome}", member.name))
}

#[derive(clap::Args)]
#[group(id = "pull-mode")]
#[command(next_help_heading = "Pull mode")]
struct PullOptions {
    /// Have an agent in the member call the manager. With --output, print the member's manifests and do not reach it
    #[arg(long, switch = false)]
    pull: bool,
    /// Where the agent reaches the manager's --agent-listen port
    #[arg(long, value_name = "HOST:PORT")]
    manager_address: Option<String>,
    /// An http, https or socks5 proxy through which the agent calls; "" for none [default: as joined before]
    #[arg(long, value_name = "URL")]
    proxy_url: Option<String>,
    /// Leave out the agent's Deployment, to run member-agent some other way
    #[arg(long, switch = false, conflicts_with = "workload")]
    no_workload: bool,
    #[command(flatten)]
    workload: DeployOptions,
}

impl PullOptions {
    /// Checks the flags against each other. Returns `None` for a push member.
    fn check(self, settings: &JoinOptions) -> Result<Option<PullSettings>, UsageError> {
        let Self { pull, manager_address, proxy_url, no_workload, workload } = self;
        let misuse = |words: &str| Err(UsageError(words.into()));
        let manager_address = match (pull, manager_address) {
            (false, None) if proxy_url.is_none() && !workload.names_an_image() => return Ok(None),
            (false, _) => return misuse("--manager-address, --proxy-url and the image are an agent's: add --pull"),
            (true, None) => return misuse("--pull needs --manager-address HOST:PORT, which leads to --agent-listen"),
            (true, Some(address)) => address,
        };
        if settings.secret_name.is_some() {
            return misuse("the host keeps no Secret for a pull member: leave out --secret-name");
        }
        if settings.token_lifetime == Some(Lifetime::Unlimited) {
            return misuse("a join token must expire: give --token-lifetime a duration");
        }
        let proxy = proxy_url.as_deref().filter(|url| !url.is_empty());
        Destination::new(&manager_address, proxy).map_err(|remedy| UsageError(remedy.into()))?;
        Ok(Some(PullSettings { manager_address, proxy_url, workload: (!no_workload).then_some(workload) }))
    }
}
