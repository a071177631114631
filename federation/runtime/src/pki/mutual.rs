//! TLS between two parties under one private authority.

use std::sync::Arc;

use rustls::{
    ClientConfig, RootCertStore, ServerConfig, ServerConnection,
    client::{Resumption, WebPkiServerVerifier, danger::ServerCertVerifier},
    crypto::CryptoProvider,
    server::{NoServerSessionStorage, WebPkiClientVerifier},
    sign::{CertifiedKey, SingleCertAndKey},
    version::TLS13,
};

use super::{
    certificate::{Certificate, Error, Identity, now},
    early::AcceptEarly,
    lineage::{FollowLineage, RecogniseExpired},
    relaxed::{Relaxed, SkippedChecks},
};

/// What a client has proved of itself.
#[derive(Debug)]
pub enum Client {
    Anonymous,
    Valid(Certificate),
    /// It holds the key of a certificate that was valid once.
    Expired(Certificate),
}

/// Makes the server's settings, for HTTP/2. A client may come without a certificate, with one that `authorities` vouch
/// for, or with an expired one of theirs or of the `lineage`. [`client_of`] tells which.
pub fn server(own: &Identity, authorities: &[Certificate], lineage: &[Certificate]) -> Result<ServerConfig, Error> {
    let signed_by = |signers: &[Certificate]| {
        let clients = WebPkiClientVerifier::builder_with_provider(roots(signers)?, provider());
        clients.allow_unauthenticated().clear_root_hint_subjects().build().map_err(unusable)
    };
    let signers = [authorities, lineage].concat();
    let clients = RecogniseExpired {
        present_signers: Arc::new(AcceptEarly(signed_by(authorities)?)),
        all_signers: signed_by(&signers)?,
        signers,
    };
    let chain = own.chain().chain(lineage).map(|link| link.der.clone()).collect();
    let mut config = ServerConfig::builder_with_provider(provider())
        .with_protocol_versions(&[&TLS13])
        .map_err(unusable)?
        .with_client_cert_verifier(Arc::new(clients))
        .with_cert_resolver(Arc::new(SingleCertAndKey::from(CertifiedKey::new(chain, own.for_tls.key.clone()))));
    config.alpn_protocols = vec![b"h2".into()];
    // A resumed session would go on vouching for a certificate that has expired.
    (config.session_storage, config.send_tls13_tickets) = (Arc::new(NoServerSessionStorage {}), 0);
    Ok(config)
}

