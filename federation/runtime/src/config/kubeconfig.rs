//! Reads kubeconfigs as kubectl does. kube does most of that; this file covers where the two differ.

use std::{
    env, fs,
    net::IpAddr,
    path::{self, Path, PathBuf},
};

use anyhow::{Context as _, Result, anyhow, bail};
use http::Uri;
use kube::config::{AuthInfo, Cluster};
use secrecy::ExposeSecret;

use crate::config::input;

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
            let next = read(&file)?;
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
        let mut narrowed = self.0.clone();
        narrowed.current_context = Some(name.to_owned());
        let entry = narrowed.clusters.iter_mut().find(|entry| entry.name == context.cluster);
        let Some(cluster) = entry.and_then(|entry| entry.cluster.as_mut()) else {
            bail!("it names the cluster {:?}, which is not under `clusters`", context.cluster);
        };
        normalize_cluster(cluster);
        let own_proxy = cluster.proxy_url.clone();

        // kube's messages already include their causes.
        let mut config = kube::Config::try_from(narrowed).map_err(|error| anyhow!("{error}"))?;
        if config.root_cert.as_ref().is_some_and(Vec::is_empty) {
            bail!("its certificate authority holds no PEM certificate");
        }
        normalize_user(&mut config.auth_info)?;
        // NO_PROXY does not overrule a `proxy-url`, and the environment's proxy is never used for loopback.
        if let Some(proxy) = &own_proxy {
            config.proxy_url = Some(proxy.parse().context("its proxy-url is not a URL")?);
        } else if is_loopback(&config.cluster_url) {
            config.proxy_url = None;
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

fn read(file: &Path) -> Result<kube::config::Kubeconfig> {
    // Beside a bare file name, a plugin called `./login` would be looked for on PATH.
    let absolute = path::absolute(file).with_context(|| format!("cannot read the kubeconfig {file:?}"))?;
    let mut config = kube::config::Kubeconfig::default();
    for document in input::read(file, "the kubeconfig")? {
        config = config.merge(document.decode()?).map_err(|error| anyhow!("{}: {error}", document.origin))?;
    }
    config.current_context.take_if(|name| name.is_empty());
    resolve_paths(&mut config, absolute.parent().unwrap_or(&absolute));
    Ok(config)
}

fn resolve_paths(config: &mut kube::config::Kubeconfig, folder: &Path) {
    let resolve = |file: &mut Option<String>| {
        *file = file.take().filter(|file| !file.is_empty()).map(|file| folder.join(file).to_string_lossy().into());
    };
    for cluster in config.clusters.iter_mut().filter_map(|entry| entry.cluster.as_mut()) {
        resolve(&mut cluster.certificate_authority);
    }
    for user in config.auth_infos.iter_mut().filter_map(|entry| entry.auth_info.as_mut()) {
        [&mut user.client_certificate, &mut user.client_key, &mut user.token_file].into_iter().for_each(resolve);
        let plugin = user.exec.iter_mut().map(|exec| &mut exec.command);
        plugin.filter(|name| name.as_ref().is_some_and(|name| name.contains(path::MAIN_SEPARATOR))).for_each(resolve);
    }
}

fn normalize_cluster(cluster: &mut Cluster) {
    unwrap_base64(&mut cluster.certificate_authority_data);
    for field in [&mut cluster.server, &mut cluster.proxy_url, &mut cluster.tls_server_name] {
        field.take_if(|text| text.is_empty());
    }
    if let Some(server) = cluster.server.as_mut().filter(|server| !server.contains("://")) {
        server.insert_str(0, "https://");
    }
}

fn normalize_user(user: &mut AuthInfo) -> Result<()> {
    unwrap_base64(&mut user.client_certificate_data);
    let mut key = user.client_key_data.take().map(|key| key.expose_secret().to_owned());
    unwrap_base64(&mut key);
    user.client_key_data = key.map(Into::into);
    user.token.take_if(|token| token.expose_secret().is_empty());
    user.username.take_if(|name| name.is_empty());
    if let Some(file) = &user.token_file {
        let token = fs::read_to_string(file).with_context(|| format!("cannot read its tokenFile {file}"))?;
        // kube rereads a token file, which is worth keeping, but would send a trailing newline along.
        user.token = token.contains(|letter: char| !letter.is_ascii_graphic()).then(|| token.trim().into());
    }
    Ok(())
}

/// Removes white space from base64, because Go's decoder skips line breaks.
fn unwrap_base64(data: &mut Option<String>) {
    if let Some(text) = data {
        text.retain(|letter| !letter.is_ascii_whitespace());
    }
    data.take_if(|text| text.is_empty());
}

fn is_loopback(url: &Uri) -> bool {
    let host = url.host().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
}
