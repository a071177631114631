//! Calls the manager: once for each new join token, and again whenever the stream ends. With an expired certificate,
//! each call asks to be readmitted.

mod stream;

use std::time::Duration;

use anyhow::{Context, Result, bail};
use federation_link::{
    IDLE_TIMEOUT, Pipe,
    agent::Client,
    wire::{Down, Enrolment, Hello, Refusal, ToAgent, ToManager, Trust, Up},
};
use federation_plan::fleet::credentials::digest;
use federation_runtime::{
    Backoff,
    pki::{Certificate, Identity, NewKey, mutual, now},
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

/// How a call with a certificate has succeeded.
enum Outcome {
    Welcomed(Pipe<Down, Up>),
    /// The certificate had expired, and a new one has been stored.
    Readmitted,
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
        let key = self.keyring.key_to_certify().await?;
        let enrolment = Enrolment { token: join_secret.settings.token.clone(), public_key: key.public_key() };
        let hello = Hello::new(&join_secret.settings.member, &self.cluster_id, Some(enrolment));
        match call(&join_secret.route, &join_secret.authorities, None, hello).await?.answer {
            ToAgent::Trust(trust) => {
                let token_digest = digest(&join_secret.settings.token);
                self.keyring.enrolled(read_credentials(&trust, &key, token_digest, &join_secret.route)?).await
            }
            other => bail!(into_refusal(other).message),
        }
    }

    /// Connects with the current certificate, and again whenever the stream ends. It never returns.
    async fn stay_connected(&self, join_secret: &JoinSecret) {
        let (mut credentials, mut retries) = (self.keyring.credentials.subscribe(), Retries::default());
        // The manager's clock decides, and ours may be far behind after a long time without power.
        let mut is_said_to_have_expired = false;
        while let Ok(Some(current)) = credentials.wait_for(Option::is_some).await.map(|current| current.clone()) {
            let began = Instant::now();
            let is_expired =
                std::mem::take(&mut is_said_to_have_expired) || current.identity.certificate.has_expired_at(now());
            let Refusal { message, revoked, has_expired } = match self.link(join_secret, &current, is_expired).await {
                Ok(Outcome::Readmitted) => {
                    tracing::info!("has been readmitted, with a new certificate");
                    retries = Retries::default();
                    continue;
                }
                Ok(Outcome::Welcomed(pipe)) => {
                    let ending = self.serve(pipe, &current.token_digest).await;
                    if began.elapsed() >= HEALTHY_AFTER {
                        retries = Retries::default();
                    }
                    ending
                }
                Err(refusal) => refusal,
            };
            is_said_to_have_expired = has_expired;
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

    async fn link(
        &self,
        join_secret: &JoinSecret,
        current: &Credentials,
        is_expired: bool,
    ) -> Result<Outcome, Refusal> {
        let next_key = if is_expired { Some(self.keyring.key_to_certify().await.map_err(Refusal::new)?) } else { None };
        let hello = Hello {
            readmission_key: next_key.as_ref().map(NewKey::public_key).unwrap_or_default(),
            ..Hello::new(&join_secret.settings.member, &self.cluster_id, None)
        };
        let mut causes = Vec::new();
        for route in routes(join_secret, current) {
            match call(route, &current.authorities, Some(&current.identity), hello.clone()).await {
                Ok(Call { answer: ToAgent::Welcome(welcome), pipe }) => {
                    for cause in &causes {
                        tracing::warn!("no link to the manager {cause}");
                    }
                    tracing::info!(manager = route.address, release = ?welcome.release, "connected");
                    if let Err(cause) = self.keyring.reached(&current.token_digest, route).await {
                        tracing::warn!("the manager's address is not stored: {cause}");
                    }
                    return Ok(Outcome::Welcomed(pipe));
                }
                Ok(Call { answer: ToAgent::Trust(trust), .. }) if let Some(key) = &next_key => {
                    let renewed =
                        read_credentials(&trust, key, current.token_digest.clone(), route).map_err(Refusal::new)?;
                    return self.keyring.readmitted(renewed).await.map(|()| Outcome::Readmitted).map_err(Refusal::new);
                }
                Ok(Call { answer, .. }) => return Err(into_refusal(answer)),
                Err(cause) => causes.push(format!("at {}: {cause}", route.address)),
            }
        }
        let expiry =
            if is_expired { "the agent's certificate has expired, and it cannot ask to be readmitted " } else { "" };
        Err(Refusal::new(format_args!("{expiry}{}", causes.join("; "))))
    }
}

/// Opens a stream by `route`, says hello, and waits for the manager's answer.
async fn call(route: &Route, authorities: &[Certificate], identity: Option<&Identity>, hello: Hello) -> Result<Call> {
    let mut pipe = route.destination.open(mutual::client(identity, authorities)?).await?;
    // If the stream has ended, its other half says why.
    let _ = pipe.outgoing.send(ToManager::Hello(hello).into()).await;
    let answer = timeout(IDLE_TIMEOUT, pipe.incoming.next()).await.ok().flatten().transpose()?;
    let answer = answer.and_then(|answer| answer.message).context("the manager did not answer the hello")?;
    Ok(Call { answer, pipe })
}

/// Reads the manager's answer to a hello that asked for a certificate for `key`.
fn read_credentials(trust: &Trust, key: &NewKey, token_digest: String, route: &Route) -> Result<Credentials> {
    let Trusted { authorities, identity } = stream::read_trust(trust, Some(key))?;
    let identity = identity.context("the manager sent no certificate")?;
    Ok(Credentials { identity, authorities, token_digest, route: Some(route.clone()) })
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
