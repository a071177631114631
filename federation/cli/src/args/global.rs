//! The flags that every command takes, and the error for flags that contradict each other.

use std::path::PathBuf;

use federation_crds::marks::DEFAULT_SYSTEM_NAMESPACE;

use super::names::dns_label;

pub const CONTEXT_FLAG: &str = "--host-cluster-context";

#[derive(clap::Args)]
#[command(next_help_heading = "Global options")]
pub struct Global {
    /// The kubeconfig file [default: the files in KUBECONFIG, else ~/.kube/config]
    #[arg(long, global = true, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,
    /// The context of the host cluster [default: the current context]
    #[arg(long, visible_alias = "context", global = true, value_name = "CONTEXT")]
    pub host_cluster_context: Option<String>,
    /// The system namespace [default: kube-federation-system]
    #[arg(long, global = true, value_name = "NAMESPACE", value_parser = dns_label)]
    pub kubefed_namespace: Option<String>,
    /// How much to log: 0 warnings, 1 to 3 information, 4 and 5 debugging, 6 everything. RUST_LOG overrides it
    #[arg(short = 'v', long = "v", global = true, value_name = "LEVEL")]
    pub verbosity: Option<u8>,
}

impl Global {
    pub fn system_namespace(&self) -> &str {
        self.kubefed_namespace.as_deref().unwrap_or(DEFAULT_SYSTEM_NAMESPACE)
    }
}

/// A command line that parses but cannot be carried out as it is. The exit code is 2.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct UsageError(pub String);
