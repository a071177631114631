//! HTTP/2 clients for an API server.
//!
//! kube's own stack speaks HTTP/1.1 only, leaves Nagle's algorithm on and retries for minutes, so we assemble ours from
//! its layers.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use http::{
    HeaderValue, Request, Response,
    header::{AUTHORIZATION, USER_AGENT},
};
use http_body_util::{BodyExt, combinators::UnsyncBoxBody};
use hyper_util::rt::{TokioExecutor, TokioTimer};
use kube::client::{
    Body, ConfigExt,
    middleware::{BaseUriLayer, ExtraHeadersLayer},
};
use parking_lot::RwLock;
use tower::{BoxError, Service, ServiceBuilder, ServiceExt, util::BoxCloneSyncService};

use super::{
    auth::{Authenticator, bearer},
    bulk::MeteredBody,
    connector::{self, Connector},
    error::ConnectError,
    metrics::RequestCounters,
    sender::sender,
};
use crate::pki::SkippedChecks;
use crate::simulation::{self, Simulator};

const PRODUCT: &str = concat!("federation/", env!("CARGO_PKG_VERSION"));
/// A connection that stays silent for this long is pinged, and dropped if the ping takes as long again.
const PING_INTERVAL: Duration = Duration::from_secs(10);

/// Connections to one server. A `kube::Client` would put a task and a queue before them.
pub(crate) type Pool = BoxCloneSyncService<Request<Body>, Response<ResponseBody>, kube::Error>;
pub(crate) type ResponseBody = UnsyncBoxBody<Bytes, kube::Error>;

/// Builds one client with a connection pool of its own. It sets no deadline.
pub async fn connect(config: &kube::Config) -> Result<kube::Client, ConnectError> {
    Ok(Dialer::load(config).await?.client())
}

/// Makes clients that share credentials and TLS settings, but no connection.
#[derive(Clone)]
pub struct Dialer {
    transport: Transport,
    base_uri: BaseUriLayer,
    auth: Arc<Authenticator>,
    token: Option<SharedToken>,
    user_agent: HeaderValue,
    headers: ExtraHeadersLayer,
    default_namespace: String,
    requests: std::sync::Arc<RequestCounters>,
}

/// The version of HTTP that a pool speaks.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Protocol {
    /// Whatever the server offers. Such a pool dials once for each request that finds no connection.
    Negotiated,
    /// The server is known to speak HTTP/2, so concurrent requests wait for one connection.
    Http2,
}

#[derive(Clone)]
enum Transport {
    Network(Connector),
    Simulated(Arc<dyn Simulator>, http::Uri),
}

/// A bearer token that can be replaced beneath live connections.
#[derive(Clone)]
pub struct SharedToken(Arc<RwLock<HeaderValue>>);

impl SharedToken {
    pub fn new(token: &str) -> Result<Self, ConnectError> {
        Ok(Self(Arc::new(RwLock::new(bearer(token)?))))
    }

    pub fn replace(&self, token: &str) -> Result<(), ConnectError> {
        *self.0.write() = bearer(token)?;
        Ok(())
    }
}

impl Dialer {
    /// Makes a dialer from a kubeconfig, and gets its first credential. That may wait for a login.
    pub async fn load(config: &kube::Config) -> Result<Self, ConnectError> {
        let dialer = Self::new(config.clone(), SkippedChecks::default())?;
        dialer.auth.valid().await?;
        Ok(dialer)
    }

    /// Makes a dialer from a configuration that holds its credentials inline.
    pub fn new(config: kube::Config, skipped: SkippedChecks) -> Result<Self, ConnectError> {
        let auth = Authenticator::of(&config.auth_info)?;
        let transport = match simulation::current() {
            Some(simulator) => Transport::Simulated(simulator, config.cluster_url.clone()),
            None => Transport::Network(connector::to_server(&config, skipped, Some(auth.clone()))?),
        };
        Ok(Self {
            requests: RequestCounters::to(&config.cluster_url),
            transport,
            base_uri: config.base_uri_layer(),
            auth,
            token: None,
            user_agent: HeaderValue::from_static(PRODUCT),
            headers: config.extra_headers_layer()?,
            default_namespace: config.default_namespace,
        })
    }

    /// Says in the user agent which part of the program is calling.
    pub fn named(&self, part: &str) -> Self {
        let user_agent = HeaderValue::from_str(&format!("{PRODUCT} ({part})"));
        Self { user_agent: user_agent.unwrap_or_else(|_| self.user_agent.clone()), ..self.clone() }
    }

    /// Sends this token, in place of any in the configuration.
    pub fn with_token(self, token: SharedToken) -> Self {
        Self { token: Some(token), ..self }
    }

    pub fn client(&self) -> kube::Client {
        kube::Client::new(self.pool(Protocol::Negotiated), self.default_namespace.clone())
    }

    /// Makes a pool that shares no connection with any other.
    pub(crate) fn pool(&self, protocol: Protocol) -> Pool {
        self.pool_with_ping_timeout(protocol, PING_INTERVAL)
    }

    /// Makes a pool whose pings may have to wait behind a body. Its calls notice a silent server by their own deadlines.
    pub(super) fn pool_for_large_calls(&self) -> Pool {
        self.pool_with_ping_timeout(Protocol::Negotiated, PING_INTERVAL * 3)
    }

    fn pool_with_ping_timeout(&self, protocol: Protocol, ping_timeout: Duration) -> Pool {
        let connector = match &self.transport {
            Transport::Network(connector) => connector.clone(),
            Transport::Simulated(simulator, server) => {
                let client = simulator.client(server);
                let send = move |request| {
                    let client = client.clone();
                    async move { client.send(request).await }
                };
                return boxed(tower::service_fn(send));
            }
        };
        let mut builder = hyper_util::client::legacy::Client::builder(TokioExecutor::new());
        builder
            .http2_only(protocol == Protocol::Http2)
            .timer(TokioTimer::new())
            .pool_timer(TokioTimer::new())
            // The next write should find a warm connection, however long the fleet was at rest.
            .pool_idle_timeout(None)
            .http2_keep_alive_interval(PING_INTERVAL)
            .http2_keep_alive_timeout(ping_timeout)
            .http2_keep_alive_while_idle(true);
        let requests = self.requests.clone();
        let new_pool = move || {
            requests.clone().count(builder.build::<_, MeteredBody>(connector.clone()).map_request(MeteredBody::wrap))
        };
        let (user_agent, token) = (self.user_agent.clone(), self.token.clone());
        let identify = move |mut request: Request<Body>| {
            let headers = request.headers_mut();
            headers.entry(USER_AGENT).or_insert_with(|| user_agent.clone());
            headers.extend(token.as_ref().map(|token| (AUTHORIZATION, token.0.read().clone())));
            request
        };
        let service = ServiceBuilder::new()
            .layer(self.base_uri.clone())
            .layer(self.headers.clone())
            .map_request(identify)
            .service(sender(self.auth.clone(), new_pool));
        boxed(service)
    }
}

fn boxed<S, B>(service: S) -> Pool
where
    S: Service<Request<Body>, Response = Response<B>, Error: Into<BoxError>, Future: Send>
        + Clone
        + Send
        + Sync
        + 'static,
    B: hyper::body::Body<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
{
    let box_body = |response: Response<B>| response.map(|body| body.map_err(kube_error).boxed_unsync());
    Pool::new(service.map_response(box_body).map_err(kube_error))
}

fn kube_error(cause: impl Into<BoxError>) -> kube::Error {
    cause.into().downcast().map_or_else(kube::Error::Service, |error| *error)
}
