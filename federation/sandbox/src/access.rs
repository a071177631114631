//! How to reach an API server, in the forms that clients want.

use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use http::Uri;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use serde_json::{Value, json};

use crate::{Error, files};

/// An API server's address, with the authority to trust and the token to present.
#[derive(Clone)]
pub struct Access {
    /// Names the context, cluster and user in a kubeconfig.
    pub name: String,
    /// `https://127.0.0.1:PORT`, without a trailing slash.
    pub url: String,
    pub ca_pem: String,
    pub token: String,
}

impl Access {
    /// Client settings that take nothing from the environment, proxies included.
    pub fn config(&self) -> kube::Config {
        let mut config = kube::Config::new(self.url.parse::<Uri>().unwrap_or_default());
        let authorities = CertificateDer::pem_slice_iter(self.ca_pem.as_bytes()).flatten();
        config.root_cert = Some(authorities.map(|der| der.to_vec()).collect());
        config.auth_info.token = Some(self.token.clone().into());
        config
    }
}

/// A self-contained kubeconfig with a context for each server. The first is current.
pub fn kubeconfig<'a>(servers: impl IntoIterator<Item = &'a Access>) -> Value {
    let servers: Vec<_> = servers.into_iter().collect();
    let named = |key: &str, entry: fn(&Access) -> Value| -> Value {
        servers.iter().map(|server| json!({"name": server.name, key: entry(server)})).collect()
    };
    json!({
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": servers.first().map(|server| &server.name),
        "contexts": named("context", |server| json!({"cluster": server.name, "user": server.name})),
        "users": named("user", |server| json!({"token": server.token})),
        "clusters": named("cluster", |server| {
            json!({"server": server.url, "certificate-authority-data": BASE64_STANDARD.encode(&server.ca_pem)})
        }),
    })
}

/// Writes [`kubeconfig`] to `path`, readable by its owner only.
pub fn write_kubeconfig<'a>(path: &Path, servers: impl IntoIterator<Item = &'a Access>) -> Result<(), Error> {
    files::write_private(path, &format!("{:#}\n", kubeconfig(servers)))
}
