//! `federation diff`

mod text;

use std::{path::PathBuf, process::ExitCode};

use anyhow::{Result, bail};
use federation_runtime::config::{input, kubeconfig::Kubeconfig};

use crate::{
    args::{global::Global, names::dns_label},
    client::Report,
    fleet::{
        connection::ConnectionOptions,
        diff::{comparison::Comparer, proposal::Proposal},
        host,
        installation::Installation,
    },
    terminal::{output::Format, screen},
};

#[derive(clap::Args)]
pub struct Options {
    /// Federated objects, ReplicaSchedulingPreferences or KubeFedClusters: a file, a folder, or - [default: the host as it is]
    #[arg(short, long = "filename", value_name = "FILE")]
    files: Vec<PathBuf>,
    /// For objects in files that name none [default: the context's]. Without files, the only one to compare
    #[arg(short, long, value_parser = dns_label)]
    namespace: Option<String>,
    #[command(flatten)]
    connection: ConnectionOptions,
    /// Print the changes in this format
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,
}

pub async fn run(options: Options, global: &Global) -> Result<ExitCode> {
    let documents = if options.files.is_empty() { Vec::new() } else { input::read_objects(&options.files)? };
    let (kubeconfig, report) = (Kubeconfig::load(global.kubeconfig.as_deref())?, Report::default());
    let host = host::connect_with(&kubeconfig, global, &report).await?;
    let installation = &Installation::read(&host, global.system_namespace()).await?;
    installation.require_settings()?;
    installation.require_type_configs()?;
    let proposal = match documents.is_empty() {
        true => {
            installation.require_namespace(options.namespace.as_deref()).await?;
            Proposal::of_host(installation, options.namespace.as_deref()).await?
        }
        false => {
            let namespace = options.namespace.as_deref().unwrap_or(host.default_namespace());
            Proposal::of_files(installation, documents, namespace).await?
        }
    };
    let comparison = Comparer { installation, kubeconfig: &kubeconfig, options: &options.connection }
        .compare(&proposal, None)
        .await?;
    match options.output {
        Some(format) => format.print(&comparison)?,
        None => screen::show(&text::lines(&comparison))?,
    }
    if !comparison.is_complete() {
        bail!("the comparison is not complete");
    }
    Ok(ExitCode::from(u8::from(
        !comparison.changes.is_empty()
            || comparison.stale_copies() > 0
            || comparison.nowhere.iter().any(|object| object.is_new),
    )))
}
