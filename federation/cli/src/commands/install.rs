//! `federation install`

use anyhow::Result;
use federation_crds::core::KubeFedCluster;
use federation_runtime::Resource;

use crate::{
    args::global::Global,
    client::{Client, ListFilter, PartialObject, Report, ReportOptions},
    fleet::host,
    operations::{
        deploy::{manager::ManagerOptions, ownership::Installer},
        install::{InstallSettings, install},
    },
};

#[derive(clap::Args)]
pub struct Options {
    /// Leave out the manager's own Deployment; you run `federation manager` yourself
    #[arg(long, conflicts_with_all = ["workload", "manager-workload"])]
    no_workload: bool,
    #[command(flatten)]
    settings: InstallSettings,

    #[command(flatten)]
    manager: ManagerOptions,
    #[command(flatten)]
    report: ReportOptions,
}

pub async fn run(options: Options, global: &Global) -> Result<()> {
    let report = Report::new(&options.report);
    let host = host::connect(global, &report).await?;
    let deployed = (!options.no_workload).then_some(&options.manager);
    let installer = install(&host, global.system_namespace(), &options.settings, deployed).await?;
    let has_members = has_members(&host, global.system_namespace()).await;
    report.finish(match (options.no_workload, installer) {
        (false, _) if options.manager.deploy.timeout.is_zero() => "Installed, without waiting for the manager.",
        (false, _) if has_members => "Installed, and the manager is ready. The members stay joined.",
        (false, _) => "Installed, and the manager is ready. Next, run `federation join NAME` for each member.",
        (true, Installer::Chart) => "The CRDs are up to date. The rest is the Helm chart's, and is left as it is.",
        (true, Installer::Command) if has_members => {
            "Installed, and the members stay joined. Next, run `federation manager`."
        }
        (true, Installer::Command) => {
            "Installed. Next, run `federation manager`, and `federation join NAME` for each member."
        }
        (true, Installer::Other) => {
            "Installed over KubeFed, whose members stay joined. To cut over one at a time, annotate each \
             KubeFedCluster with kubefed.io/paused=true. Then run `federation manager`, and stop KubeFed."
        }
    })
}

/// The answer only chooses the advice, so a failed list is no failure of the installation.
async fn has_members(host: &Client, namespace: &str) -> bool {
    let members = host.select::<PartialObject>(&Resource::of::<KubeFedCluster>(), namespace, ListFilter::All).await;
    members.is_ok_and(|members| !members.is_empty())
}
