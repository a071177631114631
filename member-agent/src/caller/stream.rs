//! A welcomed stream: the client takes the orders, and what concerns the certificate is answered here.

use std::cell::Cell;

use federation_link::{
    Pipe,
    wire::{Down, Refusal, ToAgent, ToManager, Trust, Up},
};
use federation_runtime::pki::{Certificate, Identity, NewKey};
use futures::StreamExt;
use tokio::sync::mpsc;

use super::Caller;
use crate::health::Raised;

/// A manager sends a bundle, a request for a key and a certificate, and then nothing of the kind for hours.
const WAITING_MESSAGES: usize = 16;

impl Caller<'_> {
    /// Returns why the stream ended.
    pub(super) async fn serve(&self, Pipe { incoming, outgoing }: Pipe<Down, Up>, token_digest: &str) -> Refusal {
        let _connected = Raised::new(&self.health.connected);
        let ((set_aside, for_keyring), revoked) = (mpsc::channel(WAITING_MESSAGES), Cell::new(false));
        let orders = incoming.map(|message| match message?.message {
            Some(ToAgent::Refusal(refusal)) => {
                revoked.set(refusal.revoked);
                Err(refusal.message)
            }
            Some(message @ (ToAgent::Trust(_) | ToAgent::Rekey(()))) => {
                set_aside.try_send(message).map(|()| Down::default()).or(Err("certificates come too fast".into()))
            }
            message => Ok(Down { message }),
        });
        let message = tokio::select! {
            cause = self.client.serve(orders, &outgoing) => cause,
            Err(cause) = self.renew(for_keyring, &outgoing, token_digest) => cause,
        };
        Refusal { message, revoked: revoked.get() }
    }

    /// A failure ends the stream, and the next one is asked again: the stored certificate is still the old one.
    async fn renew(
        &self,
        mut messages: mpsc::Receiver<ToAgent>,
        outgoing: &mpsc::Sender<Up>,
        token_digest: &str,
    ) -> Result<(), String> {
        let mut offered = None;
        while let Some(message) = messages.recv().await {
            if let ToAgent::Trust(trust) = message {
                let (authorities, identity) = read_trust(&trust, offered.as_ref())?;
                let is_renewal = identity.is_some();
                self.keyring.renewed(token_digest, authorities, identity).await?;
                is_renewal.then(|| tracing::info!("renewed the certificate"));
            } else {
                let key = offered.insert(NewKey::generate().map_err(|error| error.to_string())?);
                // The client notices a stream that has ended.
                let _ = outgoing.send(ToManager::PublicKey(key.public_key()).into()).await;
            }
        }
        Ok(())
    }
}

pub(super) fn read_trust(trust: &Trust, key: Option<&NewKey>) -> Result<(Vec<Certificate>, Option<Identity>), String> {
    let read = || {
        let offered = trust.certificate.as_ref().zip(key);
        let identity = offered.map(|(chain, key)| Identity::from_pem(chain.as_bytes(), key.to_pem().as_bytes()));
        Ok((Certificate::all_in(trust.authorities.as_bytes())?, identity.transpose()?))
    };
    read().map_err(|error: federation_runtime::pki::Error| format!("the manager sent an unusable certificate: {error}"))
}
