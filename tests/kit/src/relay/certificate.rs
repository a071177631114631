//! The relay's end of TLS.

use std::sync::Arc;

use federation_sandbox::IssuedCertificate;
use rcgen::{CertificateParams, date_time_ymd};
use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::TlsAcceptor;

/// What a relay presents. Each is signed by the relay's authority and has no fault but the one named.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Certificate {
    Valid,
    /// Valid only for [`Certificate::OTHER_NAME`].
    WrongName,
    Expired,
}

impl Certificate {
    pub const OTHER_NAME: &str = "elsewhere.test";

    /// Returns the authority as PEM, and an acceptor that presents this certificate.
    pub fn issue(self) -> (String, TlsAcceptor) {
        let names = match self {
            Self::WrongName => vec![Self::OTHER_NAME.into()],
            Self::Valid | Self::Expired => vec!["127.0.0.1".into(), "localhost".into()],
        };
        let mut params = CertificateParams::new(names).expect("the names are valid");
        if self == Self::Expired {
            (params.not_before, params.not_after) = (date_time_ymd(2019, 1, 1), date_time_ymd(2020, 1, 1));
        }
        let issued = IssuedCertificate::issue(params).expect("a certificate can be issued");
        let certificate = CertificateDer::from_pem_slice(issued.certificate_pem.as_bytes()).expect("it is PEM");
        let key = PrivateKeyDer::from_pem_slice(issued.key_pem.as_bytes()).expect("it is PEM");
        #[allow(deprecated, reason = "kube uses ring, and a second provider would make the default ambiguous")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let mut config = ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .and_then(|builder| builder.with_no_client_auth().with_single_cert(vec![certificate], key))
            .expect("the key is the certificate's");
        config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
        (issued.ca_pem, TlsAcceptor::from(Arc::new(config)))
    }
}
