//! Calls the manager: once for each new join token, and again whenever the stream ends.

mod stream;

use std::time::Duration;

use federation_link::{
    Deputy, Pipe, SILENCE,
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
    joined::Joined,
    keyring::{Credentials, Keyring},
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
                _ = futures::future::join(self.use_token(&current), self.stay_linked(&current)) => {}
                _ = changed => tracing::info!("the join Secret has changed"),
            }
        }
    }

    /// An earlier certificate stays in use until this succeeds.
    async fn use_token(&self, joined: &Joined) {
        let (token_digest, mut retries) = (digest(&joined.settings.token), Retries::default());
        while self.keyring.current().is_none_or(|held| held.token_digest != token_digest) {
            match self.enrol(joined).await {
                Ok(()) => tracing::info!(member = joined.settings.member, "has used its join token"),
                Err(cause) => {
                    if self.keyring.current().is_none() {
                        self.deputy.act_alone();
                    }
                    retries.pause("cannot use the join token", &joined.settings.manager_address, cause).await;
                }
            }
        }
    }

    async fn enrol(&self, joined: &Joined) -> Result<(), String> {
        let key = self.keyring.key_for_enrolment().await?;
        let enrolment = Enrolment { token: joined.settings.token.clone(), public_key: key.public_key() };
        let (answer, _) = self.call(joined, &joined.authorities, None, Some(enrolment)).await?;
        match answer {
            ToAgent::Trust(trust) => {
                let (authorities, identity) = stream::read_trust(&trust, Some(&key))?;
                let identity = identity.ok_or("the manager sent no certificate")?;
                self.keyring
                    .enrolled(Credentials { identity, authorities, token_digest: digest(&joined.settings.token) })
                    .await
            }
            other => Err(unwelcome(other).message),
        }
    }

    /// Never returns.
    async fn stay_linked(&self, joined: &Joined) {
        let (mut credentials, mut retries) = (self.keyring.credentials.subscribe(), Retries::default());
        while let Ok(Some(held)) = credentials.wait_for(Option::is_some).await.map(|held| held.clone()) {
            let began = Instant::now();
            let Refusal { message, revoked } = match self.link(joined, &held).await {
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
                () = retries.pause(attempt, &joined.settings.manager_address, message) => {}
                _ = credentials.wait_for(|now| now.as_ref().is_some_and(|now| now.token_digest != held.token_digest)) => {}
            }
        }
    }

    async fn link(&self, joined: &Joined, held: &Credentials) -> Result<Pipe<Down, Up>, Refusal> {
        if now() >= held.identity.certificate.expires {
            return Err(Refusal::new("the agent's certificate has expired; run `federation join --pull` again"));
        }
        match self.call(joined, &held.authorities, Some(&held.identity), None).await.map_err(Refusal::new)? {
            (ToAgent::Welcome(welcome), pipe) => {
                tracing::info!(manager = joined.settings.manager_address, release = ?welcome.release, "connected");
                Ok(pipe)
            }
            (other, _) => Err(unwelcome(other)),
        }
    }

    /// Says hello, and gives the manager's answer.
    async fn call(
        &self,
        joined: &Joined,
        authorities: &[Certificate],
        identity: Option<&Identity>,
        enrolment: Option<Enrolment>,
    ) -> Result<(ToAgent, Pipe<Down, Up>), String> {
        let tls = mutual::client(identity, authorities).map_err(|error| error.to_string())?;
        let mut pipe = joined.destination.open(tls).await?;
        // If the stream has ended, its other half says why.
        let _ = pipe
            .outgoing
            .send(ToManager::Hello(Hello::new(&joined.settings.member, &self.cluster_id, enrolment)).into())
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
