//! Server certificate checks that can be relaxed one at a time.

use std::{sync::Arc, time::Duration};

use rustls::{
    CertificateError, Error,
    client::danger::{ServerCertVerified, ServerCertVerifier},
    pki_types::{CertificateDer, ServerName, UnixTime},
};

use super::delegation::delegate_signatures;

/// Checks to leave out. The chain of trust is verified all the same.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SkippedChecks {
    pub subject_name: bool,
    pub validity_period: bool,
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
