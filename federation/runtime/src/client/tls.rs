//! The TLS settings of a client.

use std::sync::Arc;

use kube::client::ConfigExt;
use rustls::{
    ClientConfig, RootCertStore,
    client::{Resumption, WebPkiServerVerifier, danger::ServerCertVerifier},
    pki_types::{CertificateDer, pem::PemObject},
};

use super::error::ConnectError;
use crate::pki::{Relaxed, SkippedChecks};

/// Returns the DER certificates in a PEM bundle, of which there must be at least one.
pub fn certificates(pem: &[u8]) -> Result<Vec<Vec<u8>>, ConnectError> {
    let parsed: Result<Vec<_>, _> =
        CertificateDer::pem_slice_iter(pem).map(|der| der.map(|der| der.to_vec())).collect();
    parsed
        .ok()
        .filter(|certificates| !certificates.is_empty())
        .ok_or_else(|| ConnectError::Tls("the CA bundle holds no PEM certificate".into()))
}

pub(super) fn client_config(config: &kube::Config, skipped: SkippedChecks) -> Result<ClientConfig, ConnectError> {
    let mut tls = config.rustls_client_config()?;
    // Connections are long-lived, and a session cache would take 14 KiB for each member.
    tls.resumption = Resumption::disabled();
    if skipped != SkippedChecks::default() && !config.accept_invalid_certs {
        let strict = strict_verifier(config, &tls).map_err(|error| ConnectError::Tls(error.to_string()))?;
        tls.dangerous().set_certificate_verifier(Arc::new(Relaxed { strict, skipped }));
    }
    Ok(tls)
}

fn strict_verifier(config: &kube::Config, tls: &ClientConfig) -> Result<Arc<dyn ServerCertVerifier>, tower::BoxError> {
    let Some(authorities) = &config.root_cert else {
        return Ok(Arc::new(rustls_platform_verifier::Verifier::new(tls.crypto_provider().clone())?));
    };
    let mut roots = RootCertStore::empty();
    for authority in authorities {
        roots.add(CertificateDer::from(authority.as_slice()))?;
    }
    Ok(WebPkiServerVerifier::builder_with_provider(Arc::new(roots), tls.crypto_provider().clone()).build()?)
}
