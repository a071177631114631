//! Gets a controller the token of its service account, and keeps it fresh.

use std::time::Duration;

use federation_crds::marks::FIELD_MANAGER;
use federation_runtime::{
    Api, ApiError, Backoff, Failure, Key, Meta, Request, Resource,
    client::{Dialer, SharedToken},
};
use k8s_openapi::api::{authentication::v1::TokenRequest, core::v1::ServiceAccount};
use serde_json::json;
use tokio::time::{Instant, sleep};

use crate::framework::{owned::Owned, process::Installation};

/// The lifetime of a token. It is the least that a server grants, so that none can cut it short.
const LIFETIME: Duration = Duration::from_secs(600);
/// How often the account is read. Deleting it and making it again voids its tokens, and nothing announces that.
const CHECK_PERIOD: Duration = Duration::from_secs(30);
const WAIT_FOR_ACCOUNT: Backoff = Backoff { first: Duration::from_millis(100), longest: Duration::from_secs(2) };
const ROUNDS_TO_WARN: u32 = 8;

pub(crate) struct Account {
    pub dialer: Dialer,
    manager: Api,
    key: Key,
    uid: String,
    token: SharedToken,
}

impl Account {
    pub async fn is_missing(installation: &Installation, namespace: &str, controller: &str) -> Result<bool, ApiError> {
        Ok(uid_of(&installation.api, &Owned::account(namespace, controller).key()).await?.is_none())
    }

    /// Waits until the leader has made the account.
    pub async fn sign_in(installation: &Installation, namespace: &str, controller: &str) -> Result<Self, Failure> {
        let (manager, key) = (installation.api.clone(), Owned::account(namespace, controller).key());
        let mut rounds = 0;
        let uid = loop {
            match uid_of(&manager, &key).await? {
                Some(uid) => break uid,
                None => rounds += 1,
            }
            if rounds == ROUNDS_TO_WARN {
                tracing::warn!(
                    "waiting for the service account \"{key}\", which the leader's controller accounts makes"
                );
            }
            sleep(WAIT_FOR_ACCOUNT.after(rounds)).await;
        };
        let token = SharedToken::new(&request_token(&manager, &key).await?)?;
        let dialer = Dialer::load(&installation.address).await?.with_token(token.clone());
        Ok(Self { dialer, manager, key, uid, token })
    }

    /// Returns only when the token is void, or is about to be.
    pub async fn stay_signed_in(&self) -> Failure {
        let mut issued = Instant::now();
        loop {
            sleep(CHECK_PERIOD).await;
            if uid_of(&self.manager, &self.key).await.is_ok_and(|uid| uid.as_ref() != Some(&self.uid)) {
                return format!("its service account \"{}\" was deleted", self.key).into();
            }
            if issued.elapsed() > LIFETIME / 2 {
                match request_token(&self.manager, &self.key).await.and_then(|token| Ok(self.token.replace(&token)?)) {
                    Ok(()) => issued = Instant::now(),
                    Err(failure) if issued.elapsed() + CHECK_PERIOD * 2 > LIFETIME => return failure,
                    Err(failure) => tracing::warn!("{failure}"),
                }
            }
        }
    }
}

async fn uid_of(manager: &Api, key: &Key) -> Result<Option<String>, ApiError> {
    let found = manager.find(Request::get(Resource::of::<ServiceAccount>().path(key)).metadata()).await?;
    Ok(found.map(|json| <Meta>::of(&json)).transpose()?.map(|meta| meta.uid))
}

async fn request_token(manager: &Api, key: &Key) -> Result<String, Failure> {
    let body = json!({"spec": {"expirationSeconds": LIFETIME.as_secs()}}).to_string().into_bytes();
    let issued =
        manager.send(Request::create(Resource::of::<ServiceAccount>().path(key) + "/token", FIELD_MANAGER, body)).await;
    let issued = issued.and_then(|json| Ok(serde_json::from_slice::<TokenRequest>(&json)?));
    let issued = issued.map_err(|error| format!("cannot get a token for the service account \"{key}\": {error}"))?;
    Ok(issued.status.map(|status| status.token).unwrap_or_default())
}
