//! Lets two parties know each other again after all that they held in common has expired.
//!
//! Each signer endorses its successor, and the server presents these endorsements, which are its *lineage*. A client
//! follows them from a signer that it knew to the present one. The server recognises what its former signers issued.

use std::{sync::Arc, time::Duration};

use rustls::{
    CertificateError, DistinguishedName, Error,
    client::danger::{ServerCertVerified, ServerCertVerifier},
    pki_types::{CertificateDer, ServerName, UnixTime},
    server::danger::{ClientCertVerified, ClientCertVerifier},
};

use super::{certificate::Certificate, delegation::delegate_signatures};

/// The most signers in a lineage. Each adds about 400 bytes to a handshake.
pub(super) const LONGEST_LINEAGE: usize = 16;

type MakeVerifier = fn(&[Certificate]) -> Result<Arc<dyn ServerCertVerifier>, super::certificate::Error>;

/// Trusts a server whose signer is one of `authorities`, or has been endorsed by one, directly or through others.
///
/// That gives an authority no new power, since it could sign a server's certificate itself.
#[derive(Debug)]
pub(super) struct FollowLineage {
    pub authorities: Vec<Certificate>,
    /// The verifier for `authorities` alone.
    pub direct: Arc<dyn ServerCertVerifier>,
    pub verifier_for: MakeVerifier,
}

impl ServerCertVerifier for FollowLineage {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer<'_>,
        lineage: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let verdict = self.direct.verify_server_cert(leaf, &[], name, ocsp, now);
        if !matches!(verdict, Err(Error::InvalidCertificate(CertificateError::UnknownIssuer))) {
            return verdict;
        }
        let mut trusted = self.authorities.clone();
        for signer in
            lineage.iter().take(LONGEST_LINEAGE).filter_map(|der| Certificate::from_der(der.clone().into_owned()))
        {
            // The signers also sign every client's certificate, which must not pass for an endorsement.
            if signer.is_authority() && trusted.iter().any(|earlier| signer.is_signed_by(earlier)) {
                trusted.push(signer);
            }
        }
        let verifier = (self.verifier_for)(&trusted).or(Err(CertificateError::BadEncoding))?;
        verifier.verify_server_cert(leaf, &[], name, ocsp, now)
    }

    delegate_signatures!(direct);
}

/// Lets a client through whose certificate has expired, if a present or former signer issued it. The server must then
/// tell such a client from one whose certificate is valid.
#[derive(Debug)]
pub(super) struct RecogniseExpired {
    pub present_signers: Arc<dyn ClientCertVerifier>,
    pub all_signers: Arc<dyn ClientCertVerifier>,
    /// The certificates of `all_signers`, whose dates no verifier looks at.
    pub signers: Vec<Certificate>,
}

impl ClientCertVerifier for RecogniseExpired {
    fn verify_client_cert(
        &self,
        leaf: &CertificateDer<'_>,
        _intermediates: &[CertificateDer<'_>],
        now: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        let parsed = Certificate::from_der(leaf.clone().into_owned()).ok_or(CertificateError::BadEncoding)?;
        match u64::try_from(parsed.expires).ok().filter(|expires| *expires <= now.as_secs()) {
            None => self.present_signers.verify_client_cert(leaf, &[], now),
            // No signer issues what outlives it. With its key, a thief could otherwise claim to have expired just now.
            Some(_) if !self.signers.iter().any(|it| parsed.expires <= it.expires && parsed.is_signed_by(it)) => {
                Err(CertificateError::UnknownIssuer.into())
            }
            Some(expired) => {
                self.all_signers.verify_client_cert(leaf, &[], UnixTime::since_unix_epoch(Duration::from_secs(expired)))
            }
        }
    }

    fn client_auth_mandatory(&self) -> bool {
        self.present_signers.client_auth_mandatory()
    }

    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        self.present_signers.root_hint_subjects()
    }

    delegate_signatures!(present_signers);
}
