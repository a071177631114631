//! The certificate that a listener presents. Replacing it touches no open connection.

use std::sync::Arc;

use parking_lot::RwLock;
use rustls::{
    server::{ClientHello, ResolvesServerCert},
    sign::CertifiedKey,
};
use tokio::sync::watch;

use super::certificate::{Certificate, Identity};

/// The identity of a TLS listener, and the bundle that vouches for it. Handshakes fail until there is an identity.
#[derive(Debug, Default)]
pub struct ServingCertificate {
    identity: RwLock<Option<Identity>>,
    bundle: watch::Sender<Vec<Certificate>>,
}

impl ServingCertificate {
    pub fn identity(&self) -> Option<Identity> {
        self.identity.read().clone()
    }

    pub fn present(&self, identity: Identity) {
        *self.identity.write() = Some(identity);
    }

    /// Returns the authorities that clients must trust, whichever replica they reach. The list is empty while they are
    /// unknown.
    pub fn bundle(&self) -> watch::Receiver<Vec<Certificate>> {
        self.bundle.subscribe()
    }

    pub fn set_bundle(&self, bundle: &[Certificate]) {
        self.bundle.send_if_modified(|held| std::mem::replace(held, bundle.to_vec()) != bundle);
    }
}

impl ResolvesServerCert for ServingCertificate {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        self.identity.read().as_ref().map(|identity| identity.for_tls.clone())
    }
}
