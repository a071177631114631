//! Calls the manager: once for each new join token, and again whenever the stream ends.

mod stream;

use std::time::Duration;

use anyhow::{Context, Result, bail};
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

use self::stream::Trusted;
use crate::{
    health::AgentHealth,
    join_secret::{JoinSecret, Route},
    keyring::{Credentials, Keyring},
};

const RETRY: Backoff = Backoff { first: Duration::from_millis(100), longest: Duration::from_secs(5) };
/// A stream that lasted this long was a success. Two agents that displace each other must still back off.
const HEALTHY_AFTER: Duration = Duration::from_secs(2);

pub struct Connector<'a> {
    pub client: &'a Client,
    pub keyring: Keyring<'a>,
    pub cluster_id: String,
    pub health: &'a AgentHealth,
}

/// A stream whose hello the manager has answered.
struct Call {
    answer: ToAgent,
    pipe: Pipe<Down, Up>,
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

impl Connector<'_> {
    /// Enrols and stays connected, and starts again when the join Secret changes. It never returns.
    pub async fn run(&self, mut join_secret: watch::Receiver<Option<JoinSecret>>) {
        let credentials = self.keyring.credentials.subscribe();
        self.health.certificate_left.follow(move || {
            credentials.borrow().as_ref().map(|current| (current.identity.certificate.expires - now()) as f64)
        });
        loop {
            let Some(current) = join_secret.borrow_and_update().clone() else { return std::future::pending().await };
            let changed = join_secret.wait_for(|now| now.as_ref() != Some(&current));
            tokio::select! {
                _ = futures::future::join(self.use_token(&current), self.stay_connected(&current)) => {}
                _ = changed => tracing::info!("the join Secret has changed"),
            }
        }
    }

    /// Exchanges the join token for a certificate, unless that has been done. An earlier certificate and its route stay
    /// in use until this succeeds.
    async fn use_token(&self, join_secret: &JoinSecret) {
        let (token_digest, mut retries) = (digest(&join_secret.settings.token), Retries::default());
        while self.keyring.current().is_none_or(|current| current.token_digest != token_digest) {
            match self.enrol(join_secret).await {
                Ok(()) => tracing::info!(member = join_secret.settings.member, "has used its join token"),
                Err(cause) => {
                    if self.keyring.current().is_none() {
                        self.client.act_alone();
                    }
                    retries
                        .pause("cannot use the join token", &join_secret.settings.manager_address, cause.to_string())
                        .await;
                }
            }
        }
    }

    async fn enrol(&self, join_secret: &JoinSecret) -> Result<()> {
        let key = self.keyring.key_for_enrolment().await?;
        let enrolment = Enrolment { token: join_secret.settings.token.clone(), public_key: key.public_key() };
        let Call { answer, .. } =
            self.call(join_secret, &join_secret.route, &join_secret.authorities, None, Some(enrolment)).await?;
        match answer {
            ToAgent::Trust(trust) => {
                let Trusted { authorities, identity } = stream::read_trust(&trust, Some(&key))?;
                let identity = identity.context("the manager sent no certificate")?;
                let (token_digest, route) = (digest(&join_secret.settings.token), Some(join_secret.route.clone()));
                self.keyring.enrolled(Credentials { identity, authorities, token_digest, route }).await
            }
            other => bail!(into_refusal(other).message),
        }
    }

    /// Connects with the current certificate, and again whenever the stream ends. It never returns.
    async fn stay_connected(&self, join_secret: &JoinSecret) {
        let (mut credentials, mut retries) = (self.keyring.credentials.subscribe(), Retries::default());
        while let Ok(Some(current)) = credentials.wait_for(Option::is_some).await.map(|current| current.clone()) {
            let began = Instant::now();
            let Refusal { message, revoked } = match self.link(join_secret, &current).await {
                Ok(pipe) => {
                    let ending = self.serve(pipe, &current.token_digest).await;
                    if began.elapsed() >= HEALTHY_AFTER {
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
                () = retries.pause(attempt, &join_secret.settings.manager_address, message) => {}
                _ = credentials.wait_for(|now| now.as_ref().is_some_and(|now| now.token_digest != current.token_digest)) => {}
            }
        }
    }

    async fn link(&self, join_secret: &JoinSecret, current: &Credentials) -> Result<Pipe<Down, Up>, Refusal> {
        if now() >= current.identity.certificate.expires {
            return Err(Refusal::new("the agent's certificate has expired; run `federation join --pull` again"));
        }
        let mut causes = Vec::new();
        for route in routes(join_secret, current) {
            match self.call(join_secret, route, &current.authorities, Some(&current.identity), None).await {
                Ok(Call { answer: ToAgent::Welcome(welcome), pipe }) => {
                    for cause in &causes {
                        tracing::warn!("no link to the manager {cause}");
                    }
                    tracing::info!(manager = route.address, release = ?welcome.release, "connected");
                    if let Err(cause) = self.keyring.reached(&current.token_digest, route).await {
                        tracing::warn!("the manager's address is not stored: {cause}");
                    }
                    return Ok(pipe);
                }
                Ok(Call { answer, .. }) => return Err(into_refusal(answer)),
                Err(cause) => causes.push(format!("at {}: {cause}", route.address)),
            }
        }
        Err(Refusal::new(causes.join("; ")))
    }

    /// Opens a stream by `route`, says hello, and waits for the manager's answer.
    async fn call(
        &self,
        join_secret: &JoinSecret,
        route: &Route,
        authorities: &[Certificate],
        identity: Option<&Identity>,
        enrolment: Option<Enrolment>,
    ) -> Result<Call> {
        let tls = mutual::client(identity, authorities)?;
        let mut pipe = route.destination.open(tls).await?;
        // If the stream has ended, its other half says why.
        let _ = pipe
            .outgoing
            .send(ToManager::Hello(Hello::new(&join_secret.settings.member, &self.cluster_id, enrolment)).into())
            .await;
        let answer = timeout(IDLE_TIMEOUT, pipe.incoming.next()).await.ok().flatten().transpose()?;
        let answer = answer.and_then(|answer| answer.message).context("the manager did not answer the hello")?;
        Ok(Call { answer, pipe })
    }
}

/// Returns the routes to try, in order. A new route that fails leaves the one that last worked in use.
///
/// While a new token is unused, its enrolment keeps trying the new route, so the link need not wait for that route to fail.
fn routes<'a>(join_secret: &'a JoinSecret, current: &'a Credentials) -> Vec<&'a Route> {
    match current.route.as_ref().filter(|last_working| **last_working != join_secret.route) {
        None => vec![&join_secret.route],
        Some(last_working) if current.token_digest == digest(&join_secret.settings.token) => {
            vec![&join_secret.route, last_working]
        }
        Some(last_working) => vec![last_working, &join_secret.route],
    }
}

fn into_refusal(answer: ToAgent) -> Refusal {
    match answer {
        ToAgent::Refusal(refusal) => refusal,
        _ => Refusal::new("the manager's answer does not fit the hello"),
    }
}
