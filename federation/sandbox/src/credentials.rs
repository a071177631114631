//! Keys, certificates and tokens, made afresh for each control plane.

use std::path::Path;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa, KeyPair,
    KeyUsagePurpose, PKCS_ECDSA_P256_SHA256,
};
use ring::rand::SystemRandom;

use crate::{Error, files};

pub(crate) const CA: &str = "ca.crt";
pub(crate) const CLIENT_CA: &str = "client-ca.crt";
pub(crate) const SERVING_CERTIFICATE: &str = "serving.crt";
pub(crate) const SERVING_KEY: &str = "serving.key";
pub(crate) const TOKEN_SIGNING_KEY: &str = "service-accounts.key";
pub(crate) const TOKEN_VERIFYING_KEY: &str = "service-accounts.pub";
pub(crate) const STATIC_TOKENS: &str = "tokens.csv";

/// Returns a P-256 key. With rcgen's default, P-384, a TLS handshake takes several times as long.
fn new_key() -> Result<KeyPair, rcgen::Error> {
    KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256)
}

/// A certificate and its key, signed by an authority made for it alone.
pub struct IssuedCertificate {
    pub ca_pem: String,
    pub certificate_pem: String,
    pub key_pem: String,
}

impl IssuedCertificate {
    /// Issues a certificate with the names and validity of `params`.
    pub fn issue(mut params: CertificateParams) -> Result<Self, Error> {
        let mut authority = CertificateParams::default();
        authority.distinguished_name.push(DnType::CommonName, "federation sandbox authority");
        authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        authority.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        let authority = CertifiedIssuer::self_signed(authority, new_key()?)?;

        params.distinguished_name.push(DnType::CommonName, "federation sandbox");
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth, ExtendedKeyUsagePurpose::ClientAuth];
        let key = new_key()?;
        let certificate = params.signed_by(&key, &authority)?;
        Ok(Self { ca_pem: authority.pem(), certificate_pem: certificate.pem(), key_pem: key.serialize_pem() })
    }
}

/// What clients need of a control plane's credentials.
pub(crate) struct Credentials {
    pub ca_pem: String,
    pub admin_token: String,
    pub admin_certificate: IssuedCertificate,
}

impl Credentials {
    /// Writes the servers' halves into `dir`.
    pub fn create(dir: &Path) -> Result<Self, Error> {
        let serving = IssuedCertificate::issue(CertificateParams::new(["127.0.0.1".into(), "localhost".into()])?)?;
        let mut admin = CertificateParams::default();
        admin.distinguished_name.push(DnType::OrganizationName, "system:masters");
        let admin_certificate = IssuedCertificate::issue(admin)?;
        let signing = new_key()?;
        let secret = ring::rand::generate::<[u8; 32]>(&SystemRandom::new()).or(Err(rcgen::Error::RingUnspecified))?;
        let admin_token = BASE64_URL_SAFE_NO_PAD.encode(secret.expose());
        for (name, content) in [
            (CA, &serving.ca_pem),
            (CLIENT_CA, &admin_certificate.ca_pem),
            (SERVING_CERTIFICATE, &serving.certificate_pem),
            (SERVING_KEY, &serving.key_pem),
            (TOKEN_SIGNING_KEY, &signing.serialize_pem()),
            (TOKEN_VERIFYING_KEY, &signing.public_key_pem()),
            (STATIC_TOKENS, &format!("{admin_token},admin,admin,system:masters\n")),
        ] {
            files::write_private(&dir.join(name), content)?;
        }
        Ok(Self { ca_pem: serving.ca_pem, admin_token, admin_certificate })
    }
}
