//! A welcomed stream. The messages about the certificate are answered here, and the link's `Client` gets the rest.

use anyhow::{Result, anyhow};
use federation_link::{
    LinkError, Pipe,
    wire::{Down, Refusal, ToAgent, ToManager, Trust, Up},
};
use federation_runtime::pki::{self, Certificate, Identity, NewKey};
use futures::StreamExt;
use tokio::sync::mpsc;

use super::Connector;
use crate::health::GaugeGuard;

/// A manager sends a bundle, a request for a key and a certificate, and then nothing of the kind for hours.
const WAITING_MESSAGES: usize = 16;

impl Connector<'_> {
    /// Runs the stream, and returns why it ended.
    pub(super) async fn serve(&self, Pipe { incoming, outgoing }: Pipe<Down, Up>, token_digest: &str) -> Refusal {
        let _connected = GaugeGuard::new(&self.health.connected);
        let (to_keyring, for_keyring) = mpsc::channel(WAITING_MESSAGES);
        let for_client = incoming.map(|message| match message?.message {
            Some(ToAgent::Refusal(refusal)) => Err(LinkError::Refused(refusal)),
            Some(message @ (ToAgent::Trust(_) | ToAgent::Rekey(()))) => {
                to_keyring.try_send(message).map(|()| Down::default()).or(Err(LinkError::CertificateFlood))
            }
            message => Ok(Down { message }),
        });
        tokio::select! {
            end = self.client.serve(for_client, &outgoing) => match end {
                LinkError::Refused(refusal) => refusal,
                other => Refusal::new(other),
            },
            Err(error) = self.renew(for_keyring, &outgoing, token_digest) => Refusal::new(error),
        }
    }

    /// Answers the messages about the certificate. A failure ends the stream, and the manager asks again on the next
    /// one, because the stored certificate is still the old one.
    async fn renew(
        &self,
        mut messages: mpsc::Receiver<ToAgent>,
        outgoing: &mpsc::Sender<Up>,
        token_digest: &str,
    ) -> Result<()> {
        let mut offered = None;
        while let Some(message) = messages.recv().await {
            if let ToAgent::Trust(trust) = message {
                let Trusted { authorities, identity } = read_trust(&trust, offered.as_ref())?;
                let is_renewal = identity.is_some();
                self.keyring.renewed(token_digest, authorities, identity).await?;
                if is_renewal {
                    tracing::info!("renewed the certificate");
                }
            } else {
                let key = offered.insert(NewKey::generate()?);
                // The client notices a stream that has ended.
                let _ = outgoing.send(ToManager::PublicKey(key.public_key()).into()).await;
            }
        }
        Ok(())
    }
}

/// The content of a `Trust` message.
pub(super) struct Trusted {
    pub authorities: Vec<Certificate>,
    /// The certificate that the message has for our key, with that key.
    pub identity: Option<Identity>,
}

pub(super) fn read_trust(trust: &Trust, key: Option<&NewKey>) -> Result<Trusted> {
    let read = || {
        let offered = trust.certificate.as_ref().zip(key);
        let identity = offered.map(|(chain, key)| Identity::from_pem(chain.as_bytes(), key.to_pem().as_bytes()));
        Ok(Trusted { authorities: Certificate::all_in(trust.authorities.as_bytes())?, identity: identity.transpose()? })
    };
    read().map_err(|error: pki::Error| anyhow!("the manager sent an unusable certificate: {error}"))
}
