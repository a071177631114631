//! The flags that every command takes, and checks of what the user typed.

use std::{fmt, path::PathBuf};

use federation_crds::{core::Scope, marks::DEFAULT_SYSTEM_NAMESPACE};

#[derive(clap::Args)]
#[command(next_help_heading = "Global options")]
pub struct Global {
    /// The kubeconfig file [default: the files in KUBECONFIG, else ~/.kube/config]
    #[arg(long, global = true, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,
    /// The context of the host cluster [default: the current context]
    #[arg(long, global = true, value_name = "CONTEXT")]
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
#[derive(Debug)]
pub struct UsageError(pub String);

impl fmt::Display for UsageError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for UsageError {}

pub fn scope_name(text: &str) -> Result<Scope, &'static str> {
    let known = [Scope::Cluster, Scope::Namespaced];
    known.into_iter().find(|scope| scope.to_string().eq_ignore_ascii_case(text)).ok_or("use Cluster or Namespaced")
}

/// An API group that a CRD may have.
pub fn dotted_group(text: &str) -> Result<String, &'static str> {
    dns_subdomain(text).ok().filter(|group| group.contains('.')).ok_or("use a domain name such as types.example.com")
}

pub fn dns_label(text: &str) -> Result<String, &'static str> {
    (text.len() <= 63 && is_label(text))
        .then(|| text.to_owned())
        .ok_or("use at most 63 lower-case letters, digits and '-', with a letter or digit at each end")
}

pub fn dns_subdomain(text: &str) -> Result<String, &'static str> {
    (text.len() <= 253 && text.split('.').all(is_label))
        .then(|| text.to_owned())
        .ok_or("use at most 253 lower-case letters, digits, '-' and '.', with a letter or digit at each end")
}

fn is_label(text: &str) -> bool {
    let allowed = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-';
    !text.is_empty() && !text.starts_with('-') && !text.ends_with('-') && text.bytes().all(allowed)
}
