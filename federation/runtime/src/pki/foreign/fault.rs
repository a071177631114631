//! Why a server's certificate is not trusted, each cause with its remedy.

use std::{error::Error, io, sync::Arc};

use rustls::{AlertDescription, CertificateError, OtherError};
use x509_parser::{time::ASN1Time, x509::X509Name};

/// A certificate's subject or issuer, fit for a message although a stranger may have chosen it.
#[derive(Debug)]
pub(super) struct Name(String);

impl Name {
    pub fn of(name: &X509Name<'_>) -> Self {
        Self(name.to_string().chars().take(120).collect())
    }
}

#[derive(Debug, thiserror::Error)]
pub(super) enum Fault {
    #[error("it is not signed by a trusted authority, and names {:?} as its issuer; trust that one's certificate", .0.0)]
    UnknownIssuer(Name),
    #[error("the certificate {:?} expired on {}; renew it", .0.0, .1)]
    Expired(Name, ASN1Time),
    #[error("the certificate {:?} is not valid before {}; check this machine's clock", .0.0, .1)]
    NotValidYet(Name, ASN1Time),
    #[error("an intermediate certificate has expired or is not valid yet; renew it")]
    IntermediateOutOfDate,
    #[error("the certificate {:?} is not for servers; reissue it with the extended key usage serverAuth", .0.0)]
    NotForServers(Name),
    #[error("its issuer may not sign certificates; reissue that with CA:TRUE and the key usage keyCertSign")]
    IssuerIsNoAuthority,
    #[error("its chain is longer than an authority's path length allows; have an authority sign it that may")]
    ChainTooLong,
    #[error("it has a name that its authority's name constraints exclude; reissue it without that name")]
    ExcludedName,
    #[error("the certificate {:?} has an RSA key of under 2048 bits, which is unsupported; replace that key", .0.0)]
    ShortKey(Name),
    #[error("its chain has a signature of an unsupported kind, such as SHA-1; reissue it with SHA-256")]
    UnsupportedSignature,
    #[error("its chain has an unsupported critical extension; reissue the certificate without it")]
    CriticalExtension,
    #[error("it is of X.509 version 1, which cannot name a server; reissue it with a subjectAltName")]
    Version1,
    #[error(
        "it has CA:TRUE, which is unsupported beneath an intermediate or name constraints; reissue it with CA:FALSE, \
         or trust the certificate itself"
    )]
    AuthorityAsServer,
    #[error("its chain is malformed ({0}); reissue it")]
    Malformed(String),
}

impl From<Fault> for rustls::Error {
    fn from(fault: Fault) -> Self {
        CertificateError::Other(OtherError(Arc::new(fault))).into()
    }
}

/// Returns the cause and the remedy, if a connection has failed over the server's certificate or its TLS settings.
pub(crate) fn explain(error: &(dyn Error + 'static)) -> Option<String> {
    if let Some(wrapper) = error.downcast_ref::<io::Error>() {
        // Its `source` would skip the error that it wraps.
        return explain(wrapper.get_ref()?);
    }
    match error.downcast_ref::<rustls::Error>() {
        Some(rustls::Error::InvalidCertificate(CertificateError::Other(other))) => {
            Some(format!("invalid peer certificate: {}", other.0.downcast_ref::<Fault>()?))
        }
        Some(rustls::Error::InvalidCertificate(CertificateError::NotValidForNameContext { .. })) => {
            Some(format!("{error}; use one of its names as the address, or as the TLS server name"))
        }
        Some(rustls::Error::AlertReceived(AlertDescription::HandshakeFailure | AlertDescription::ProtocolVersion)) => {
            Some(format!("{error}; have the server offer TLS 1.3, and check whether it needs a client certificate"))
        }
        _ => explain(error.source()?),
    }
}
