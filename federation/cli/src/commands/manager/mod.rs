//! `federation manager`

mod config_file;

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use federation_crds::core::{KubeFedConfig, Scope};
use federation_manager::{InitialConfig, Settings};
use federation_runtime::{
    config::{
        files::WatchedFile,
        input,
        kubeconfig::{OwnCluster, own_cluster},
    },
    signals::stop_signal,
};
use futures::{StreamExt, TryStreamExt};
use http::Uri;
use tokio_util::sync::CancellationToken;

use self::config_file::{Flags, LoadedOptions};
use crate::args::{
    global::{CONTEXT_FLAG, Global},
    names::scope_name,
};

#[derive(clap::Args)]
#[command(version)]
pub struct Options {
    /// The URL of the host's API server, in place of the one in the kubeconfig
    #[arg(long, value_name = "URL", value_parser = server_url)]
    master: Option<Uri>,
    /// A YAML file with any of the flags below as keys. It is reloaded when it changes; the command line wins over it
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// A KubeFedConfig to store on the host at the start
    #[arg(long, value_name = "FILE")]
    kubefed_config: Option<PathBuf>,
    /// The scope of the KubeFedConfig to create if there is none
    #[arg(long, env = "DEFAULT_KUBEFED_SCOPE", value_name = "SCOPE", value_parser = scope_name, hide = true)]
    default_scope: Option<Scope>,
    /// Stop cleanly when one of these files changes, appears or goes
    #[arg(long, value_name = "FILES", value_delimiter = ',')]
    terminate_on_files: Vec<PathBuf>,
    #[command(flatten)]
    flags: Flags,
}

pub async fn run(options: Options, global: &Global) -> Result<()> {
    let stop = stop_signal()?;
    for path in options.terminate_on_files {
        tokio::spawn(stop_on_change(WatchedFile::new(path.clone()).await, path, stop.clone()));
    }
    let LoadedOptions { options: manager_options, reloads } = options.flags.with_file(options.config).await?;
    manager_options.serving.apply_to_log();
    let reloads = reloads.inspect_ok(|options| options.serving.apply_to_log()).boxed();
    let initial_config = match &options.kubefed_config {
        Some(path) => read_kubefed_config(path)?,
        None => options.default_scope.map_or(InitialConfig::Stored, InitialConfig::DefaultScope),
    };
    let OwnCluster { mut config, pod_namespace } =
        own_cluster(global.kubeconfig.as_deref(), global.host_cluster_context.as_deref(), CONTEXT_FLAG)?;
    let system_namespace =
        global.kubefed_namespace.clone().or(pod_namespace).unwrap_or_else(|| global.system_namespace().into());
    if let Some(url) = options.master {
        config.cluster_url = url;
    }
    let settings = Settings { reloads, initial_config, ..Settings::new(system_namespace, manager_options) };
    Ok(federation_manager::run(config, settings, stop).await?)
}

async fn stop_on_change(mut file: WatchedFile, path: PathBuf, stop: CancellationToken) {
    file.changed().await;
    tracing::info!(file = ?path, "stopping, because a file in --terminate-on-files has changed");
    stop.cancel();
}

fn read_kubefed_config(path: &Path) -> Result<InitialConfig> {
    match &input::read(path, "--kubefed-config")?[..] {
        [only] if only.value["kind"] == "KubeFedConfig" => {
            Ok(InitialConfig::Given(only.decode::<KubeFedConfig>()?.spec.into()))
        }
        _ => bail!("--kubefed-config {} must hold one object, of kind KubeFedConfig", path.display()),
    }
}

fn server_url(text: &str) -> Result<Uri, &'static str> {
    let url = text.parse::<Uri>().ok().filter(|url| matches!(url.scheme_str(), Some("http" | "https")));
    url.ok_or("give a URL such as https://host.example.com:6443")
}
