//! Makes a client from a KubeFedCluster and its Secret.

use base64::{Engine, engine::general_purpose::STANDARD};
use federation_crds::core::{KubeFedClusterSpec, TlsValidation};
use federation_runtime::{
    Api,
    client::{ClientOptions, Dialer, SharedToken, certificates},
    pki::SkippedChecks,
};

use super::credentials::{Credentials, SettingsError};

/// A client for one member's API server. Probes and writes share it, so that a probe tests the path that writes take.
#[derive(Clone)]
pub struct Connection {
    pub(crate) api: Api,
    token: Option<SharedToken>,
}

impl Connection {
    pub fn api(&self) -> &Api {
        &self.api
    }

    /// Checks the settings. Nothing is dialled until the first request.
    pub fn open(
        spec: &KubeFedClusterSpec,
        credentials: &Credentials,
        conduct: ClientOptions,
    ) -> Result<Self, SettingsError> {
        let endpoint = spec.api_endpoint.trim();
        let endpoint = if endpoint.contains("://") { endpoint.into() } else { format!("https://{endpoint}") };
        let mut config = kube::Config::new(address(&endpoint, "apiEndpoint")?);
        config.proxy_url = spec.proxy().map(|proxy| address(credentials.url_for(proxy), "proxyURL")).transpose()?;
        config.tls_server_name = spec.tls_server_name.clone().filter(|name| !name.is_empty());
        config.accept_invalid_certs = spec.skips(TlsValidation::All);
        let bundle = spec.ca_bundle.as_ref().filter(|bundle| !bundle.0.is_empty());
        config.root_cert = bundle.map(|bundle| certificates(&bundle.0)).transpose()?;
        let token = credentials.token().map(SharedToken::new).transpose()?;
        if let Some((certificate, key)) = &credentials.certificate_and_key {
            config.auth_info.client_certificate_data = Some(STANDARD.encode([certificate, &b"\n"[..]].concat()));
            config.auth_info.client_key_data = Some(STANDARD.encode([key, &b"\n"[..]].concat()).into());
        }
        let skipped = SkippedChecks {
            subject_name: spec.skips(TlsValidation::SubjectName),
            validity_period: spec.skips(TlsValidation::ValidityPeriod),
        };
        let mut dialer = Dialer::new(config, skipped)?;
        if let Some(token) = &token {
            dialer = dialer.with_token(token.clone());
        }
        Ok(Self { api: Api::with_options(dialer, conduct), token })
    }

    /// Wraps a client that the process already has, such as the one for the host.
    pub fn over(api: Api) -> Self {
        Self { api, token: None }
    }

    /// Sends the token of `renewed` from now on. Connections and watches stay open.
    pub fn carry_on_with(&self, renewed: &Credentials) -> Result<(), SettingsError> {
        self.token.as_ref().zip(renewed.token()).map_or(Ok(()), |(shared, token)| Ok(shared.replace(token)?))
    }
}

/// Parses an address. The error leaves the text out, because a proxy URL may contain a password.
fn address(text: &str, field: &'static str) -> Result<http::Uri, SettingsError> {
    text.parse::<http::Uri>().ok().filter(|uri| uri.host().is_some()).ok_or(SettingsError::Address(field))
}
