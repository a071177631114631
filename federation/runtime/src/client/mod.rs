//! HTTP/2 clients for an API server.
//!
//! kube's own stack speaks HTTP/1.1 only, leaves Nagle's algorithm on and retries for minutes, so we assemble ours from
//! its layers.

mod connector;
mod tls;

use std::time::Duration;

use http::{HeaderValue, header::USER_AGENT};
use hyper_util::rt::{TokioExecutor, TokioTimer};
use kube::client::{
    Body, ConfigExt,
    middleware::{AuthLayer, BaseUriLayer, ExtraHeadersLayer},
};
use tower::{BoxError, ServiceBuilder};

use self::connector::Connector;
pub use self::tls::{SkippedChecks, certificates};
use crate::{describe, error::plugin_failure};

/// A link that stays silent for this long is pinged, and dropped if the ping takes as long again.
const PING_INTERVAL: Duration = Duration::from_secs(10);

/// Why no client can be built from a configuration.
#[derive(Debug, thiserror::Error)]
pub enum ConnectError {
    #[error("the credentials or TLS settings are unusable: {0}")]
    Settings(String),
    #[error("its credential plugin {0}")]
    Plugin(String),
    #[error("the bearer token holds characters that cannot be sent in a header")]
    Token,
    #[error("the TLS settings are unusable: {0}")]
    Tls(String),
    #[error("the proxy URL is unusable: {0}")]
    Proxy(&'static str),
    #[error("loading the credentials did not finish")]
    Interrupted,
}

impl From<kube::Error> for ConnectError {
    fn from(error: kube::Error) -> Self {
        plugin_failure(&error).map_or_else(|| Self::Settings(describe(&error)), Self::Plugin)
    }
}

/// Builds one client with a connection pool of its own. It never retries and sets no deadline.
pub async fn connect(config: &kube::Config) -> Result<kube::Client, ConnectError> {
    Ok(Dialer::load(config).await?.client())
}

/// Makes clients that share credentials and TLS settings, but no connection.
pub struct Dialer {
    connector: Connector,
    base_uri: BaseUriLayer,
    auth: Option<AuthLayer>,
    headers: ExtraHeadersLayer,
    default_namespace: String,
}

impl Dialer {
    /// For a configuration from a kubeconfig, whose exec plugin may block.
    pub async fn load(config: &kube::Config) -> Result<Self, ConnectError> {
        let config = config.clone();
        tokio::task::spawn_blocking(move || Self::new(config, SkippedChecks::default()))
            .await
            .map_err(|_| ConnectError::Interrupted)?
    }

    /// For a configuration that holds its credentials inline.
    pub fn new(mut config: kube::Config, skipped: SkippedChecks) -> Result<Self, ConnectError> {
        if !config.headers.iter().any(|(name, _)| name == USER_AGENT) {
            let agent = HeaderValue::from_static(concat!("federation/", env!("CARGO_PKG_VERSION")));
            config.headers.push((USER_AGENT, agent));
        }
        // kube panics on a token that is no valid header value.
        if let Some(token) = &mut config.auth_info.token {
            let trimmed = secrecy::ExposeSecret::expose_secret(token).trim().to_owned();
            HeaderValue::from_str(&trimmed).map_err(|_| ConnectError::Token)?;
            *token = trimmed.into();
        }
        Ok(Self {
            connector: connector::build(&config, tls::client_config(&config, skipped)?)?,
            base_uri: config.base_uri_layer(),
            auth: config.auth_layer()?,
            headers: config.extra_headers_layer()?,
            default_namespace: config.default_namespace,
        })
    }

    pub fn client(&self) -> kube::Client {
        let pool = hyper_util::client::legacy::Client::builder(TokioExecutor::new())
            .timer(TokioTimer::new())
            .pool_timer(TokioTimer::new())
            // The next write should find a warm connection, however long the fleet was at rest.
            .pool_idle_timeout(None)
            .http2_keep_alive_interval(PING_INTERVAL)
            .http2_keep_alive_timeout(PING_INTERVAL)
            .http2_keep_alive_while_idle(true)
            .build::<_, Body>(self.connector.clone());
        let service = ServiceBuilder::new()
            .layer(self.base_uri.clone())
            .option_layer(self.auth.as_ref())
            .layer(self.headers.clone())
            .map_err(BoxError::from)
            .service(pool);
        kube::Client::new(service, self.default_namespace.clone())
    }
}
