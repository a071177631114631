//! Reads a client certificate and its key.

use std::time::{Duration, SystemTime};

use rustls::{pki_types::PrivateKeyDer, sign::CertifiedKey};
use x509_parser::parse_x509_certificate;

use super::{
    ecdsa::{self, PROVIDER},
    pem::{blocks, certificates},
};

#[derive(Debug, thiserror::Error)]
pub(crate) enum KeyPairError {
    #[error("the client certificate holds no PEM certificate; convert it with `openssl x509`")]
    NoCertificate,
    #[error("the client key holds no PEM private key; convert it with `openssl pkey`")]
    NoKey,
    #[error("the client key is encrypted; decrypt it with `openssl pkey`")]
    Encrypted,
    #[error(
        "the client key is of an unsupported kind; get a certificate for an RSA key of 2048, 3072 or 4096 bits, an \
         ECDSA key on P-256, P-384 or P-521, or an Ed25519 key"
    )]
    Unsupported,
    #[error("the client key does not belong to the client certificate; use the key that it was issued for")]
    Mismatch,
}

/// Only the server judges the certificate, so it may be of any version. MicroK8s issues version 1, which rustls would
/// refuse to load.
pub(crate) fn key_pair(certificate_pem: &[u8], key_pem: &[u8]) -> Result<CertifiedKey, KeyPairError> {
    let chain = certificates(certificate_pem);
    let leaf = chain.first().and_then(|leaf| parse_x509_certificate(leaf).ok());
    let (_, leaf) = leaf.ok_or(KeyPairError::NoCertificate)?;
    let block = blocks(key_pem).into_iter().find(|block| block.tag().ends_with("PRIVATE KEY"));
    let block = block.ok_or(KeyPairError::NoKey)?;
    if block.tag().starts_with("ENCRYPTED") || block.headers().get("DEK-Info").is_some() {
        return Err(KeyPairError::Encrypted);
    }
    // The content decides the format, since some tools write the wrong label.
    let der = PrivateKeyDer::try_from(block.contents()).ok();
    let key = der.and_then(|der| PROVIDER.key_provider.load_private_key(der.clone_key()).ok());
    let key = key.or_else(|| ecdsa::signing_key(block.contents())).ok_or(KeyPairError::Unsupported)?;
    if key.public_key().is_none_or(|public| public.as_ref() != leaf.public_key().raw) {
        return Err(KeyPairError::Mismatch);
    }
    Ok(CertifiedKey::new(chain.clone(), key))
}

/// The last moment at which the certificate is valid.
pub(crate) fn expiry(pair: &CertifiedKey) -> Option<SystemTime> {
    let (_, leaf) = parse_x509_certificate(pair.cert.first()?).ok()?;
    SystemTime::UNIX_EPOCH.checked_add(Duration::from_secs(leaf.validity().not_after.timestamp().try_into().ok()?))
}
