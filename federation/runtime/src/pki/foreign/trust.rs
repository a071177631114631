//! Decides whether a server's certificate leads to a trusted one.
//!
//! webpki builds the chain and checks its signatures and name constraints. This file adds where Go differs:
//!
//! - Go trusts a certificate that is itself in the bundle, and lets a server's certificate have `CA:TRUE`.
//! - Go holds a root to its own dates, usages and path length, where webpki takes only its name and key.

use std::cell::Cell;

use rustls::pki_types::{CertificateDer, SubjectPublicKeyInfoDer, UnixTime};
use webpki::{
    EndEntityCert, ExtendedKeyUsageValidator, KeyPurposeIdIter, RawPublicKeyEntity, VerifiedPath,
    anchor_from_trusted_cert,
};
use x509_parser::{certificate::X509Certificate, public_key::PublicKey, x509::X509Version};

use super::{
    ecdsa::PROVIDER,
    fault::{Fault, Name},
};

/// The extensions that Go understands, by the last number of their identifier under 2.5.29.
const KNOWN_EXTENSIONS: [u8; 11] = [14, 15, 17, 19, 30, 31, 32, 33, 36, 37, 54];
const SHORTEST_RSA_KEY: usize = 2048;

/// One verification of a chain. The server's name is not part of it.
pub(super) struct Chain<'a> {
    pub leaf: &'a CertificateDer<'a>,
    pub intermediates: &'a [CertificateDer<'a>],
    pub roots: &'a [CertificateDer<'a>],
    pub now: UnixTime,
    pub checks_dates_of_roots: bool,
}

impl Chain<'_> {
    pub fn verify(&self) -> Result<(), Fault> {
        let leaf = parse(self.leaf)?;
        let entity = EndEntityCert::try_from(self.leaf).map_err(|error| self.fault(error, &leaf))?;
        check_dates(&leaf, self.now)?;
        check_purpose(&leaf)?;
        check_key(&leaf)?;
        if self.roots.contains(self.leaf) {
            Ok(())
        } else if leaf.is_ca() {
            self.verify_signed_by_root(&leaf)
        } else {
            self.verify_path(&entity, &leaf)
        }
    }

    fn verify_path(&self, entity: &EndEntityCert<'_>, leaf: &X509Certificate<'_>) -> Result<(), Fault> {
        let (roots, anchors): (Vec<_>, Vec<_>) =
            self.roots.iter().filter_map(|root| Some((root, anchor_from_trusted_cert(root).ok()?))).unzip();
        let check_issuers = |path: &VerifiedPath<'_>| {
            let mut between = 0;
            for intermediate in path.intermediate_certificates() {
                check_issuer(&parse(&intermediate.der())?, between)?;
                between += 1;
            }
            // A bundle may have both an expired root and its renewal, with one name and key.
            let alike = roots.iter().zip(&anchors).filter(|(_, anchor)| *anchor == path.anchor());
            let verdicts = alike.map(|(root, _)| self.check_root(&parse(root)?, between));
            verdicts.reduce(Result::or).unwrap_or_else(|| Err(unknown_issuer(leaf)))
        };
        // webpki tries the next path after a refusal, and can return only errors of its own.
        let refusal = Cell::new(None);
        let accept = |path: &VerifiedPath<'_>| {
            check_issuers(path).map_err(|fault| {
                refusal.set(Some(fault));
                webpki::Error::UnknownIssuer
            })
        };
        let algorithms = PROVIDER.signature_verification_algorithms.all;
        let path = entity.verify_for_usage(
            algorithms,
            &anchors,
            self.intermediates,
            self.now,
            AnyPurpose,
            None,
            Some(&accept),
        );
        path.map(drop).map_err(|error| refusal.take().unwrap_or_else(|| self.fault(error, leaf)))
    }

    /// webpki builds no path from a certificate with `CA:TRUE`, which `openssl req -x509` sets unasked.
    fn verify_signed_by_root(&self, leaf: &X509Certificate<'_>) -> Result<(), Fault> {
        let issuers = issuers_among(self.roots, leaf).filter(|root| has_signed(root, leaf));
        let verdicts = issuers.map(|root| match root.name_constraints() {
            Ok(None) => self.check_root(&root, 0),
            _ => Err(Fault::AuthorityAsServer),
        });
        let otherwise = || if self.intermediates.is_empty() { unknown_issuer(leaf) } else { Fault::AuthorityAsServer };
        verdicts.reduce(Result::or).unwrap_or_else(|| Err(otherwise()))
    }

    fn check_root(&self, root: &X509Certificate<'_>, intermediates: u32) -> Result<(), Fault> {
        if self.checks_dates_of_roots {
            check_dates(root, self.now)?;
        }
        let is_known = |oid: &[u8]| matches!(oid, [0x55, 0x1d, last] if KNOWN_EXTENSIONS.contains(last));
        if root.extensions().iter().any(|extension| extension.critical && !is_known(extension.oid.as_bytes())) {
            return Err(Fault::CriticalExtension);
        }
        check_issuer(root, intermediates)
    }

    fn fault(&self, error: webpki::Error, leaf: &X509Certificate<'_>) -> Fault {
        use webpki::Error::*;
        match error {
            UnknownIssuer => unknown_issuer(leaf),
            // ring gives the same error for a key that it finds too short.
            InvalidSignatureForPublicKey => {
                let mut issuers = issuers_among(self.roots, leaf).chain(issuers_among(self.intermediates, leaf));
                issuers.find_map(|issuer| check_key(&issuer).err()).unwrap_or_else(|| unknown_issuer(leaf))
            }
            // The trusted authority of that name has another kind of key.
            UnsupportedSignatureAlgorithmForPublicKeyContext(_) => unknown_issuer(leaf),
            UnsupportedSignatureAlgorithmContext(_) => Fault::UnsupportedSignature,
            CertExpired { .. } | CertNotValidYet { .. } => Fault::IntermediateOutOfDate,
            EndEntityUsedAsCa => Fault::IssuerIsNoAuthority,
            PathLenConstraintViolated => Fault::ChainTooLong,
            NameConstraintViolation => Fault::ExcludedName,
            UnsupportedCriticalExtension => Fault::CriticalExtension,
            UnsupportedCertVersion if leaf.version() == X509Version::V1 => Fault::Version1,
            other => malformed(other),
        }
    }
}

