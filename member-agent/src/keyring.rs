//! The agent's key and certificate, and the authorities that it pins. Nothing is used before it is stored.

use anyhow::Result;
use federation_runtime::{
    ApiError,
    pki::{Certificate, Identity, NewKey},
};
use k8s_openapi::ByteString;
use tokio::{
    sync::{Mutex, Notify, watch},
    time::sleep,
};

use crate::{
    join_secret::Route,
    secrets::{RESTORE_AFTER, SecretData, Secrets, text},
};

pub const SECRET: &str = "member-agent-identity";
const CHAIN: &str = "tls.crt";
const KEY: &str = "tls.key";
const AUTHORITIES: &str = "ca.crt";
const TOKEN_DIGEST: &str = "token-digest";
const ADDRESS: &str = "manager-address";
const PROXY: &str = "proxy-url";
/// The key that a join token is being used with, or that waits to be readmitted. A token or an approval serves no other,
/// so a restart must find it again.
const NEXT_KEY: &str = "next.key";

#[derive(Clone, PartialEq)]
pub struct Credentials {
    pub identity: Identity,
    pub authorities: Vec<Certificate>,
    /// The digest of the join token from which the certificate stems.
    pub token_digest: String,
    /// The last route by which the manager has answered.
    pub route: Option<Route>,
}

pub struct Keyring<'a> {
    secrets: &'a Secrets,
    pub credentials: watch::Sender<Option<Credentials>>,
    /// The key in PEM that an enrolment or a readmission is using, if any. This lock is held for each write of the Secret.
    next_key: Mutex<String>,
}

impl<'a> Keyring<'a> {
    pub async fn load(secrets: &'a Secrets) -> Result<Self, ApiError> {
        let data = secrets.read(SECRET).await?.unwrap_or_default();
        Ok(Self {
            secrets,
            credentials: watch::Sender::new(decode(&data)),
            next_key: Mutex::new(text(&data, NEXT_KEY).into()),
        })
    }

    pub async fn key_to_certify(&self) -> Result<NewKey> {
        let mut next_key = self.next_key.lock().await;
        if let Ok(key) = NewKey::from_pem(&next_key) {
            return Ok(key);
        }
        let (key, current) = (NewKey::generate()?, self.current());
        self.store(current.as_ref(), &key.to_pem()).await?;
        *next_key = key.to_pem();
        Ok(key)
    }

    pub async fn enrolled(&self, credentials: Credentials) -> Result<()> {
        let mut next_key = self.next_key.lock().await;
        self.store(Some(&credentials), "").await?;
        next_key.clear();
        self.credentials.send_replace(Some(credentials));
        Ok(())
    }

    /// Stores the certificate that has replaced an expired one, unless a later token has been used since.
    pub async fn readmitted(&self, credentials: Credentials) -> Result<()> {
        let mut next_key = self.next_key.lock().await;
        if self.current().is_some_and(|old| old.token_digest == credentials.token_digest) {
            self.store(Some(&credentials), "").await?;
            next_key.clear();
            self.credentials.send_replace(Some(credentials));
        }
        Ok(())
    }

    /// Stores the authorities and certificate that a stream under the token with this digest has brought, unless a
    /// later token has been used since.
    pub async fn renewed(
        &self,
        token_digest: &str,
        authorities: Vec<Certificate>,
        identity: Option<Identity>,
    ) -> Result<()> {
        let renew = |old: Credentials| Credentials { identity: identity.unwrap_or(old.identity), authorities, ..old };
        self.update(token_digest, renew).await
    }

    /// Notes that the manager has welcomed the certificate of the token with this digest by `route`.
    pub async fn reached(&self, token_digest: &str, route: &Route) -> Result<()> {
        self.update(token_digest, |old| Credentials { route: Some(route.clone()), ..old }).await
    }

    async fn update(&self, token_digest: &str, change: impl FnOnce(Credentials) -> Credentials) -> Result<()> {
        let next_key = self.next_key.lock().await;
        let Some(old) = self.current().filter(|old| old.token_digest == token_digest) else { return Ok(()) };
        let new = change(old.clone());
        if new != old {
            self.store(Some(&new), &next_key).await?;
            self.credentials.send_replace(Some(new));
        }
        Ok(())
    }

    /// Writes the Secret again whenever it has been `deleted`, for ever. It is the only place that has the key.
    pub async fn restore(&self, deleted: &Notify) {
        loop {
            deleted.notified().await;
            sleep(RESTORE_AFTER).await;
            tracing::warn!("writing Secret {SECRET:?} again, because it was deleted");
            let next_key = self.next_key.lock().await;
            if let Err(cause) = self.store(self.current().as_ref(), &next_key).await {
                tracing::warn!("{cause}");
                deleted.notify_one();
            }
        }
    }

    pub fn current(&self) -> Option<Credentials> {
        self.credentials.borrow().clone()
    }

    async fn store(&self, credentials: Option<&Credentials>, next_key: &str) -> Result<()> {
        let entries = credentials.into_iter().flat_map(|Credentials { identity, authorities, token_digest, route }| {
            [
                (CHAIN, identity.chain_pem()),
                (KEY, identity.key_pem().into()),
                (AUTHORITIES, Certificate::to_pem(authorities)),
                (TOKEN_DIGEST, token_digest.clone()),
                (ADDRESS, route.as_ref().map(|route| route.address.clone()).unwrap_or_default()),
                (PROXY, route.as_ref().and_then(|route| route.proxy_url.clone()).unwrap_or_default()),
            ]
        });
        let filled = entries.chain([(NEXT_KEY, next_key.into())]).filter(|(_, text)| !text.is_empty());
        Ok(self
            .secrets
            .write(SECRET, "identity", filled.map(|(key, text)| (key.into(), ByteString(text.into()))).collect())
            .await?)
    }
}

fn decode(data: &SecretData) -> Option<Credentials> {
    let bytes = |key| text(data, key).as_bytes();
    Some(Credentials {
        identity: Identity::from_pem(bytes(CHAIN), bytes(KEY)).ok()?,
        authorities: Certificate::all_in(bytes(AUTHORITIES)).ok()?,
        token_digest: text(data, TOKEN_DIGEST).into(),
        route: Route::new(text(data, ADDRESS), Some(text(data, PROXY)).filter(|url| !url.is_empty())).ok(),
    })
}
