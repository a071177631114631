//! Certificates and their keys: reading, and making.

use std::{fmt, net::IpAddr, sync::Arc, time::Duration};

use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair, KeyUsagePurpose,
    PublicKeyData, SubjectPublicKeyInfo,
};
use rustls::{
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    sign::CertifiedKey,
};
use x509_parser::{extensions::GeneralName, parse_x509_certificate};

/// Seconds since 1970, the precision of a certificate.
pub type Seconds = i64;

pub fn now() -> Seconds {
    k8s_openapi::jiff::Timestamp::now().as_second()
}

/// A certificate is valid from this long before it was made, for the sake of clients whose clocks are behind.
const BACKDATING: Seconds = 300;

/// Why a certificate or key is unusable. No message holds any part of a key.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("it is not a PEM certificate")]
    Certificate,
    #[error("the key is not an unencrypted RSA, ECDSA or Ed25519 key in PEM")]
    Key,
    #[error("the key does not belong to the certificate")]
    Mismatch,
    #[error("cannot issue a certificate: {0}")]
    Issue(String),
    #[error("the certificates are of no use for TLS: {0}")]
    Tls(String),
}

impl From<rcgen::Error> for Error {
    fn from(error: rcgen::Error) -> Self {
        Self::Issue(error.to_string())
    }
}

#[derive(Clone, PartialEq, Eq)]
pub struct Certificate {
    pub(super) der: CertificateDer<'static>,
    pub(super) not_before: Seconds,
    pub expires: Seconds,
}

impl Certificate {
    /// Returns every certificate in `pem`, of which there must be at least one.
    pub fn all_in(pem: &[u8]) -> Result<Vec<Self>, Error> {
        let all = CertificateDer::pem_slice_iter(pem).map(|der| Self::from_der(der.ok()?));
        all.collect::<Option<Vec<_>>>().filter(|all| !all.is_empty()).ok_or(Error::Certificate)
    }

    pub fn to_pem<'a>(all: impl IntoIterator<Item = &'a Self>) -> String {
        let style = pem::EncodeConfig::new().set_line_ending(pem::LineEnding::LF);
        all.into_iter().map(|each| pem::encode_config(&pem::Pem::new("CERTIFICATE", &*each.der), style)).collect()
    }

    pub(super) fn from_der(der: CertificateDer<'static>) -> Option<Self> {
        let validity = parse_x509_certificate(&der).ok()?.1.validity().clone();
        Some(Self { not_before: validity.not_before.timestamp(), expires: validity.not_after.timestamp(), der })
    }

    pub fn is_valid_at(&self, now: Seconds) -> bool {
        !self.is_early_at(now) && !self.has_expired_at(now)
    }

    /// Whether the certificate is not valid yet. That shows a wrong clock, here or at its issuer, and is no reason to
    /// discard it.
    pub fn is_early_at(&self, now: Seconds) -> bool {
        now < self.not_before
    }

    pub fn has_expired_at(&self, now: Seconds) -> bool {
        now >= self.expires
    }

    /// Returns when the certificate was issued, if we issued it.
    pub fn made(&self) -> Seconds {
        (self.not_before + BACKDATING).min(self.expires)
    }

    pub fn common_name(&self) -> Option<String> {
        let (_, parsed) = parse_x509_certificate(&self.der).ok()?;
        parsed.subject().iter_common_name().next()?.as_str().ok().map(Into::into)
    }

    /// Returns when 80% of the certificate's life is over, or of `longest` if that is shorter.
    pub(super) fn renewal(&self, longest: Seconds) -> Seconds {
        let made = self.made();
        made + (self.expires - made).min(longest) * 4 / 5
    }

    pub(super) fn is_signed_by(&self, signer: &Self) -> bool {
        let (Ok((_, own)), Ok((_, signer))) = (parse_x509_certificate(&self.der), parse_x509_certificate(&signer.der))
        else {
            return false;
        };
        own.issuer() == signer.subject() && own.verify_signature(Some(signer.public_key())).is_ok()
    }

    pub(super) fn is_authority(&self) -> bool {
        parse_x509_certificate(&self.der).is_ok_and(|(_, parsed)| parsed.is_ca())
    }

    pub(super) fn has_key_of(&self, other: &Self) -> bool {
        let key = |of: &Self| parse_x509_certificate(&of.der).ok().map(|(_, parsed)| parsed.public_key().raw.to_vec());
        key(self).is_some_and(|own| Some(own) == key(other))
    }

    /// Whether the certificate lists this DNS name or IP address.
    pub(super) fn has_name(&self, name: &str) -> bool {
        let Ok((_, parsed)) = parse_x509_certificate(&self.der) else { return false };
        let Ok(Some(names)) = parsed.subject_alternative_name() else { return false };
        names.value.general_names.iter().any(|listed| match (listed, name.parse()) {
            (GeneralName::IPAddress(listed), Ok(IpAddr::V4(address))) => *listed == address.octets(),
            (GeneralName::IPAddress(listed), Ok(IpAddr::V6(address))) => *listed == address.octets(),
            (GeneralName::DNSName(listed), Err(_)) => listed.eq_ignore_ascii_case(name),
            _ => false,
        })
    }
}

