//! Calls the manager: once for each new join token, and again whenever the stream ends.

mod stream;

use std::time::Duration;

use federation_link::{
    Deputy, Pipe, SILENCE,
    joining::JoinSettings,
    transport::Destination,
    wire::{Down, Enrolment, Hello, Refusal, ToAgent, ToManager, Up},
};
use federation_plan::credentials::digest;
use federation_runtime::{
    Backoff,
    pki::{Certificate, Identity, mutual, now},
};
use futures::StreamExt;
use tokio::{
    sync::watch,
    time::{Instant, sleep, timeout},
};

use crate::{
    keyring::{Credentials, Keyring},
    leadership::Joined,
    vitals::Vitals,
};

const RETRY: Backoff = Backoff { first: Duration::from_millis(100), longest: Duration::from_secs(5) };
/// A stream that lasted this long was a success. Two agents that displace each other must still back off.
const STEADY: Duration = Duration::from_secs(2);

pub struct Caller<'a> {
    pub deputy: &'a Deputy,
    pub keyring: Keyring<'a>,
    pub cluster_id: String,
    pub vitals: &'a Vitals,
}

/// Pauses between attempts, and logs a cause only when it is another than the last.
#[derive(Default)]
struct Retries {
    failures: u32,
    last_cause: String,
}

impl Retries {
    async fn pause(&mut self, attempt: &str, address: &str, cause: String) {
        if cause != self.last_cause {
            tracing::warn!(manager = address, "{attempt}: {cause}");
        }
        (self.failures, self.last_cause) = (self.failures.saturating_add(1), cause);
        sleep(RETRY.after(self.failures)).await;
    }
}

impl Caller<'_> {
    /// Never returns.
    pub async fn run(&self, mut joined: watch::Receiver<Option<Joined>>) {
        let credentials = self.keyring.credentials.subscribe();
        self.vitals.certificate_left.follow(move || {
            credentials.borrow().as_ref().map(|held| (held.identity.certificate.expires - now()) as f64)
        });
        loop {
            let Some(current) = joined.borrow_and_update().clone() else { return std::future::pending().await };
            let changed = joined.wait_for(|now| now.as_ref() != Some(&current));
            tokio::select! {
                _ = futures::future::join(self.use_token(&current.settings), self.stay_linked(&current.settings)) => {}
                _ = changed => tracing::info!("the join Secret has changed"),
            }
        }
    }

    /// An earlier certificate stays in use until this succeeds.
    async fn use_token(&self, settings: &JoinSettings) {
        let (token_digest, mut retries) = (digest(&settings.token), Retries::default());
        while self.keyring.current().is_none_or(|held| held.token_digest != token_digest) {
            match self.enrol(settings).await {
                Ok(()) => tracing::info!(member = settings.member, "has used its join token"),
                Err(cause) => {
                    if self.keyring.current().is_none() {
                        self.deputy.act_alone();
                    }
                    retries.pause("cannot use the join token", &settings.manager_address, cause).await;
                }
            }
        }
    }

    async fn enrol(&self, settings: &JoinSettings) -> Result<(), String> {
        let pinned = Certificate::all_in(settings.authorities.as_bytes());
        let pinned = pinned.map_err(|error| format!("the join Secret's ca.crt is unusable: {error}"))?;
        let key = self.keyring.key_for_enrolment().await?;
        let enrolment = Enrolment { token: settings.token.clone(), public_key: key.public_key() };
        let (answer, _) = self.call(settings, &pinned, None, Some(enrolment)).await?;
        match answer {
            ToAgent::Trust(trust) => {
                let (authorities, identity) = stream::read_trust(&trust, Some(&key))?;
                let identity = identity.ok_or("the manager sent no certificate")?;
                self.keyring
                    .enrolled(Credentials { identity, authorities, token_digest: digest(&settings.token) })
                    .await
            }
            other => Err(unwelcome(other).message),
        }
    }

    /// Never returns.
    async fn stay_linked(&self, settings: &JoinSettings) {
        let (mut credentials, mut retries) = (self.keyring.credentials.subscribe(), Retries::default());
        while let Ok(Some(held)) = credentials.wait_for(Option::is_some).await.map(|held| held.clone()) {
            let began = Instant::now();
            let Refusal { message, revoked } = match self.link(settings, &held).await {
                Ok(pipe) => {
                    let ending = self.serve(pipe, &held.token_digest).await;
                    if began.elapsed() >= STEADY {
                        retries = Retries::default();
                    }
                    ending
                }
                Err(refusal) => refusal,
            };
            if revoked {
                self.deputy.forget();
            }
            self.deputy.act_alone();
            let attempt =
                if revoked { "revoked, and leaving the copies as they are" } else { "no link to the manager" };
            tokio::select! {
                () = retries.pause(attempt, &settings.manager_address, message) => {}
                _ = credentials.wait_for(|now| now.as_ref().is_some_and(|now| now.token_digest != held.token_digest)) => {}
            }
        }
    }

    async fn link(&self, settings: &JoinSettings, held: &Credentials) -> Result<Pipe<Down, Up>, Refusal> {
        if now() >= held.identity.certificate.expires {
            return Err(Refusal::new("the agent's certificate has expired; run `federation join --pull` again"));
        }
        match self.call(settings, &held.authorities, Some(&held.identity), None).await.map_err(Refusal::new)? {
            (ToAgent::Welcome(welcome), pipe) => {
                tracing::info!(manager = settings.manager_address, release = ?welcome.release, "connected");
                Ok(pipe)
            }
            (other, _) => Err(unwelcome(other)),
        }
    }

    /// Says hello, and gives the manager's answer.
    async fn call(
        &self,
        settings: &JoinSettings,
        authorities: &[Certificate],
        identity: Option<&Identity>,
        enrolment: Option<Enrolment>,
    ) -> Result<(ToAgent, Pipe<Down, Up>), String> {
        let destination = Destination::new(&settings.manager_address, settings.proxy_url.as_deref());
        let destination = destination.map_err(|remedy| format!("the join Secret is unusable: {remedy}"))?;
        let tls = mutual::client(identity, authorities).map_err(|error| error.to_string())?;
        let mut pipe = destination.open(tls).await?;
        // If the stream has ended, its other half says why.
        let _ = pipe
            .outgoing
            .send(ToManager::Hello(Hello::new(&settings.member, &self.cluster_id, enrolment)).into())
            .await;
        let answer = timeout(SILENCE, pipe.incoming.next()).await.ok().flatten().transpose()?;
        Ok((answer.and_then(|answer| answer.message).ok_or("the manager did not answer the hello")?, pipe))
    }
}

fn unwelcome(answer: ToAgent) -> Refusal {
    match answer {
        ToAgent::Refusal(refusal) => refusal,
        _ => Refusal::new("the manager's answer does not fit the hello"),
    }
}
