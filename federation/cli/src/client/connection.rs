//! Connects to an API server, and sends one request.

use std::{sync::Arc, time::Duration};

use anyhow::{Result, anyhow};
use bytes::Bytes;
use federation_runtime::{
    Api, ApiError, REQUEST_DEADLINE, Request, client::Dialer, config::kubeconfig::Context, pki::Seconds,
};
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::time::sleep;

use super::{error::CallError, report::Report};
use crate::terminal::output::inert;

/// The deadline of the first request. It is short, so that a wrong address is reported while the user is still looking.
const CONNECT_DEADLINE: Duration = Duration::from_secs(8);
/// The shortest pause before a request is repeated, for a 429 that names none.
const THROTTLED_PAUSE: Duration = Duration::from_millis(500);
/// A request is not repeated again once its pauses add up to this.
const THROTTLED_LIMIT: Duration = Duration::from_secs(20);

/// A client for one cluster that has answered. Clones share the connections and the report.
#[derive(Clone)]
pub struct Client {
    pub context: Arc<Context>,
    /// Records each write. In a dry run, nothing else happens.
    pub report: Report,
    api: Api,
}

impl Client {
    /// Loads the context's credentials, and checks that its API server answers.
    pub async fn connect(context: Context, report: &Report) -> Result<Self> {
        let name = &context.name;
        let dialer = Dialer::load(&context.config)
            .await
            .map_err(|error| anyhow!("cannot use context {name:?} of the kubeconfig: {}", inert(&error.to_string())))?;
        let client = Self { context: context.into(), report: report.clone(), api: Api::new(dialer) };
        let version = client.send_within(Request::get("/version"), CONNECT_DEADLINE).await;
        match version.and_then(|body| Ok(serde_json::from_slice::<Value>(&body)?)) {
            // A cluster may hide its version and still allow all that we need.
            Err(error) if error.code() != Some(403) => Err(client.error("reach the API server", &error)),
            _ => Ok(client),
        }
    }

    /// The name of the kubeconfig's context.
    pub fn name(&self) -> &str {
        &self.context.name
    }

    /// The namespace of the kubeconfig's context, or `default`.
    pub fn default_namespace(&self) -> &str {
        &self.context.config.default_namespace
    }

    /// The same connections, for watches and for code that is shared with the controllers.
    pub fn api(&self) -> &Api {
        &self.api
    }

    /// The context and its server, as errors name them.
    pub fn description(&self) -> String {
        format!("context {:?} ({})", self.name(), self.endpoint())
    }

    /// The server's URL, without a trailing slash. A context's URL has no login.
    pub fn endpoint(&self) -> String {
        let url = &self.context.config.cluster_url;
        let address = url.authority().map_or("", |authority| authority.as_str());
        format!("{}://{address}{}", url.scheme_str().unwrap_or("https"), url.path().trim_end_matches('/'))
    }

    /// The Unix time by the API server's clock, if it answers with a `Date` header.
    pub async fn server_time(&self) -> Option<Seconds> {
        self.api.server_time(CONNECT_DEADLINE).await
    }

    /// Sends a request that no other method covers, and decodes the answer. The report and `--dry-run` do not apply.
    pub async fn send<T: DeserializeOwned>(&self, request: Request) -> Result<T, ApiError> {
        Ok(serde_json::from_slice(&self.send_within(request, REQUEST_DEADLINE).await?)?)
    }

    /// Sends a request, and returns the body of the answer. Every call of this client goes through here.
    pub(super) async fn send_within(&self, request: Request, deadline: Duration) -> Result<Bytes, ApiError> {
        tracing::debug!(context = self.name(), method = %request.method(), path = request.path(), "calling");
        let asks_to_wait = |error: &ApiError| match error.code() {
            // A server also answers 429 for a new CRD, until it has filled its cache.
            Some(429) => true,
            // A write that ends in a server's error may have been stored.
            _ => request.method().is_safe() && !error.retry_after().is_zero(),
        };
        let mut waited = Duration::ZERO;
        loop {
            match self.api.send_within(request.clone(), deadline).await {
                Err(error) if asks_to_wait(&error) && waited < THROTTLED_LIMIT => {
                    let pause = error.retry_after().max(THROTTLED_PAUSE);
                    waited += pause;
                    sleep(pause).await;
                }
                Err(error) => return Err(self.api.diagnose(request.path(), error).await),
                Ok(body) => return Ok(body),
            }
        }
    }

    /// The error for a failed call. `attempt` completes the words "cannot ...".
    pub fn error(&self, attempt: &str, error: &ApiError) -> anyhow::Error {
        CallError::new(&self.description(), attempt, error, &error.to_string()).into()
    }
}