impl fmt::Debug for Certificate {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "certificate valid from {} to {}", self.not_before, self.expires)
    }
}

/// A certificate, the intermediates that follow it, and the key that is known to belong to it.
#[derive(Clone)]
pub struct Identity {
    pub certificate: Certificate,
    intermediates: Vec<Certificate>,
    key_pem: String,
    pub(super) for_tls: Arc<CertifiedKey>,
}

impl Identity {
    pub fn from_pem(chain: &[u8], key: &[u8]) -> Result<Self, Error> {
        let mut chain = Certificate::all_in(chain)?;
        let der = PrivateKeyDer::from_pem_slice(key).or(Err(Error::Key))?;
        let loaded = rustls::crypto::ring::sign::any_supported_type(&der).or(Err(Error::Key))?;
        let for_tls = CertifiedKey::new(chain.iter().map(|each| each.der.clone()).collect(), loaded);
        for_tls.keys_match().or(Err(Error::Mismatch))?;
        let key_pem = String::from_utf8_lossy(key).into();
        Ok(Self { certificate: chain.remove(0), intermediates: chain, key_pem, for_tls: for_tls.into() })
    }

    /// Makes a self-signed authority. It names no purpose, so it can vouch for servers and for clients.
    pub fn new_signer(name: &str, now: Seconds, life: Seconds) -> Result<Self, Error> {
        let NewKey(key) = NewKey::generate()?;
        // Signers in one bundle should differ by name, or a client has to try each.
        let name = format!("{name}@{now}-{:08x}", fastrand::u32(..));
        let params = of_authority(&name, now, now + life);
        Self::from_pem(params.self_signed(&key)?.pem().as_bytes(), key.serialize_pem().as_bytes())
    }

    /// Signs the name and key of the next signer, also after this one has expired. The endorsement has the dates of
    /// that next signer, so it still tells when that expired once its own certificate is gone.
    pub(super) fn endorse(&self, successor: &Self) -> Result<Certificate, Error> {
        let (next, name) = (&successor.certificate, successor.certificate.common_name().unwrap_or_default());
        let (params, key) = (of_authority(&name, next.made(), next.expires), KeyPair::from_pem(&successor.key_pem)?);
        self.sign_as_given(&params, &key)
    }

    /// Issues a server's certificate for these DNS names and IP addresses. It does not outlive this signer.
    pub fn issue_for_server(&self, names: &[String], now: Seconds, life: Seconds) -> Result<Self, Error> {
        let key = NewKey::generate()?;
        let params = dated(CertificateParams::new(names)?, "server", now, (now + life).min(self.certificate.expires));
        key.certified(&self.sign(params, &key.0, ExtendedKeyUsagePurpose::ServerAuth)?)
    }

    /// Issues a client's certificate for a DER SubjectPublicKeyInfo. It does not outlive this signer, and no server can
    /// use it.
    pub fn issue_for_client(&self, name: &str, key: &[u8], now: Seconds, life: Seconds) -> Result<Certificate, Error> {
        let params = dated(CertificateParams::default(), name, now, (now + life).min(self.certificate.expires));
        self.sign(params, &SubjectPublicKeyInfo::from_der(key)?, ExtendedKeyUsagePurpose::ClientAuth)
    }

    fn sign(
        &self,
        mut params: CertificateParams,
        key: &impl PublicKeyData,
        purpose: ExtendedKeyUsagePurpose,
    ) -> Result<Certificate, Error> {
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.extended_key_usages = vec![purpose];
        params.use_authority_key_identifier_extension = true;
        self.sign_as_given(&params, key)
    }

