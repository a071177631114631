//! The parts of ECDSA that Go has and ring lacks: the curve P-521, signatures over SHA-512, and private keys that are
//! stored without their public key.
//!
//! They come from RustCrypto, which needs no C compiler. ring still does all that it can.

use std::{
    fmt,
    sync::{Arc, LazyLock},
};

use p521::ecdsa::signature::{Signer as _, hazmat::PrehashVerifier};
use ring::digest::{self, SHA256, SHA384, SHA512};
use rustls::{
    SignatureAlgorithm, SignatureScheme,
    crypto::{CryptoProvider, WebPkiSupportedAlgorithms},
    pki_types::{
        AlgorithmIdentifier, InvalidSignature, SignatureVerificationAlgorithm, SubjectPublicKeyInfoDer, alg_id,
    },
    sign::{Signer, SigningKey, public_key_to_spki},
};
use secrecy::{ExposeSecret, SecretSlice};

use crate::pki::mutual;

/// ring's algorithms, and those of this file.
pub(crate) static PROVIDER: LazyLock<Arc<CryptoProvider>> = LazyLock::new(|| {
    let mut provider = CryptoProvider::clone(&mutual::provider());
    let WebPkiSupportedAlgorithms { all, mapping } = provider.signature_verification_algorithms;
    let with_added = |of_ring: &[Algorithm], scheme: Option<SignatureScheme>| -> &'static [Algorithm] {
        let added = ADDED.iter().filter(|added| scheme.is_none_or(|scheme| added.scheme == scheme));
        of_ring.iter().copied().chain(added.map(|added| added as Algorithm)).collect::<Vec<_>>().leak()
    };
    let schemes = mapping.iter().copied().chain([(P521.scheme, &[][..])]);
    provider.signature_verification_algorithms = WebPkiSupportedAlgorithms {
        all: with_added(all, None),
        mapping: schemes
            .map(|(scheme, of_ring)| (scheme, with_added(of_ring, Some(scheme))))
            .collect::<Vec<_>>()
            .leak(),
    };
    provider.into()
});

type Algorithm = &'static dyn SignatureVerificationAlgorithm;

/// TLS 1.3 takes only the first algorithm of a scheme, so P-521 leads those with SHA-512.
static ADDED: [Verification; 5] = [
    Verification { curve: &P521, hash: &SHA512, id: alg_id::ECDSA_SHA512, scheme: WITH_SHA512 },
    Verification { curve: &P384, hash: &SHA512, id: alg_id::ECDSA_SHA512, scheme: WITH_SHA512 },
    Verification { curve: &P256, hash: &SHA512, id: alg_id::ECDSA_SHA512, scheme: WITH_SHA512 },
    Verification { curve: &P521, hash: &SHA384, id: alg_id::ECDSA_SHA384, scheme: WITH_SHA384 },
    Verification { curve: &P521, hash: &SHA256, id: alg_id::ECDSA_SHA256, scheme: WITH_SHA256 },
];

// In TLS 1.2 these schemes name only the hash.
const WITH_SHA256: SignatureScheme = SignatureScheme::ECDSA_NISTP256_SHA256;
const WITH_SHA384: SignatureScheme = SignatureScheme::ECDSA_NISTP384_SHA384;
const WITH_SHA512: SignatureScheme = SignatureScheme::ECDSA_NISTP521_SHA512;

/// Private keys and signatures are in DER, and a public key is a point as in SEC 1.
struct Curve {
    id: AlgorithmIdentifier,
    scheme: SignatureScheme,
    public_key: fn(private_key: &[u8]) -> Option<Vec<u8>>,
    sign: fn(private_key: &[u8], message: &[u8]) -> Option<Vec<u8>>,
    verify: Verify,
}

type Verify = fn(public_key: &[u8], hash: &[u8], signature: &[u8]) -> Option<()>;

macro_rules! curve {
    ($curve:ident, $id:expr, $scheme:expr) => {
        Curve {
            id: $id,
            scheme: $scheme,
            public_key: |private_key| {
                let key = $curve::ecdsa::SigningKey::from($curve::SecretKey::from_der(private_key).ok()?);
                Some(key.verifying_key().to_sec1_point(false).as_bytes().to_vec())
            },
            sign: |private_key, message| {
                let key = $curve::ecdsa::SigningKey::from($curve::SecretKey::from_der(private_key).ok()?);
                let signature: $curve::ecdsa::Signature = key.try_sign(message).ok()?;
                Some(signature.to_der().as_bytes().to_vec())
            },
            verify: |public_key, hash, signature| {
                let key = $curve::ecdsa::VerifyingKey::from_sec1_bytes(public_key).ok()?;
                key.verify_prehash(hash, &$curve::ecdsa::Signature::from_der(signature).ok()?).ok()
            },
        }
    };
}

static P256: Curve = curve!(p256, alg_id::ECDSA_P256, WITH_SHA256);
static P384: Curve = curve!(p384, alg_id::ECDSA_P384, WITH_SHA384);
static P521: Curve = curve!(p521, alg_id::ECDSA_P521, WITH_SHA512);

struct Verification {
    curve: &'static Curve,
    hash: &'static digest::Algorithm,
    id: AlgorithmIdentifier,
    scheme: SignatureScheme,
}

impl SignatureVerificationAlgorithm for Verification {
    fn verify_signature(&self, public_key: &[u8], message: &[u8], signature: &[u8]) -> Result<(), InvalidSignature> {
        (self.curve.verify)(public_key, digest::digest(self.hash, message).as_ref(), signature).ok_or(InvalidSignature)
    }

    fn public_key_alg_id(&self) -> AlgorithmIdentifier {
        self.curve.id
    }

    fn signature_alg_id(&self) -> AlgorithmIdentifier {
        self.id
    }
}

impl fmt::Debug for Verification {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:?} on {:?}", self.hash, self.curve.id)
    }
}

/// Reads a private key in PKCS #8 or SEC 1.
pub(super) fn signing_key(der: &[u8]) -> Option<Arc<dyn SigningKey>> {
    let (curve, point) = [&P256, &P384, &P521].into_iter().find_map(|curve| Some((curve, (curve.public_key)(der)?)))?;
    Some(Arc::new(Key { curve, point, der: Arc::new(der.to_vec().into()) }))
}

#[derive(Clone)]
struct Key {
    curve: &'static Curve,
    point: Vec<u8>,
    der: Arc<SecretSlice<u8>>,
}

impl SigningKey for Key {
    fn choose_scheme(&self, offered: &[SignatureScheme]) -> Option<Box<dyn Signer>> {
        offered.contains(&self.curve.scheme).then(|| Box::new(self.clone()) as _)
    }

    fn public_key(&self) -> Option<SubjectPublicKeyInfoDer<'_>> {
        Some(public_key_to_spki(&self.curve.id, &self.point))
    }

    fn algorithm(&self) -> SignatureAlgorithm {
        SignatureAlgorithm::ECDSA
    }
}

impl Signer for Key {
    fn sign(&self, message: &[u8]) -> Result<Vec<u8>, rustls::Error> {
        let signature = (self.curve.sign)(self.der.expose_secret(), message);
        signature.ok_or_else(|| rustls::Error::General("the client key cannot sign".into()))
    }

    fn scheme(&self) -> SignatureScheme {
        self.curve.scheme
    }
}

impl fmt::Debug for Key {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "a key for {:?}", self.curve.scheme)
    }
}
