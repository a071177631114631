//! Opens the socket to a server: TCP, an optional proxy, then TLS.

use std::time::Duration;

use http::{HeaderValue, Uri};
use hyper_rustls::{FixedServerNameResolver, HttpsConnectorBuilder, MaybeHttpsStream};
use hyper_util::{
    client::legacy::connect::{
        HttpConnector,
        proxy::{SocksV5, Tunnel},
    },
    rt::TokioIo,
};
use rustls::ClientConfig;
use tokio::net::TcpStream;
use tower::{BoxError, ServiceExt, timeout::Timeout, util::BoxCloneSyncService};

use super::{
    error::{ConnectError, describe},
    tls::{self, Identity},
};
use crate::{
    pki::{SkippedChecks, foreign::explain},
    url::{Login, split_login},
};

/// The deadline covers the proxy and the TLS handshake too, so that a peer which accepts and stays silent holds no
/// socket for long.
const CONNECT_DEADLINE: Duration = Duration::from_secs(10);
const SOCKS_PORT: u16 = 1080;

/// A socket to the server's port, direct or through a proxy, which may itself be behind TLS.
type Socket = MaybeHttpsStream<TokioIo<TcpStream>>;
type Route = BoxCloneSyncService<Uri, Socket, BoxError>;

pub(super) type Connector = BoxCloneSyncService<Uri, MaybeHttpsStream<Socket>, BoxError>;

/// Opens one TLS connection to the host and port of an `https` URL.
pub async fn dial(
    server: Uri,
    proxy: Option<&Uri>,
    tls: ClientConfig,
) -> Result<impl hyper::rt::Read + hyper::rt::Write + Unpin + Send + use<>, ConnectError> {
    let connector = build(route(proxy, || tls::for_proxy(None, None))?, None, tls)?;
    connector.oneshot(server).await.map_err(|error| ConnectError::Unreachable(describe(error.as_ref())))
}

/// Makes the connector for the server of `config`. Its errors about a certificate name the remedy.
pub(super) fn to_server(
    config: &kube::Config,
    skipped: SkippedChecks,
    identity: Identity,
) -> Result<Connector, ConnectError> {
    let route = route(config.proxy_url.as_ref(), || tls::for_proxy(Some(config), identity.clone()))?;
    let connector = build(route, config.tls_server_name.as_ref(), tls::for_server(config, skipped, identity)?)?;
    Ok(Connector::new(connector.map_err(|error: BoxError| explain(error.as_ref()).map_or(error, BoxError::from))))
}

fn build(route: Route, name: Option<&String>, tls: ClientConfig) -> Result<Connector, ConnectError> {
    let mut builder = HttpsConnectorBuilder::new().with_tls_config(tls).https_or_http();
    if let Some(name) = name {
        let name = name.clone().try_into().map_err(|_| ConnectError::Tls(format!("{name:?} is no server name")))?;
        builder = builder.with_server_name_resolver(FixedServerNameResolver::new(name));
    }
    Ok(Connector::new(Timeout::new(builder.enable_all_versions().wrap_connector(route), CONNECT_DEADLINE)))
}

fn route(
    proxy: Option<&Uri>,
    proxy_tls: impl FnOnce() -> Result<ClientConfig, ConnectError>,
) -> Result<Route, ConnectError> {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_keepalive(Some(Duration::from_secs(30)));
    let tcp = tcp.map_response(|socket| {
        limit_unsent(socket.inner());
        socket
    });

    let Some(proxy) = proxy else {
        return Ok(plain(tcp));
    };
    let (_, login) = split_login(&proxy.to_string());
    let hop = match proxy.scheme_str() {
        Some("socks5" | "socks5h") => {
            let (host, port) = (proxy.host().unwrap_or_default(), proxy.port_u16().unwrap_or(SOCKS_PORT));
            let address =
                format!("socks5://{host}:{port}").parse().map_err(|_| ConnectError::Proxy("it has no host"))?;
            let socks = SocksV5::new(address, tcp);
            return Ok(plain(match login {
                Some(Login { user, password }) => socks.with_auth(user, password),
                None => socks,
            }));
        }
        Some("http") => plain(tcp),
        Some("https") => {
            let tls = proxy_tls()?;
            Route::new(
                HttpsConnectorBuilder::new().with_tls_config(tls).https_only().enable_http1().wrap_connector(tcp),
            )
        }
        _ => return Err(ConnectError::Proxy("its scheme must be http, https or socks5")),
    };
    let mut tunnel = Tunnel::new(proxy.clone(), hop);
    if let Some(login) = login {
        let header =
            HeaderValue::from_str(&login.basic()).map_err(|_| ConnectError::Proxy("its login cannot be sent"))?;
        tunnel = tunnel.with_auth(header);
    }
    Ok(Route::new(tunnel.map_err(BoxError::from)))
}

/// Has the kernel take little more than it can send. It would otherwise queue many seconds of a slow link, which a ping
/// could not pass and which would hide a body's progress. Only Linux is asked, and a failure only leaves that queue.
fn limit_unsent(socket: &TcpStream) {
    #[cfg(target_os = "linux")]
    let _ = socket2::SockRef::from(socket).set_tcp_notsent_lowat(32 << 10);
    #[cfg(not(target_os = "linux"))]
    let _ = socket;
}

fn plain<S>(service: S) -> Route
where
    S: tower::Service<Uri, Response = TokioIo<TcpStream>> + Clone + Send + Sync + 'static,
    S::Error: Into<BoxError>,
    S::Future: Send + 'static,
{
    Route::new(service.map_response(MaybeHttpsStream::Http).map_err(Into::into))
}
