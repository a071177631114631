//! Requests a member's next token, and tests it before it is stored.

use std::time::Duration;

use federation_crds::marks::FIELD_MANAGER;
use federation_plan::fleet::credentials::{Lifetime, TokenClaims};
use federation_runtime::{ApiError, Key, REQUEST_DEADLINE, Request, Resource};
use serde_json::{Value, json};

use super::{
    client::Connection,
    credentials::{Credentials, SettingsError},
    probe::ProbeError,
};

/// Why a member's token was not renewed.
#[derive(Debug, thiserror::Error)]
pub enum RenewalError {
    #[error("the member issued no token: {0}")]
    Request(ApiError),
    #[error("the member's answer holds no expiring token of the same account")]
    Unusable,
    #[error("the connection settings cannot be used: {0}")]
    Settings(#[from] SettingsError),
    #[error("the new token did not pass its trial: {0}")]
    Trial(#[from] ProbeError),
    #[error("the member's system namespace is not the one that was joined")]
    OtherCluster,
    #[error("the new token has fewer rights than the old one")]
    Rights,
}

/// The member in which a new token has to work.
pub struct Joined<'a> {
    pub system_namespace: &'a str,
    pub cluster_id: Option<&'a str>,
    /// The only namespace in which the account acts, in scope Namespaced.
    pub confined_to: Option<&'a str>,
}

impl Connection {
    /// Returns proven credentials to follow `current`, which this connection uses. The member stores nothing for it.
    pub async fn renew(
        &self,
        current: &TokenClaims,
        lifetime: Duration,
        joined: &Joined<'_>,
        open: impl FnOnce(&Credentials) -> Result<Self, SettingsError>,
    ) -> Result<Credentials, RenewalError> {
        let account = Key::new(Some(&current.namespace), &current.account);
        let path = Resource::new("", "v1", "serviceaccounts").path(&account) + "/token";
        let answer = self.ask(path, json!({"expirationSeconds": lifetime.as_secs()})).await;
        let answer = answer.map_err(RenewalError::Request)?;
        let next = Credentials::issued(answer["status"]["token"].as_str().unwrap_or(""), Lifetime::Limited(lifetime));
        if !next.claims().is_some_and(|claims| claims.is_same_account(current)) {
            return Err(RenewalError::Unusable);
        }

        let candidate = open(&next)?;
        let seen = candidate.probe(joined.system_namespace, REQUEST_DEADLINE).await?.cluster_id;
        if seen.is_none() || joined.cluster_id.is_some_and(|id| seen.as_deref() != Some(id)) {
            return Err(RenewalError::OtherCluster);
        }
        let renewing = json!({
            "verb": "create", "resource": "serviceaccounts", "subresource": "token",
            "namespace": current.namespace, "name": current.account,
        });
        let everything = json!({"verb": "*", "group": "*", "resource": "*", "namespace": joined.confined_to});
        // The new token needs only the rights that the old one has. Otherwise the token of an account whose role was
        // narrowed on purpose would expire.
        for action in [renewing, everything] {
            if !candidate.may(&action).await? && self.may(&action).await? {
                return Err(RenewalError::Rights);
            }
        }
        Ok(next)
    }

    async fn may(&self, action: &Value) -> Result<bool, ProbeError> {
        let path = Resource::new("authorization.k8s.io", "v1", "selfsubjectaccessreviews").collection_path(None);
        Ok(self.ask(path, json!({"resourceAttributes": action})).await?["status"]["allowed"] == true)
    }

    async fn ask(&self, path: String, spec: Value) -> Result<Value, ApiError> {
        let request = Request::create(path, FIELD_MANAGER, json!({"spec": spec}).to_string().into_bytes());
        Ok(serde_json::from_slice(&self.api.send(request).await?)?)
    }
}