/// Makes the client's settings. The authorities vouch for one server only, so its name is not checked, and any address
/// may lead to it. They need not be the present ones, if the server presents a lineage that leads on from them.
pub fn client(own: Option<&Identity>, authorities: &[Certificate]) -> Result<ClientConfig, Error> {
    let strict = Arc::new(FollowLineage {
        authorities: authorities.into(),
        direct: server_verifier(authorities)?,
        verifier_for: server_verifier,
    });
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

/// Returns what the client has proved to a [`server`] with these `authorities`.
pub fn client_of(connection: &ServerConnection, authorities: &[Certificate]) -> Client {
    let leaf =
        connection.peer_certificates().and_then(|chain| Certificate::from_der(chain.first()?.clone().into_owned()));
    // The signer is checked again, or a clock that is set back could revive what a former signer has issued.
    let is_valid =
        |leaf: &Certificate| !leaf.has_expired_at(now()) && authorities.iter().any(|it| leaf.is_signed_by(it));
    match leaf {
        None => Client::Anonymous,
        Some(leaf) if is_valid(&leaf) => Client::Valid(leaf),
        Some(leaf) => Client::Expired(leaf),
    }
}

fn server_verifier(authorities: &[Certificate]) -> Result<Arc<dyn ServerCertVerifier>, Error> {
    Ok(WebPkiServerVerifier::builder_with_provider(roots(authorities)?, provider()).build().map_err(unusable)?)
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
    use crate::pki::{NewKey, Seconds};

    /// Returns what the server takes the client for, or `None` if either end refuses the other.
    async fn meet(server: ServerConfig, authorities: &[Certificate], client: ClientConfig) -> Option<&'static str> {
        let (near, far) = tokio::io::duplex(1 << 16);
        let accepted = TlsAcceptor::from(Arc::new(server)).accept(far);
        let connected = TlsConnector::from(Arc::new(client)).connect("host".try_into().unwrap(), near);
        let (accepted, _caller) = tokio::join!(accepted, connected);
        Some(match client_of(accepted.ok()?.get_ref().1, authorities) {
            Client::Anonymous => "anonymous",
            Client::Valid(_) => "valid",
            Client::Expired(_) => "expired",
        })
    }

    fn for_server(signer: &Identity, made: Seconds) -> Identity {
        signer.issue_for_server(&["elsewhere".into()], made, 500).unwrap()
    }

    fn for_client(signer: &Identity, made: Seconds) -> Identity {
        let key = NewKey::generate().unwrap();
        key.certified(&signer.issue_for_client("oslo", &key.public_key(), made, 500).unwrap()).unwrap()
    }

    #[tokio::test]
    async fn each_end_accepts_only_what_the_authority_issued_for_that_end() {
        let [signer, stranger] = [(); 2].map(|()| Identity::new_signer("ca", now() - 1000, 2000).unwrap());
        let (manager, agent) = (for_server(&signer, now()), for_client(&signer, now()));
        for (case, serving, calling, expected) in [
            ("both", &manager, Some(&agent), Some("valid")),
            ("anonymous", &manager, None, Some("anonymous")),
            ("expired client", &manager, Some(&for_client(&signer, now() - 600)), Some("expired")),
            ("expired foreign client", &manager, Some(&for_client(&stranger, now() - 600)), None),
            ("early client", &manager, Some(&for_client(&signer, now() + 600)), Some("valid")),
            ("early foreign client", &manager, Some(&for_client(&stranger, now() + 600)), None),
            ("early server", &for_server(&signer, now() + 600), Some(&agent), Some("valid")),
            ("expired server", &for_server(&signer, now() - 600), Some(&agent), None),
            ("foreign client", &manager, Some(&for_client(&stranger, now())), None),
            ("server as client", &manager, Some(&manager), None),
            ("expired server as client", &manager, Some(&for_server(&signer, now() - 600)), None),
            ("foreign server", &for_server(&stranger, now()), Some(&agent), None),
            ("client as server", &agent, Some(&agent), None),
        ] {
            let authorities = [signer.certificate.clone()];
            let (server, client) =
                (server(serving, &authorities, &[]).unwrap(), client(calling, &authorities).unwrap());
            assert_eq!(meet(server, &authorities, client).await, expected, "{case}");
        }
    }

    #[tokio::test]
    async fn a_former_signer_vouches_only_for_what_expired_in_its_own_life() {
        let [first, second, third] =
            [9000, 6000, 1000].map(|age| Identity::new_signer("ca", now() - age, 2000).unwrap());
        let lineage = [first.certificate.clone(), first.endorse(&second).unwrap(), second.endorse(&third).unwrap()];
        let mut stolen = second.clone();
        stolen.certificate.expires = now() + 1000;
        for (age, expected) in [(5000, Some("expired")), (600, None), (0, None)] {
            let authorities = [third.certificate.clone()];
            let server = server(&for_server(&third, now()), &authorities, &lineage).unwrap();
            let client = client(Some(&for_client(&stolen, now() - age)), &authorities).unwrap();
            assert_eq!(meet(server, &authorities, client).await, expected, "made {age} s ago");
        }
    }

    #[tokio::test]
    async fn a_client_follows_only_an_unbroken_lineage_from_a_signer_that_it_knew() {
        let signer = |name, age| Identity::new_signer(name, now() - age, 2000).unwrap();
        let [first, second, third] =
            [("first", 9000), ("second", 6000), ("third", 1000)].map(|(name, age)| signer(name, age));
        let stranger = signer("stranger", 1000);
        let endorse = |old: &Identity, new: &Identity| old.endorse(new).unwrap();
        let lineage = [first.certificate.clone(), endorse(&first, &second), endorse(&second, &third)];
        let (manager, returning) = (for_server(&third, now()), for_client(&first, now() - 9000));
        let (foreign, other_agent) = (for_server(&stranger, now()), for_client(&third, now()));
        let with = |more: &[Certificate]| [&lineage[..], more].concat();
        let by_agent = with(&[other_agent.certificate.clone(), endorse(&other_agent, &stranger)]);
        for (case, serving, lineage, expected) in [
            ("whole", &manager, with(&[]), Some("expired")),
            ("with a gap", &manager, vec![lineage[0].clone(), lineage[2].clone()], None),
            ("expired server", &for_server(&third, now() - 600), with(&[]), None),
            ("copied by a stranger", &foreign, with(std::slice::from_ref(&stranger.certificate)), None),
            ("continued by an agent", &foreign, by_agent.clone(), None),
            ("signed by an agent", &for_server(&other_agent, now()), by_agent, None),
        ] {
            let authorities = [third.certificate.clone()];
            let client = client(Some(&returning), std::slice::from_ref(&first.certificate)).unwrap();
            assert_eq!(
                meet(server(serving, &authorities, &lineage).unwrap(), &authorities, client).await,
                expected,
                "{case}"
            );
        }
    }
}
