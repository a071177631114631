//! Accepts a certificate of our own authority that is not valid yet.
//!
//! The authority dates each certificate from the moment of its issue, so an early one only shows that two clocks differ.
//! The signature, the purpose and the expiry are checked as ever.

use std::{sync::Arc, time::Duration};

use rustls::{
    DistinguishedName, Error,
    client::danger::{ServerCertVerified, ServerCertVerifier},
    pki_types::{CertificateDer, ServerName, UnixTime},
    server::danger::{ClientCertVerified, ClientCertVerifier},
};

use super::{certificate::Certificate, delegation::delegate_signatures};

/// Wraps a verifier of servers or of clients.
#[derive(Debug)]
pub(super) struct AcceptEarly<V: ?Sized>(pub Arc<V>);

/// The later of `now` and the time from which `leaf` is valid.
fn time_for(leaf: &CertificateDer<'_>, now: UnixTime) -> UnixTime {
    let begins = Certificate::from_der(leaf.clone().into_owned()).and_then(|leaf| leaf.not_before.try_into().ok());
    UnixTime::since_unix_epoch(Duration::from_secs(now.as_secs().max(begins.unwrap_or(0))))
}

impl<V: ServerCertVerifier + ?Sized> ServerCertVerifier for AcceptEarly<V> {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        self.0.verify_server_cert(leaf, intermediates, name, ocsp, time_for(leaf, now))
    }

    delegate_signatures!(0);
}

impl<V: ClientCertVerifier + ?Sized> ClientCertVerifier for AcceptEarly<V> {
    fn verify_client_cert(
        &self,
        leaf: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        now: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        self.0.verify_client_cert(leaf, intermediates, time_for(leaf, now))
    }

    fn client_auth_mandatory(&self) -> bool {
        self.0.client_auth_mandatory()
    }

    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        self.0.root_hint_subjects()
    }

    delegate_signatures!(0);
}
