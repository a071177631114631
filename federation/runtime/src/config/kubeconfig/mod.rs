//! Reads kubeconfigs as kubectl does. Only the types and the merging are kube's.

mod context;
mod file;
mod proxy;
mod tokens;

use std::{
    env,
    path::{Path, PathBuf},
};

use anyhow::{Context as _, Result, bail};

pub(crate) use self::{
    proxy::proxy_from_environment,
    tokens::{OidcTokens, UserEntry},
};

/// The merged kubeconfig files.
pub struct Kubeconfig(kube::config::Kubeconfig);

/// One context, ready to connect to.
pub struct Context {
    pub name: String,
    pub config: kube::Config,
    /// The context's `proxy-url`. The proxy in `config` may instead come from this process's environment.
    pub own_proxy: Option<String>,
}

impl Kubeconfig {
    /// Reads `file`, else the files in `KUBECONFIG`, else `~/.kube/config`.
    pub fn load(file: Option<&Path>) -> Result<Self> {
        Self::find(file)?.context("there is no kubeconfig: pass --kubeconfig, or set KUBECONFIG to a file that exists")
    }

    /// As [`Self::load`], but `None` if no file was named and the usual places have none.
    pub fn find(file: Option<&Path>) -> Result<Option<Self>> {
        let files = file.map_or_else(usual_files, |file| vec![file.to_owned()]);
        let mut merged = None::<kube::config::Kubeconfig>;
        for file in files {
            let next = file::read(&file)?;
            let both = merged.unwrap_or_default().merge(next);
            merged = Some(both.with_context(|| format!("cannot use the kubeconfig {}", file.display()))?);
        }
        Ok(merged.map(Self))
    }

    /// Returns the context called `name`, else the current one. Errors name `flag` as the way to choose another.
    pub fn context(&self, name: Option<&str>, flag: &str) -> Result<Context> {
        let Some(name) = name.filter(|name| !name.is_empty()).or(self.0.current_context.as_deref()) else {
            bail!("the kubeconfig has no current context: choose one with {flag} ({})", self.known_contexts());
        };
        let Some(entry) = self.0.contexts.iter().find(|entry| entry.name == name) else {
            bail!("the kubeconfig has no context {name:?}: choose one with {flag} ({})", self.known_contexts());
        };
        self.resolve(name, entry.context.clone().unwrap_or_default())
            .with_context(|| format!("cannot use context {name:?} of the kubeconfig"))
    }

    fn resolve(&self, name: &str, context: kube::config::Context) -> Result<Context> {
        let cluster = self.0.clusters.iter().find(|entry| entry.name == context.cluster);
        let Some(cluster) = cluster.and_then(|entry| entry.cluster.clone()) else {
            bail!("it names the cluster {:?}, which is not under `clusters`", context.cluster);
        };
        let user = self.0.auth_infos.iter().find(|entry| entry.name == context.user.as_deref().unwrap_or_default());
        let own_proxy = cluster.proxy_url.clone();
        let mut config =
            context::settings(cluster, user.and_then(|entry| entry.auth_info.clone()).unwrap_or_default())?;
        if let Some(namespace) = context.namespace {
            config.default_namespace = namespace;
        }
        Ok(Context { name: name.to_owned(), config, own_proxy })
    }

    fn known_contexts(&self) -> String {
        let mut names: Vec<_> = self.0.contexts.iter().map(|entry| entry.name.as_str()).collect();
        names.sort_unstable();
        if names.is_empty() { "it has no contexts".into() } else { format!("known contexts: {}", names.join(", ")) }
    }
}

pub struct OwnCluster {
    pub config: kube::Config,
    /// The namespace of the pod, if its service account is in use.
    pub pod_namespace: Option<String>,
}

/// Finds the cluster of a program that may run as a pod: the kubeconfig's if there is one, else the pod's.
pub fn own_cluster(file: Option<&Path>, context: Option<&str>, flag: &str) -> Result<OwnCluster> {
    if let Some(kubeconfig) = Kubeconfig::find(file)? {
        return Ok(OwnCluster { config: kubeconfig.context(context, flag)?.config, pod_namespace: None });
    }
    let config = kube::Config::incluster()
        .ok()
        .context("there is no kubeconfig, and this is not a pod with a service account: pass --kubeconfig")?;
    Ok(OwnCluster { pod_namespace: Some(config.default_namespace.clone()), config })
}

impl From<kube::config::Kubeconfig> for Kubeconfig {
    fn from(config: kube::config::Kubeconfig) -> Self {
        Self(config)
    }
}

/// Returns those of the usual kubeconfigs that exist. Unlike a file that the flag names, they need not.
fn usual_files() -> Vec<PathBuf> {
    let mut files: Vec<PathBuf> = match env::var_os("KUBECONFIG").filter(|list| !list.is_empty()) {
        Some(list) => env::split_paths(&list).collect(),
        None => env::home_dir().map(|home| home.join(".kube/config")).into_iter().collect(),
    };
    files.retain(|file| file.try_exists().unwrap_or(true));
    files
}
