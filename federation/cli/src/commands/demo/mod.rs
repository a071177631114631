//! `federation demo`

mod agent;
mod clusters;
mod example;
mod folder;

use std::{path::PathBuf, pin::pin, time::Duration};

use anyhow::{Context, Result, bail};
use federation_manager::Settings;
use federation_runtime::{config::kubeconfig::Kubeconfig, signals::stop_signal};
use federation_sandbox::{ControlPlane, Programs};
use futures::future::try_join_all;
use serde_json::json;
use tokio::{task::spawn_blocking, time::timeout};

use self::{
    agent::Agent,
    clusters::{DemoMember, HOST, MEMBERS, PULL_MEMBER},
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
    /// Where to write the file `kubeconfig` [default: a temporary folder]
    #[arg(long)]
    dir: Option<PathBuf>,
    /// Further flags for the demo's manager, as for `federation manager`
    #[arg(last = true, value_name = "MANAGER_FLAG")]
    manager_flags: Vec<String>,
}

struct Fleet {
    kubectl: PathBuf,
    /// The control planes of the host, and then of the members.
    planes: Vec<ControlPlane>,
    kubeconfig: kube::config::Kubeconfig,
    host_config: kube::Config,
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
    let folder = Folder::claim(options.dir)?;
    let Some(fleet) = stop.run_until_cancelled(start_fleet(global)).await.transpose()? else { return Ok(()) };

    // The agent's port is chosen only now, so that no control plane can take it.
    let agent = Agent::find()?;
    let agent_flag = agent.as_ref().map(|agent| format!("--agent-listen={}", agent.manager_address));
    let settings = Settings::new(global.system_namespace().to_owned(), manager_options(agent_flag.as_deref())?);
    let mut manager = pin!(federation_manager::run(fleet.host_config.clone(), settings, stop.clone()));
    tokio::select! {
        biased;
        () = stop.cancelled() => {}
        outcome = &mut manager => return outcome.context("the manager stopped"),
        outcome = present(&fleet, agent.as_ref(), &folder, global) => return outcome,
    }
    output::note("Stopping.");
    timeout(STOP_TIMEOUT, manager).await.context("the manager did not stop in time")?.context("the manager failed")
}

async fn start_fleet(global: &Global) -> Result<Fleet> {
    let programs = spawn_blocking(Programs::locate).await??;
    output::note("Starting four Kubernetes control planes: a host and three members.");
    let names = [HOST].into_iter().chain(MEMBERS.map(|member| member.name));
    let planes = try_join_all(names.map(|name| ControlPlane::start(&programs, name, None))).await?;
    let file: kube::config::Kubeconfig =
        serde_json::from_value(federation_sandbox::kubeconfig(planes.iter().map(ControlPlane::access)))?;

    output::note("Installing federation on the host.");
    let (kubeconfig, report) = (Kubeconfig::from(file.clone()), Report::default());
    let cluster = Client::connect(kubeconfig.context(Some(HOST), CONTEXT_FLAG)?, &report).await?;
    install::install(&cluster, global.system_namespace(), &InstallSettings::default(), None).await?;
    Ok(Fleet {
        kubectl: programs.kubectl.clone(),
        planes,
        kubeconfig: file,
        host_config: cluster.context.config.clone(),
    })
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
    let pull_member = fleet.planes.iter().find(|plane| plane.access().name == PULL_MEMBER);
    let mut agent = agent.zip(pull_member).map(|(agent, member)| agent.start(member, global)).transpose()?;
    let delivered = example::deliver(&kubeconfig).await?;
    let host = Client::connect(kubeconfig.context(Some(HOST), CONTEXT_FLAG)?, &Report::default()).await?;
    let dashboard = Dashboard::open(&host, global, &DashboardOptions::default()).await?;
    let kubeconfig = folder.write_kubeconfig(&fleet.kubeconfig)?;
    output::print(format_args!(
        "\n{delivered}\n{}\nThe dashboard is at {}\nThe demo is ready. Press Ctrl-C to stop it.",
        example::next_steps(&kubeconfig, &fleet.kubectl, global.system_namespace()),
        dashboard.url()
    ))?;
    let mut dashboard = pin!(dashboard.serve());
    let mut checks = tokio::time::interval(CHECK_PERIOD);
    loop {
        tokio::select! {
        _ = checks.tick() => {}
        () = &mut dashboard => return Ok(()),
        }
        fleet.planes.iter().try_for_each(ControlPlane::check_running)?;
        agent.iter_mut().try_for_each(agent::Running::check_running)?;
    }
}
