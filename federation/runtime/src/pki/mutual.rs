//! TLS between two parties under one private authority.

use std::sync::Arc;

use rustls::{
    ClientConfig, RootCertStore, ServerConfig, ServerConnection,
    client::{Resumption, WebPkiServerVerifier},
    crypto::CryptoProvider,
    server::{NoServerSessionStorage, WebPkiClientVerifier},
    sign::SingleCertAndKey,
    version::TLS13,
};

use super::{
    certificate::{Certificate, Error, Identity},
    early::AcceptEarly,
    relaxed::{Relaxed, SkippedChecks},
};

/// Makes the server's settings, for HTTP/2. A client may come without a certificate, but not with one that
/// `authorities` do not vouch for.
pub fn server(own: &Identity, authorities: &[Certificate]) -> Result<ServerConfig, Error> {
    let clients = WebPkiClientVerifier::builder_with_provider(roots(authorities)?, provider());
    let clients = clients.allow_unauthenticated().clear_root_hint_subjects().build().map_err(unusable)?;
    let mut config = ServerConfig::builder_with_provider(provider())
        .with_protocol_versions(&[&TLS13])
        .map_err(unusable)?
        .with_client_cert_verifier(Arc::new(AcceptEarly(clients)))
        .with_cert_resolver(Arc::new(SingleCertAndKey::from(own.for_tls.clone())));
    config.alpn_protocols = vec![b"h2".into()];
    // A resumed session would go on vouching for a certificate that has expired.
    (config.session_storage, config.send_tls13_tickets) = (Arc::new(NoServerSessionStorage {}), 0);
    Ok(config)
}

/// Makes the client's settings. The authorities vouch for one server only, so its name is not checked, and any address
/// may lead to it.
pub fn client(own: Option<&Identity>, authorities: &[Certificate]) -> Result<ClientConfig, Error> {
    let strict =
        WebPkiServerVerifier::builder_with_provider(roots(authorities)?, provider()).build().map_err(unusable)?;
    let verifier = Relaxed {
        strict: Arc::new(AcceptEarly(strict)),
        skipped: SkippedChecks { subject_name: true, validity_period: false },
    };
    let builder =
        ClientConfig::builder_with_provider(provider()).with_protocol_versions(&[&TLS13]).map_err(unusable)?;
    let builder = builder.dangerous().with_custom_certificate_verifier(Arc::new(verifier));
    let mut config = match own {
        Some(own) => builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(own.for_tls.clone()))),
        None => builder.with_no_client_auth(),
    };
    config.resumption = Resumption::disabled();
    Ok(config)
}

/// Returns the certificate that the client has proved to be its own.
pub fn client_certificate(connection: &ServerConnection) -> Option<Certificate> {
    Certificate::from_der(connection.peer_certificates()?.first()?.clone().into_owned())
}

pub(crate) fn provider() -> Arc<CryptoProvider> {
    #[allow(deprecated, reason = "kube uses ring, and a second provider would make the default ambiguous")]
    rustls::crypto::ring::default_provider().into()
}

fn roots(authorities: &[Certificate]) -> Result<Arc<RootCertStore>, Error> {
    let mut roots = RootCertStore::empty();
    authorities.iter().try_for_each(|authority| roots.add(authority.der.clone())).map_err(unusable)?;
    Ok(roots.into())
}

fn unusable(cause: impl ToString) -> Error {
    Error::Tls(cause.to_string())
}

#[cfg(test)]
mod tests {
    use tokio_rustls::{TlsAcceptor, TlsConnector};

    use super::*;
    use crate::pki::{NewKey, now};

    #[tokio::test]
    async fn each_end_accepts_only_what_the_authority_issued_for_that_end() {
        let [signer, stranger] = [(); 2].map(|()| Identity::new_signer("ca", now() - 1000, 2000).unwrap());
        let for_server = |signer: &Identity| signer.issue_for_server(&["elsewhere".into()], now(), 500).unwrap();
        let for_client = |signer: &Identity, made| {
            let key = NewKey::generate().unwrap();
            key.certified(&signer.issue_for_client("oslo", &key.public_key(), made, 500).unwrap()).unwrap()
        };
        let (manager, agent) = (for_server(&signer), for_client(&signer, now()));
        let server_made = |made| signer.issue_for_server(&["elsewhere".into()], made, 500).unwrap();
        for (case, serving, calling, expected) in [
            ("both", &manager, Some(&agent), Some(Some("oslo"))),
            ("anonymous", &manager, None, Some(None)),
            ("expired client", &manager, Some(&for_client(&signer, now() - 600)), None),
            ("early client", &manager, Some(&for_client(&signer, now() + 600)), Some(Some("oslo"))),
            ("early foreign client", &manager, Some(&for_client(&stranger, now() + 600)), None),
            ("early server", &server_made(now() + 600), Some(&agent), Some(Some("oslo"))),
            ("expired server", &server_made(now() - 600), Some(&agent), None),
            ("foreign client", &manager, Some(&for_client(&stranger, now())), None),
            ("server as client", &manager, Some(&manager), None),
            ("foreign server", &for_server(&stranger), Some(&agent), None),
            ("client as server", &agent, Some(&agent), None),
        ] {
            let (authorities, (near, far)) = ([signer.certificate.clone()], tokio::io::duplex(1 << 16));
            let accepted = TlsAcceptor::from(Arc::new(server(serving, &authorities).unwrap())).accept(far);
            let connector = TlsConnector::from(Arc::new(client(calling, &authorities).unwrap()));
            let (accepted, _caller) = tokio::join!(accepted, connector.connect("host".try_into().unwrap(), near));
            let name = accepted.ok().map(|stream| client_certificate(stream.get_ref().1)?.common_name());
            assert_eq!(name.as_ref().map(Option::as_deref), expected, "{case}");
        }
    }
}
