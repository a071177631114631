//! Bare HTTPS clients: no retries, no proxies and no credentials of their own.

use bytes::Bytes;
use federation_sandbox::Access;
use http::Version;
use http_body_util::Full;
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioExecutor;
use kube::client::ConfigExt;

pub(crate) type Transport = Client<HttpsConnector<HttpConnector>, Full<Bytes>>;

/// A client that trusts the authority in `access` and speaks `version`.
pub(crate) fn connect(access: &Access, version: Version) -> Transport {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    let tls = access.config().rustls_client_config().expect("the authority is a valid certificate");
    let https = HttpsConnectorBuilder::new().with_tls_config(tls).https_only();
    let connector = match version {
        Version::HTTP_2 => https.enable_http2().wrap_connector(tcp),
        _ => https.enable_http1().wrap_connector(tcp),
    };
    Client::builder(TokioExecutor::new()).http2_only(version == Version::HTTP_2).build(connector)
}