    fn sign_as_given(&self, params: &CertificateParams, key: &impl PublicKeyData) -> Result<Certificate, Error> {
        let issuer = Issuer::from_ca_cert_der(&self.certificate.der, KeyPair::from_pem(&self.key_pem)?)?;
        Certificate::from_der(params.signed_by(key, &issuer)?.into()).ok_or(Error::Certificate)
    }

    pub fn chain_pem(&self) -> String {
        Certificate::to_pem(self.chain())
    }

    pub fn key_pem(&self) -> &str {
        &self.key_pem
    }

    pub(super) fn chain(&self) -> impl Iterator<Item = &Certificate> {
        std::iter::once(&self.certificate).chain(&self.intermediates)
    }

    /// Whether a client with this bundle accepts the chain, dates and names aside.
    pub fn is_trusted_by(&self, bundle: &[Certificate]) -> bool {
        self.chain().any(|link| bundle.iter().any(|anchor| link == anchor || link.is_signed_by(anchor)))
    }
}

impl PartialEq for Identity {
    fn eq(&self, other: &Self) -> bool {
        self.chain().eq(other.chain())
    }
}

impl fmt::Debug for Identity {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.certificate.fmt(formatter)
    }
}

/// A key that has no certificate yet.
pub struct NewKey(KeyPair);

impl NewKey {
    pub fn generate() -> Result<Self, Error> {
        Ok(Self(KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)?))
    }

    pub fn from_pem(pem: &str) -> Result<Self, Error> {
        KeyPair::from_pem(pem).map(Self).or(Err(Error::Key))
    }

    pub fn to_pem(&self) -> String {
        self.0.serialize_pem()
    }

    /// Returns the public key as a DER SubjectPublicKeyInfo.
    pub fn public_key(&self) -> Vec<u8> {
        self.0.subject_public_key_info()
    }

    pub fn certified(&self, certificate: &Certificate) -> Result<Identity, Error> {
        Identity::from_pem(Certificate::to_pem([certificate]).as_bytes(), self.to_pem().as_bytes())
    }
}

fn of_authority(name: &str, made: Seconds, expires: Seconds) -> CertificateParams {
    let mut params = dated(CertificateParams::default(), name, made, expires);
    params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::DigitalSignature];
    params
}

fn dated(mut params: CertificateParams, name: &str, made: Seconds, expires: Seconds) -> CertificateParams {
    let date = |at: Seconds| rcgen::date_time_ymd(1970, 1, 1) + Duration::from_secs(at.try_into().unwrap_or(0));
    (params.not_before, params.not_after) = (date(made - BACKDATING), date(expires));
    params.distinguished_name.push(DnType::CommonName, name);
    params
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOW: Seconds = 1_800_000_000;

    #[test]
    fn a_server_has_its_names_and_does_not_outlive_its_signer() {
        let [signer, stranger] = [(); 2].map(|()| Identity::new_signer("ca", NOW, 100).unwrap());
        let names = ["hook.shop.svc", "127.0.0.1", "::1"].map(String::from);
        let server = signer.issue_for_server(&names, NOW + 50, 1_000).unwrap();
        assert_eq!(server.certificate.expires, NOW + 100);
        assert!(names.iter().all(|name| server.certificate.has_name(name)));
        assert!(!server.certificate.has_name("hook.shop") && !server.certificate.has_name("127.0.0.2"));
        assert!(server.is_trusted_by(&[signer.certificate]) && !server.is_trusted_by(&[stranger.certificate]));
    }

    #[test]
    fn only_a_certificate_with_its_own_key_is_an_identity() {
        let [one, other] = [(); 2].map(|()| Identity::new_signer("ca", NOW, 100).unwrap());
        let chain = one.chain_pem();
        for (chain, key, expected) in [
            (chain.as_str(), one.key_pem(), Ok(one.clone())),
            (&chain, other.key_pem(), Err(Error::Mismatch)),
            (&chain, "", Err(Error::Key)),
            (&chain[..200], one.key_pem(), Err(Error::Certificate)),
            (one.key_pem(), &chain, Err(Error::Certificate)),
        ] {
            assert_eq!(Identity::from_pem(chain.as_bytes(), key.as_bytes()), expected);
        }
    }
}
