//! Asks the API server who holds a bearer token, and whether they may read a path.

use std::{collections::HashMap, time::Duration};

use axum::response::{IntoResponse, Response};
use http::{HeaderMap, HeaderValue, StatusCode, header};
use k8s_openapi::api::{authentication::v1::TokenReview, authorization::v1::SubjectAccessReview};
use parking_lot::Mutex;
use ring::digest::{Context, SHA256};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::routing::text;
use crate::{
    client::{Api, ApiError, Request, Resource},
    token_bucket::TokenBucket,
};

const ALLOWED_FOR: Duration = Duration::from_secs(60);
const DENIED_FOR: Duration = Duration::from_secs(10);
const MAX_DECISIONS: usize = 256;
const REVIEW_DEADLINE: Duration = Duration::from_secs(5);
/// Anyone can present a token, and must not be able to flood the API server through us.
const REVIEW_BURST: u32 = 20;
const REVIEW_SPACING: Duration = Duration::from_millis(100);

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Denial {
    #[error("send a bearer token that the cluster accepts")]
    Unauthenticated,
    #[error("user {user:?} may not get {path}; grant it in a ClusterRole, under nonResourceURLs")]
    Forbidden { user: String, path: String },
    #[error("too many tokens are being checked; try again")]
    Busy,
    #[error("the token cannot be checked now; the log says why")]
    Unknown,
}

impl IntoResponse for Denial {
    fn into_response(self) -> Response {
        let status = match self {
            Denial::Unauthenticated => StatusCode::UNAUTHORIZED,
            Denial::Forbidden { .. } => StatusCode::FORBIDDEN,
            Denial::Busy => StatusCode::TOO_MANY_REQUESTS,
            Denial::Unknown => StatusCode::SERVICE_UNAVAILABLE,
        };
        let mut response = text(status, format_args!("{self}\n"));
        if self == Denial::Unauthenticated {
            response.headers_mut().insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        }
        response
    }
}

type Decision = Result<(), Denial>;

/// Authorizes requests as the API server would for a path of its own, and caches the decisions.
pub struct Authorizer {
    decisions: Mutex<DecisionCache>,
    reviews: Mutex<TokenBucket>,
}

/// Decisions with their expiry, by a digest of token and path, so that no token is kept.
#[derive(Default)]
struct DecisionCache(HashMap<Vec<u8>, (Instant, Decision)>);

impl Default for Authorizer {
    fn default() -> Self {
        Self { decisions: Mutex::default(), reviews: Mutex::new(TokenBucket::new(REVIEW_BURST, REVIEW_SPACING)) }
    }
}

impl Authorizer {
    /// Checks that the bearer token in `headers` may get `path`. Without an `api` to ask, only cached decisions let
    /// anyone in.
    pub async fn authorize(&self, api: Option<&Api>, headers: &HeaderMap, path: &str) -> Decision {
        let token = bearer_token(headers).ok_or(Denial::Unauthenticated)?;
        let mut digest = Context::new(&SHA256);
        [token, "\n", path].iter().for_each(|part| digest.update(part.as_bytes()));
        let key = digest.finish().as_ref().to_vec();
        if let Some(decision) = self.decisions.lock().lookup(&key) {
            return decision;
        }
        let api = api.ok_or(Denial::Unknown)?;
        if !self.reviews.lock().take(Instant::now()) {
            return Err(Denial::Busy);
        }
        let decision = review(api, token, path).await.map_err(|error| {
            // The server's message might quote the token.
            let error = error.without_values();
            tracing::warn!(error, "cannot check a token, which takes the rights of the role system:auth-delegator");
            Denial::Unknown
        })?;
        self.decisions.lock().insert(key, decision.clone());
        decision
    }
}

impl DecisionCache {
    fn lookup(&self, key: &[u8]) -> Option<Decision> {
        self.0.get(key).filter(|(until, _)| Instant::now() < *until).map(|(_, decision)| decision.clone())
    }

    /// Adds a decision. A full cache evicts the one that would expire first. Denials are short-lived, so they mostly
    /// evict each other.
    fn insert(&mut self, key: Vec<u8>, decision: Decision) {
        if self.0.len() >= MAX_DECISIONS
            && let Some(soonest) = self.0.iter().min_by_key(|(_, (until, _))| *until).map(|(key, _)| key.clone())
        {
            self.0.remove(&soonest);
        }
        self.0.insert(key, (Instant::now() + if decision.is_ok() { ALLOWED_FOR } else { DENIED_FOR }, decision));
    }
}

fn bearer_token(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = headers.get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    Some(token.trim()).filter(|token| scheme.eq_ignore_ascii_case("bearer") && !token.is_empty())
}

async fn review(api: &Api, token: &str, path: &str) -> Result<Decision, ApiError> {
    let identity = create_review::<TokenReview>(api, json!({"token": token})).await?.status.unwrap_or_default();
    let Some(user) = identity.user.filter(|_| identity.authenticated == Some(true)) else {
        return Ok(Err(Denial::Unauthenticated));
    };
    let spec = json!({
        "user": user.username, "uid": user.uid, "groups": user.groups, "extra": user.extra,
        "nonResourceAttributes": {"verb": "get", "path": path},
    });
    let allowed = create_review::<SubjectAccessReview>(api, spec).await?.status.is_some_and(|status| status.allowed);
    Ok(allowed.then_some(()).ok_or(Denial::Forbidden { user: user.username.unwrap_or_default(), path: path.into() }))
}

async fn create_review<Review: kube::Resource<DynamicType = ()> + DeserializeOwned>(
    api: &Api,
    spec: Value,
) -> Result<Review, ApiError> {
    let resource = Resource::of::<Review>();
    let review = json!({"apiVersion": resource.api_version(), "kind": Review::kind(&()), "spec": spec});
    let request = Request::create(resource.collection_path(None), "review", review.to_string().into_bytes());
    Ok(serde_json::from_slice(&api.send_within(request, REVIEW_DEADLINE).await?)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn decisions_expire_and_a_flood_of_denials_evicts_no_approval() {
        let mut decisions = DecisionCache::default();
        decisions.insert(b"good".into(), Ok(()));
        (0..1000u32).for_each(|number| decisions.insert(number.to_be_bytes().into(), Err(Denial::Unauthenticated)));
        assert_eq!(decisions.0.len(), MAX_DECISIONS);
        assert_eq!(decisions.lookup(&999u32.to_be_bytes()), Some(Err(Denial::Unauthenticated)));

        tokio::time::advance(DENIED_FOR).await;
        assert_eq!((decisions.lookup(b"good"), decisions.lookup(&999u32.to_be_bytes())), (Some(Ok(())), None));
        tokio::time::advance(ALLOWED_FOR).await;
        assert_eq!(decisions.lookup(b"good"), None);
    }
}
