//! The TLS settings of a client.

use std::sync::Arc;

use rustls::{
    ClientConfig,
    client::{ResolvesClientCert, Resumption, danger::ServerCertVerifier},
};

use super::error::ConnectError;
use crate::pki::{
    Relaxed, SkippedChecks,
    foreign::{self, AnyOf, Bundle, PROVIDER, Unverified, system_verifier},
};

/// Supplies the client certificate for each new connection.
pub(super) type Identity = Option<Arc<dyn ResolvesClientCert>>;

/// Returns the DER certificates in a PEM bundle, of which there must be at least one.
pub fn certificates(pem: &[u8]) -> Result<Vec<Vec<u8>>, ConnectError> {
    let certificates: Vec<_> = foreign::certificates(pem).iter().map(|der| der.to_vec()).collect();
    if certificates.is_empty() {
        return Err(ConnectError::Tls("the CA bundle holds no PEM certificate".into()));
    }
    Ok(certificates)
}

pub(super) fn for_server(
    config: &kube::Config,
    skipped: SkippedChecks,
    identity: Identity,
) -> Result<ClientConfig, ConnectError> {
    settings(verifier(config, skipped)?, identity)
}

/// The settings for an `https` proxy on the way to a server. kubectl judges such a proxy by the cluster's authority,
/// and a proxy that serves many clusters is more often known to the machine.
pub(super) fn for_proxy(cluster: Option<&kube::Config>, identity: Identity) -> Result<ClientConfig, ConnectError> {
    let system = system_verifier(true)?;
    let Some(cluster) = cluster else { return settings(system, identity) };
    settings(Arc::new(AnyOf(verifier(cluster, SkippedChecks::default())?, system)), identity)
}

fn verifier(config: &kube::Config, skipped: SkippedChecks) -> Result<Arc<dyn ServerCertVerifier>, ConnectError> {
    if config.accept_invalid_certs {
        return Ok(Arc::new(Unverified));
    }
    let strict = match &config.root_cert {
        Some(roots) => {
            let roots = roots.iter().cloned().map(Into::into).collect();
            Arc::new(Bundle::new(roots, config.root_cert_file.clone(), !skipped.validity_period))
        }
        None => system_verifier(!skipped.validity_period)?,
    };
    Ok(if skipped == SkippedChecks::default() { strict } else { Arc::new(Relaxed { strict, skipped }) })
}

fn settings(verifier: Arc<dyn ServerCertVerifier>, identity: Identity) -> Result<ClientConfig, ConnectError> {
    let builder = ClientConfig::builder_with_provider(PROVIDER.clone()).with_safe_default_protocol_versions()?;
    let builder = builder.dangerous().with_custom_certificate_verifier(verifier);
    let mut tls = match identity {
        Some(identity) => builder.with_client_cert_resolver(identity),
        None => builder.with_no_client_auth(),
    };
    // Connections are long-lived, and a session cache would take 14 KiB for each member.
    tls.resumption = Resumption::disabled();
    Ok(tls)
}
