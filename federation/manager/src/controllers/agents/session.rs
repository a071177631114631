//! An admitted agent's session. Its peer carries the desired state, while its certificate is renewed and checked for
//! revocation.

use std::time::Duration;

use federation_link::{
    Pipe,
    server::{Agent, Peer},
    wire::{Down, Refusal, ToAgent, ToManager, Trust, Up, Welcome},
};
use federation_runtime::{
    pki::{Certificate, Seconds, now},
    telemetry::metrics::{Family, Gauge},
};
use futures::StreamExt;
use tokio::{sync::mpsc, time::sleep};

use super::{AgentServer, authentication::AdmittedAgent};
use crate::framework::version::BUILD;

/// A certificate is renewed after this part of its life, so that most of it is left for an outage.
const RENEWALS_PER_LIFE: Seconds = 7;
/// The longest sleep. Timers stand still while a machine is suspended, and do not follow a clock that is set.
const LONGEST_PAUSE: Seconds = 60;

static TIME_LEFT: Family<Gauge, 1> = Family::new(
    "federation_agent_certificate_seconds_left",
    "Until the certificate of a connected agent expires.",
    ["cluster"],
);
static LIFETIME: Family<Gauge, 1> = Family::new(
    "federation_agent_certificate_lifetime_seconds",
    "The whole life of the certificate of a connected agent.",
    ["cluster"],
);

impl AgentServer {
    pub(super) async fn serve_agent(
        &self,
        admitted: Box<AdmittedAgent>,
        Pipe { mut incoming, outgoing }: Pipe<Up, Down>,
    ) {
        let AdmittedAgent { hello, certificate, .. } = &*admitted;
        let peer = self.peers.peer(&admitted.uid, &self.host.member_options.fence);
        let welcome = Welcome { version: admitted.version, release: BUILD.version.into() };
        if outgoing.send(ToAgent::Welcome(welcome).into()).await.is_err() {
            return;
        }
        tracing::info!("the member's agent has connected");
        let (offer_key, offered_keys) = mpsc::channel(1);
        let sorted = incoming.by_ref().map(|message| match message {
            Ok(Up { message: Some(ToManager::PublicKey(key)) }) => {
                // A key that nobody asked for is not waited for either.
                let _ = offer_key.try_send(key);
                Ok(Up::default())
            }
            other => other,
        });
        let (release, cluster_id) = (hello.release.clone(), hello.cluster_id.clone());
        let agent = Agent { release, protocol: admitted.version, cluster_id, certificate_expiry: certificate.expires };
        let refusal = tokio::select! {
            biased;
            refusal = self.revocation(&admitted) => refusal,
            refusal = self.keep_certified(&admitted, &peer, offered_keys, &outgoing) => refusal,
            cause = peer.serve(agent, sorted, &outgoing) => Refusal::new(cause),
        };
        tracing::info!("the link to the member's agent has ended: {}", refusal.message);
        Pipe { incoming, outgoing }.close_with(ToAgent::Refusal(refusal).into()).await;
    }

    /// Returns when the agent's certificate has been revoked. The cache only says when to ask the host.
    async fn revocation(&self, AdmittedAgent { key, subject, hello, .. }: &AdmittedAgent) -> Refusal {
        let mut members = self.members.clone();
        loop {
            let is_in_doubt = members.borrow_and_update().synced().is_some_and(|fleet| {
                let registration = fleet.get(key).and_then(|registration| registration.as_ref().as_ref());
                registration.is_none_or(|registration| registration.admit(subject, &hello.cluster_id).is_err())
            });
            if is_in_doubt && let Err(refusal) = self.confirm(key, subject, &hello.cluster_id).await {
                return refusal;
            }
            if members.changed().await.is_err() {
                return Refusal::new("the manager is stopping");
            }
        }
    }

    /// Sends each new bundle and certificate. It returns when the certificate has expired.
    async fn keep_certified(
        &self,
        admitted: &AdmittedAgent,
        peer: &Peer,
        mut offered_keys: mpsc::Receiver<Vec<u8>>,
        outgoing: &mpsc::Sender<Down>,
    ) -> Refusal {
        let (mut keys, mut certificate) = (self.keys.clone(), admitted.certificate.clone());
        let (mut sent_authorities, mut has_asked) = (None, false);
        let (time_left, lifetime) = (TIME_LEFT.with([admitted.key.name()]), LIFETIME.with([admitted.key.name()]));
        // A failed send is ignored here: the peer notices a stream that has ended, or whose other end reads nothing.
        let send = async |message: ToAgent| drop(outgoing.send(message.into()).await);
        loop {
            let expires = certificate.expires;
            time_left.follow(move || Some((expires - now()) as f64));
            lifetime.set((expires - certificate.made()) as f64);
            let authorities = keys.borrow_and_update().as_ref().map(|keys| Certificate::to_pem(&keys.authorities));
            if let Some(authorities) = authorities.filter(|new| sent_authorities.as_ref() != Some(new)) {
                sent_authorities = Some(authorities.clone());
                send(ToAgent::Trust(Trust { authorities, certificate: None })).await;
            }
            if now() >= expires {
                return Refusal::new("the agent has not renewed its certificate in time");
            }
            if !has_asked && now() >= renewal(&certificate) {
                has_asked = true;
                send(ToAgent::Rekey(())).await;
            }
            let due = if has_asked { expires } else { renewal(&certificate) };
            tokio::select! {
                () = sleep(Duration::from_secs((due - now()).clamp(1, LONGEST_PAUSE).unsigned_abs())) => {}
                Ok(()) = keys.changed() => {}
                Some(key) = offered_keys.recv() => if std::mem::take(&mut has_asked) {
                    let issued = match self.issue(&admitted.subject, &key) {
                        Ok(issued) => issued,
                        Err(refusal) => return refusal,
                    };
                    certificate = issued.certificate;
                    peer.renewed(certificate.expires);
                    send(ToAgent::Trust(issued.trust)).await;
                },
            }
        }
    }
}

fn renewal(certificate: &Certificate) -> Seconds {
    certificate.made() + ((certificate.expires - certificate.made()) / RENEWALS_PER_LIFE).max(1)
}
