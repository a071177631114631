//! `federation manager`

use anyhow::{Context, Result};
use federation_manager::Settings;
use http::Uri;

use crate::{host::CONTEXT_FLAG, kubeconfig::Kubeconfig, options::Global, process};

#[derive(clap::Args)]
pub struct Options {
    /// The URL of the host's API server, in place of the one in the kubeconfig
    #[arg(long, value_name = "URL", value_parser = server_url)]
    master: Option<Uri>,
}

pub async fn run(options: Options, global: &Global) -> Result<()> {
    let stop = process::stop_signal()?;
    let (mut config, system_namespace) = match Kubeconfig::find(global.kubeconfig.as_deref())? {
        Some(kubeconfig) => {
            let context = kubeconfig.context(global.host_cluster_context.as_deref(), CONTEXT_FLAG)?;
            (context.config, global.system_namespace().to_owned())
        }
        None => {
            let config = kube::Config::incluster()
                .ok()
                .context("there is no kubeconfig, and this is not a pod with a service account: pass --kubeconfig")?;
            let namespace = global.kubefed_namespace.clone().unwrap_or_else(|| config.default_namespace.clone());
            (config, namespace)
        }
    };
    if let Some(url) = options.master {
        config.cluster_url = url;
    }
    Ok(federation_manager::run(config, Settings { system_namespace }, stop).await?)
}

fn server_url(text: &str) -> Result<Uri, &'static str> {
    let url = text.parse::<Uri>().ok().filter(|url| matches!(url.scheme_str(), Some("http" | "https")));
    url.ok_or("give a URL such as https://host.example.com:6443")
}
