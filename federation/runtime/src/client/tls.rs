//! Server certificate checks that can be relaxed one at a time.

use std::{sync::Arc, time::Duration};

use kube::client::ConfigExt;
use rustls::{
    CertificateError, ClientConfig, Error, RootCertStore,
    client::{
        Resumption, WebPkiServerVerifier,
        danger::{ServerCertVerified, ServerCertVerifier},
    },
    pki_types::{CertificateDer, ServerName, UnixTime, pem::PemObject},
};

use super::ConnectError;
use crate::pki::delegate_signatures;

/// Checks to leave out. The chain of trust is verified all the same.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SkippedChecks {
    pub subject_name: bool,
    pub validity_period: bool,
}

/// The DER certificates in a PEM bundle, of which there must be at least one.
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
    // Connections last, and a cache of sessions would take 14 KiB for each member.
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

#[derive(Debug)]
pub(crate) struct Relaxed {
    pub strict: Arc<dyn ServerCertVerifier>,
    pub skipped: SkippedChecks,
}

impl ServerCertVerifier for Relaxed {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let at = if self.skipped.validity_period { just_after_issue(leaf)? } else { now };
        match self.strict.verify_server_cert(leaf, intermediates, name, ocsp, at) {
            // The name is checked last, so this error means that the chain holds.
            Err(Error::InvalidCertificate(
                CertificateError::NotValidForName | CertificateError::NotValidForNameContext { .. },
            )) if self.skipped.subject_name => Ok(ServerCertVerified::assertion()),
            verdict => verdict,
        }
    }

    delegate_signatures!(strict);
}

fn just_after_issue(leaf: &CertificateDer<'_>) -> Result<UnixTime, Error> {
    let (_, parsed) = x509_parser::parse_x509_certificate(leaf).map_err(|_| CertificateError::BadEncoding)?;
    let not_before = u64::try_from(parsed.validity().not_before.timestamp()).unwrap_or(0);
    Ok(UnixTime::since_unix_epoch(Duration::from_secs(not_before + 1)))
}