/// Leaves the extended key usage to [`check_purpose`], since webpki does not know the usage "any".
struct AnyPurpose;

impl ExtendedKeyUsageValidator for AnyPurpose {
    fn validate(&self, mut purposes: KeyPurposeIdIter<'_, '_>) -> Result<(), webpki::Error> {
        purposes.try_for_each(|purpose| purpose.map(drop))
    }
}

fn parse(der: &[u8]) -> Result<X509Certificate<'_>, Fault> {
    Ok(x509_parser::parse_x509_certificate(der).map_err(malformed)?.1)
}

fn malformed(error: impl ToString) -> Fault {
    Fault::Malformed(error.to_string())
}

fn unknown_issuer(leaf: &X509Certificate<'_>) -> Fault {
    Fault::UnknownIssuer(Name::of(leaf.issuer()))
}

fn issuers_among<'a>(
    candidates: &'a [CertificateDer<'a>],
    leaf: &'a X509Certificate<'a>,
) -> impl Iterator<Item = X509Certificate<'a>> {
    let parsed = candidates.iter().filter_map(|candidate| parse(candidate).ok());
    parsed.filter(|candidate| candidate.subject().as_raw() == leaf.issuer().as_raw())
}

fn has_signed(issuer: &X509Certificate<'_>, leaf: &X509Certificate<'_>) -> bool {
    let key = SubjectPublicKeyInfoDer::from(issuer.public_key().raw);
    let Ok(key) = RawPublicKeyEntity::try_from(&key) else { return false };
    let (signed, signature) = (leaf.tbs_certificate.as_ref(), &leaf.signature_value.data);
    let mut algorithms = PROVIDER.signature_verification_algorithms.all.iter();
    algorithms.any(|algorithm| key.verify_signature(*algorithm, signed, signature).is_ok())
}

fn check_dates(certificate: &X509Certificate<'_>, now: UnixTime) -> Result<(), Fault> {
    let (validity, now) = (certificate.validity(), i64::try_from(now.as_secs()).unwrap_or(i64::MAX));
    if now < validity.not_before.timestamp() {
        Err(Fault::NotValidYet(Name::of(certificate.subject()), validity.not_before))
    } else if now > validity.not_after.timestamp() {
        Err(Fault::Expired(Name::of(certificate.subject()), validity.not_after))
    } else {
        Ok(())
    }
}

fn check_purpose(certificate: &X509Certificate<'_>) -> Result<(), Fault> {
    match certificate.extended_key_usage().map_err(malformed)? {
        Some(usage) if !usage.value.server_auth && !usage.value.any => {
            Err(Fault::NotForServers(Name::of(certificate.subject())))
        }
        _ => Ok(()),
    }
}

fn check_key(certificate: &X509Certificate<'_>) -> Result<(), Fault> {
    match certificate.public_key().parsed() {
        Ok(PublicKey::RSA(key)) if key.modulus.iter().skip_while(|byte| **byte == 0).count() * 8 < SHORTEST_RSA_KEY => {
            Err(Fault::ShortKey(Name::of(certificate.subject())))
        }
        _ => Ok(()),
    }
}

/// Checks that `issuer` may vouch for a server, with so many intermediates between the two.
fn check_issuer(issuer: &X509Certificate<'_>, intermediates: u32) -> Result<(), Fault> {
    let constraints = issuer.basic_constraints().map_err(malformed)?.map(|extension| extension.value);
    // Before version 3 there were no extensions in which to say so.
    let is_authority = constraints.map_or(issuer.version() != X509Version::V3, |constraints| constraints.ca);
    let may_sign = issuer.key_usage().map_err(malformed)?.is_none_or(|usage| usage.value.key_cert_sign());
    if !is_authority || !may_sign {
        return Err(Fault::IssuerIsNoAuthority);
    }
    if constraints.and_then(|constraints| constraints.path_len_constraint).is_some_and(|most| intermediates > most) {
        return Err(Fault::ChainTooLong);
    }
    check_purpose(issuer)
}
