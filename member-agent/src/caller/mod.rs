//! Calls the manager: once for each new join token, and again whenever the stream ends.

mod stream;

use std::time::Duration;

use federation_link::{
    IDLE_TIMEOUT, Pipe,
    agent::Client,
    wire::{Down, Enrolment, Hello, Refusal, ToAgent, ToManager, Up},
};
use federation_plan::fleet::credentials::digest;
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
    health::AgentHealth,
    joined::{Joined, Route},
    keyring::{Credentials, Keyring},
};

const RETRY: Backoff = Backoff { first: Duration::from_millis(100), longest: Duration::from_secs(5) };
/// A stream that lasted this long was a success. Two agents that displace each other must still back off.
const STEADY: Duration = Duration::from_secs(2);

pub struct Caller<'a> {
    pub client: &'a Client,
    pub keyring: Keyring<'a>,
    pub cluster_id: String,
    pub health: &'a AgentHealth,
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
        self.health.certificate_left.follow(move || {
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

    /// An earlier certificate and its route stay in use until this succeeds.
    async fn use_token(&self, joined: &Joined) {
        let (token_digest, mut retries) = (digest(&joined.settings.token), Retries::default());
        while self.keyring.current().is_none_or(|held| held.token_digest != token_digest) {
            match self.enrol(joined).await {
                Ok(()) => tracing::info!(member = joined.settings.member, "has used its join token"),
                Err(cause) => {
                    if self.keyring.current().is_none() {
                        self.client.act_alone();
                    }
                    retries.pause("cannot use the join token", &joined.settings.manager_address, cause).await;
                }
            }
        }
    }

    async fn enrol(&self, joined: &Joined) -> Result<(), String> {
        let key = self.keyring.key_for_enrolment().await?;
        let enrolment = Enrolment { token: joined.settings.token.clone(), public_key: key.public_key() };
        let (answer, _) = self.call(joined, &joined.route, &joined.authorities, None, Some(enrolment)).await?;
        match answer {
            ToAgent::Trust(trust) => {
                let (authorities, identity) = stream::read_trust(&trust, Some(&key))?;
                let identity = identity.ok_or("the manager sent no certificate")?;
                let (token_digest, route) = (digest(&joined.settings.token), Some(joined.route.clone()));
                self.keyring.enrolled(Credentials { identity, authorities, token_digest, route }).await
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
                self.client.forget();
            }
            self.client.act_alone();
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
        let mut causes = Vec::new();
        for route in routes(joined, held) {
            match self.call(joined, route, &held.authorities, Some(&held.identity), None).await {
                Ok((ToAgent::Welcome(welcome), pipe)) => {
                    causes.iter().for_each(|cause| tracing::warn!("no link to the manager {cause}"));
                    tracing::info!(manager = route.address, release = ?welcome.release, "connected");
                    if let Err(cause) = self.keyring.reached(&held.token_digest, route).await {
                        tracing::warn!("the manager's address is not stored: {cause}");
                    }
                    return Ok(pipe);
                }
                Ok((other, _)) => return Err(unwelcome(other)),
                Err(cause) => causes.push(format!("at {}: {cause}", route.address)),
            }
        }
        Err(Refusal::new(causes.join("; ")))
    }

    /// Says hello, and gives the manager's answer.
    async fn call(
        &self,
        joined: &Joined,
        route: &Route,
        authorities: &[Certificate],
        identity: Option<&Identity>,
        enrolment: Option<Enrolment>,
    ) -> Result<(ToAgent, Pipe<Down, Up>), String> {
        let tls = mutual::client(identity, authorities).map_err(|error| error.to_string())?;
        let mut pipe = route.destination.open(tls).await?;
        // If the stream has ended, its other half says why.
        let _ = pipe
            .outgoing
            .send(ToManager::Hello(Hello::new(&joined.settings.member, &self.cluster_id, enrolment)).into())
            .await;
        let answer = timeout(IDLE_TIMEOUT, pipe.incoming.next()).await.ok().flatten().transpose()?;
        Ok((answer.and_then(|answer| answer.message).ok_or("the manager did not answer the hello")?, pipe))
    }
}

/// The routes to try, in order. A new route that fails leaves the one that last worked in use.
///
/// While a new token is unused, its enrolment keeps trying the new route, so the link need not wait for that route to fail.
fn routes<'a>(joined: &'a Joined, held: &'a Credentials) -> Vec<&'a Route> {
    match held.route.as_ref().filter(|proven| **proven != joined.route) {
        None => vec![&joined.route],
        Some(proven) if held.token_digest == digest(&joined.settings.token) => vec![&joined.route, proven],
        Some(proven) => vec![proven, &joined.route],
    }
}

fn unwelcome(answer: ToAgent) -> Refusal {
    match answer {
        ToAgent::Refusal(refusal) => refusal,
        _ => Refusal::new("the manager's answer does not fit the hello"),
    }
}
