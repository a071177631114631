//! The signer and the serving certificate, as the controller `certificates` stores them.

use std::sync::Arc;

use federation_runtime::{
    controller::reflector::{only, reflector},
    pki::{Certificate, Identity, State, mutual},
};
use tokio::sync::watch;
use tokio_rustls::TlsAcceptor;

use crate::{framework::owned::Owned, host::Host, shared::certificates};

pub(super) struct Keys {
    pub acceptor: TlsAcceptor,
    pub signer: Identity,
    /// The signer, its successor, and those of its predecessors that have not expired.
    pub authorities: Vec<Certificate>,
}

impl Keys {
    fn new(State { signer, authorities, lineage, .. }: State, own: &Identity) -> Option<Self> {
        let acceptor = Arc::new(mutual::server(own, &authorities, &lineage).ok()?).into();
        Some(Self { acceptor, signer: signer?, authorities })
    }
}

/// Publishes the keys whenever they change. While a Secret is missing or unusable, the last keys stay.
pub(super) async fn follow(host: &Host, publish: watch::Sender<Option<Arc<Keys>>>) {
    let decode = |json: &[u8]| serde_json::from_slice(json).unwrap_or_default();
    let (api, namespace) = (&host.api, &host.system_namespace);
    let (mut signers, follow_signers) =
        reflector(api.clone(), Owned::signer(namespace).query(), |_, json: &[u8]| certificates::signers(&decode(json)));
    let (mut own, follow_own) = reflector(api.clone(), Owned::serving(namespace).query(), |_, json: &[u8]| {
        certificates::identity(&decode(json))
    });
    let combine = async {
        loop {
            let pair = only(&mut signers).zip(only(&mut own).flatten());
            if let Some(keys) = pair.and_then(|(signers, own)| Keys::new(signers, &own)) {
                publish.send_replace(Some(keys.into()));
            }
            tokio::select! {
                _ = signers.changed() => {}
                _ = own.changed() => {}
            }
        }
    };
    tokio::join!(follow_signers, follow_own, combine);
}
