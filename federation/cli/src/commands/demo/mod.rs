//! `federation demo`

mod agent;
mod clusters;
mod example;
mod fleet;
mod folder;
mod kind;

use std::{path::PathBuf, pin::pin, time::Duration};

use anyhow::{Context, Result, bail};
use federation_manager::Settings;
use federation_runtime::{config::kubeconfig::Kubeconfig, signals::stop_signal};
use futures::future::try_join_all;
use serde_json::json;
use tokio::time::timeout;

use self::{
    agent::Agent,
    clusters::{DemoMember, HOST, MEMBERS, PULL_MEMBER},
    fleet::Fleet,
    folder::Folder,
};
use crate::{
    args::global::{CONTEXT_FLAG, Global, UsageError},
    client::{Client, Report},
    dashboard::{Dashboard, DashboardOptions},
    fleet::host::Host,
    operations::{
        install::{self, InstallSettings},
        join::{
            pull::{self, PullSettings},
            push,
            settings::JoinOptions,
        },
        membership::registration::MemberOptions,
    },
    terminal::output,
};

const MANAGER_FLAGS: [&str; 2] = ["--healthz-addr=127.0.0.1:0", "--metrics-addr=127.0.0.1:0"];
const STOP_TIMEOUT: Duration = Duration::from_secs(10);
const CHECK_PERIOD: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
pub struct Options {
    /// Make the clusters with kind, so that Pods run. It needs Docker, and is the way on macOS
    #[arg(long)]
    kind: bool,
    /// The image of kind's nodes, which sets the version of Kubernetes [default: kind's own]
    #[arg(long, value_name = "IMAGE", requires = "kind")]
    node_image: Option<String>,
    /// Where to write the file `kubeconfig` [default: a temporary folder]
    #[arg(long)]
    dir: Option<PathBuf>,
    /// Further flags for the demo's manager, as for `federation manager`
    #[arg(last = true, value_name = "MANAGER_FLAG")]
    manager_flags: Vec<String>,
}

fn wrong_manager_flag(error: clap::Error) -> UsageError {
    let message = error.to_string();
    let cause = message.lines().next().unwrap_or_default().trim_start_matches("error: ");
    UsageError(format!("{cause}; `federation manager --help` lists the flags that may follow --"))
}

pub async fn run(options: Options, global: &Global) -> Result<()> {
    if global.kubeconfig.is_some() || global.host_cluster_context.is_some() {
        bail!(UsageError(format!(
            "the demo starts clusters of its own, so --kubeconfig and {CONTEXT_FLAG} do not apply; --dir says where \
             it writes its kubeconfig"
        )));
    }
    let manager_options = |agent_flag: Option<&str>| {
        let flags = MANAGER_FLAGS.into_iter().chain(agent_flag).chain(options.manager_flags.iter().map(String::as_str));
        federation_manager::Options::parse(flags).map_err(wrong_manager_flag)
    };
    // A wrong flag is reported before the control planes take their time to start.
    manager_options(None)?;
    let stop = stop_signal()?;
    let folder = Folder::claim(options.dir.clone())?;
    let started = stop.run_until_cancelled(start_fleet(&options, global)).await;
    let Some((fleet, host_config)) = started.transpose()? else { return Ok(()) };

    // The agent's port is chosen only now, so that no control plane can take it.
    let agent = Agent::find()?;
    let agent_flag = agent.as_ref().map(|agent| format!("--agent-listen={}", agent.manager_address));
    let settings = Settings::new(global.system_namespace().to_owned(), manager_options(agent_flag.as_deref())?);
    let mut manager = pin!(federation_manager::run(host_config, settings, stop.clone()));
    tokio::select! {
        biased;
        () = stop.cancelled() => {}
        outcome = &mut manager => return outcome.context("the manager stopped"),
        outcome = present(&fleet, agent.as_ref(), &folder, global) => return outcome,
    }
    output::note("Stopping.");
    timeout(STOP_TIMEOUT, manager).await.context("the manager did not stop in time")?.context("the manager failed")
}

/// Starts the clusters and installs on the host. It also returns how the manager reaches the host.
async fn start_fleet(options: &Options, global: &Global) -> Result<(Fleet, kube::Config)> {
    let fleet = match options.kind {
        true => Fleet::on_kind(options.node_image.clone()).await?,
        false => Fleet::of_processes().await?,
    };
    output::note("Installing federation on the host.");
    let (kubeconfig, report) = (Kubeconfig::from(fleet.kubeconfig.clone()), Report::default());
    let cluster = Client::connect(kubeconfig.context(Some(HOST), CONTEXT_FLAG)?, &report).await?;
    install::install(&cluster, global.system_namespace(), &InstallSettings::default(), None).await?;
    Ok((fleet, cluster.context.config.clone()))
}

async fn join_members(kubeconfig: &Kubeconfig, agent: Option<&Agent>, global: &Global) -> Result<()> {
    let (report, settings) = (Report::default(), JoinOptions::default());
    let host = Host::open(kubeconfig, global, &report).await?;
    let joins = MEMBERS.map(async |DemoMember { name, region, env }| {
        let member = MemberOptions { name: name.into(), cluster_context: None, host_cluster_name: None };
        match agent.filter(|_| name == PULL_MEMBER) {
            Some(agent) => {
                output::note(format_args!("{name} is in pull mode: its agent calls the manager."));
                let pull = PullSettings {
                    manager_address: agent.manager_address.to_string(),
                    proxy_url: None,
                    workload: None,
                };
                pull::join(&host, kubeconfig, &member, &settings, &pull).await?;
            }
            None => push::join(&host, kubeconfig, &member, &settings).await?,
        }
        let labels = json!({"metadata": {"labels": {"region": region, "env": env}}});
        host.client.merge(&host.member_ref(name), labels).await
    });
    try_join_all(joins).await.map(drop)
}

/// Delivers the example and says what to try, then returns only if a control plane dies.
async fn present(fleet: &Fleet, agent: Option<&Agent>, folder: &Folder, global: &Global) -> Result<()> {
    output::note("Running the manager, joining the members, and declaring an example on the host.");
    let kubeconfig = Kubeconfig::from(fleet.kubeconfig.clone());
    join_members(&kubeconfig, agent, global).await?;
    let mut agent = agent.map(|agent| agent.start(&fleet.kubeconfig, global)).transpose()?;
    let delivered = example::deliver(&kubeconfig).await?;
    let host = Client::connect(kubeconfig.context(Some(HOST), CONTEXT_FLAG)?, &Report::default()).await?;
    let dashboard = Dashboard::open(&host, global, &DashboardOptions::default()).await?;
    let kubeconfig = folder.write_kubeconfig(&fleet.kubeconfig)?;
    output::print(format_args!(
        "\n{delivered}\n{}\nThe dashboard is at {}\nThe demo is ready. Press Ctrl-C to stop it.",
        example::next_steps(&kubeconfig, fleet, global.system_namespace()),
        dashboard.url()
    ))?;
    let mut dashboard = pin!(dashboard.serve());
    let mut checks = tokio::time::interval(CHECK_PERIOD);
    loop {
        tokio::select! {
        _ = checks.tick() => {}
        () = &mut dashboard => return Ok(()),
        }
        fleet.check_running()?;
        agent.iter_mut().try_for_each(agent::Running::check_running)?;
    }
}
