//! The ways in which rustls is told to verify a server.

use std::{
    fs,
    path::PathBuf,
    sync::{Arc, LazyLock},
};

use parking_lot::Mutex;
use rustls::{
    DigitallySignedStruct, Error, SignatureScheme,
    client::{
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        verify_server_name,
    },
    crypto,
    pki_types::{CertificateDer, ServerName, UnixTime},
    server::ParsedCertificate,
};

use super::{ecdsa::PROVIDER, pem::certificates, trust::Chain};
use crate::pki::delegation::delegate_signatures;

type Roots = Arc<[CertificateDer<'static>]>;

/// Trusts the certificates of a CA bundle.
#[derive(Debug)]
pub(crate) struct Bundle {
    roots: Mutex<Roots>,
    /// Where the roots came from. It is read for each connection, since a cluster's authority can be rotated.
    file: Option<PathBuf>,
    checks_dates_of_roots: bool,
}

impl Bundle {
    pub fn new(roots: Roots, file: Option<PathBuf>, checks_dates_of_roots: bool) -> Self {
        Self { roots: Mutex::new(roots), file, checks_dates_of_roots }
    }

    fn roots(&self) -> Roots {
        let on_file = self.file.as_ref().and_then(|file| fs::read(file).ok()).map(|pem| certificates(&pem));
        let mut roots = self.roots.lock();
        if let Some(on_file) = on_file.filter(|on_file| !on_file.is_empty()) {
            *roots = on_file.into();
        }
        roots.clone()
    }
}

/// Trusts what this machine trusts. Like Go, it asks macOS for a verdict, and reads other systems' bundle once.
pub(crate) fn system_verifier(checks_dates_of_roots: bool) -> Result<Arc<dyn ServerCertVerifier>, Error> {
    static ROOTS: LazyLock<Roots> = LazyLock::new(|| rustls_native_certs::load_native_certs().certs.into());
    if cfg!(target_os = "macos") {
        return Ok(Arc::new(rustls_platform_verifier::Verifier::new(PROVIDER.clone())?));
    }
    Ok(Arc::new(Bundle::new(ROOTS.clone(), None, checks_dates_of_roots)))
}

impl ServerCertVerifier for Bundle {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let (roots, checks_dates_of_roots) = (&self.roots(), self.checks_dates_of_roots);
        Chain { leaf, intermediates, roots, now, checks_dates_of_roots }.verify()?;
        // The name comes last, because `Relaxed` takes an error about it to mean that the chain holds.
        verify_server_name(&ParsedCertificate::try_from(leaf)?, name)?;
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls12_signature(message, certificate, signature, &PROVIDER.signature_verification_algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls13_signature(message, certificate, signature, &PROVIDER.signature_verification_algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        PROVIDER.signature_verification_algorithms.supported_schemes()
    }
}

/// Trusts what either verifier trusts. If both refuse, the first gives the cause.
#[derive(Debug)]
pub(crate) struct AnyOf(pub Arc<dyn ServerCertVerifier>, pub Arc<dyn ServerCertVerifier>);

impl ServerCertVerifier for AnyOf {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let ask = |verifier: &dyn ServerCertVerifier| verifier.verify_server_cert(leaf, intermediates, name, ocsp, now);
        ask(&*self.0).or_else(|refusal| ask(&*self.1).or(Err(refusal)))
    }

    delegate_signatures!(0);
}

/// Trusts anyone, for `insecure-skip-tls-verify`. A signature by an unknown key would prove nothing either.
#[derive(Debug)]
pub(crate) struct Unverified;

impl ServerCertVerifier for Unverified {
    fn verify_server_cert(
        &self,
        _: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        _: &[u8],
        _: &CertificateDer<'_>,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn verify_tls13_signature(
        &self,
        _: &[u8],
        _: &CertificateDer<'_>,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        PROVIDER.signature_verification_algorithms.supported_schemes()
    }
}
