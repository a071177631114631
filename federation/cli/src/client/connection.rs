//! Connects to an API server, and sends one request.

use std::{sync::Arc, time::Duration};

use anyhow::{Result, anyhow};
use bytes::Bytes;
use federation_runtime::{
    Api, ApiError, REQUEST_DEADLINE, Request, client::Dialer, config::kubeconfig::Context, pki::Seconds,
};
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::time::{Instant, sleep, timeout};

use super::{error::CallError, report::Report};
use crate::terminal::output::inert;

/// The deadline of the first request. It is short, so that a wrong address is reported while the user is still looking.
const CONNECT_DEADLINE: Duration = Duration::from_secs(8);
/// The deadline of a credential plugin. It is long, since the plugin may be waiting for a login in a browser.
const PLUGIN_DEADLINE: Duration = Duration::from_secs(120);
/// The pause before a request is repeated after a 429.
const THROTTLED_PAUSE: Duration = Duration::from_millis(500);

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
        let dialer = timeout(PLUGIN_DEADLINE, Dialer::load(&context.config))
            .await
            .map_err(|_| {
                anyhow!("the credential plugin of context {name:?} did not finish within {PLUGIN_DEADLINE:?}")
            })?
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

    /// The server's URL, without any login or trailing slash.
    pub fn endpoint(&self) -> String {
        let url = &self.context.config.cluster_url;
        let address = url.authority().and_then(|authority| authority.as_str().rsplit('@').next()).unwrap_or_default();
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
        let started = Instant::now();
        let may_retry = || started.elapsed() + THROTTLED_PAUSE * 2 < deadline.min(REQUEST_DEADLINE);
        loop {
            match self.api.send_within(request.clone(), deadline.saturating_sub(started.elapsed())).await {
                // A server also answers 429 for a new CRD, until it has filled its cache.
                Err(error) if error.code() == Some(429) && may_retry() => sleep(THROTTLED_PAUSE).await,
                Err(ApiError::Deadline(_)) => return Err(ApiError::Deadline(deadline)),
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
