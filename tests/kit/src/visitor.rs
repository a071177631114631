//! A client for the manager's own ports.

use std::error::Error;
use std::net::SocketAddr;

use bytes::Bytes;
use federation_sandbox::Access;
use http::header::{AUTHORIZATION, CONTENT_TYPE, HOST};
use http::{Method, Request, Version};
use http_body_util::{BodyExt, Full};
use hyper::client::conn::{http1, http2};
use hyper_util::rt::{TokioExecutor, TokioIo};
use kube::client::ConfigExt;
use serde_json::Value;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

use crate::{PATIENCE, eventually};

type Outcome = Result<Page, Box<dyn Error + Send + Sync>>;

/// Connects anew for each request, so it always meets the certificate and the settings of the moment.
#[derive(Clone)]
pub struct Visitor {
    pub address: SocketAddr,
    /// The authorities as PEM, and the name that the certificate must have.
    trust: Option<(String, String)>,
    token: Option<String>,
    /// What every path begins with.
    pub prefix: String,
}

pub struct Page {
    pub code: u16,
    pub version: Version,
    pub body: Bytes,
}

impl Visitor {
    pub fn new(address: SocketAddr) -> Self {
        Self { address, trust: None, token: None, prefix: String::new() }
    }

    /// Visits the pages beneath the first `http://IP:PORT/PREFIX/` in `text`.
    pub fn of_url_in(text: &str) -> Self {
        let url = text.split_once("http://").unwrap().1.split_whitespace().next().unwrap();
        let (address, prefix) = url.split_at(url.find('/').unwrap());
        Self { prefix: prefix.trim_end_matches('/').into(), ..Self::new(address.parse().unwrap()) }
    }

    /// Speaks TLS, and HTTP/2 if that is offered.
    pub fn trusting(&self, authorities_pem: &str, server_name: &str) -> Self {
        Self { trust: Some((authorities_pem.into(), server_name.into())), ..self.clone() }
    }

    pub fn with_token(&self, token: &str) -> Self {
        Self { token: Some(token.into()), ..self.clone() }
    }

    pub async fn get(&self, path: &str) -> Page {
        self.try_get(path).await.unwrap_or_else(|cause| panic!("GET {path} at {}: {cause}", self.address))
    }

    pub async fn try_get(&self, path: &str) -> Result<Page, String> {
        self.send(Method::GET, path, Bytes::new()).await
    }

    pub async fn post(&self, path: &str, body: &Value) -> Result<Page, String> {
        self.send(Method::POST, path, body.to_string().into()).await
    }

    /// Waits until the page has this code.
    pub async fn wait_for(&self, path: &str, code: u16) -> Page {
        let has_code = |page: &Result<Page, String>| page.as_ref().is_ok_and(|page| page.code == code);
        eventually(&format!("{path} answers {code}"), async || self.try_get(path).await, has_code).await.unwrap()
    }

    /// The value of one series, named as it is written, such as `workqueue_depth{name="a"}`.
    pub async fn metric(&self, series: &str) -> Option<f64> {
        let page = self.get("/metrics").await.text();
        page.lines().find_map(|line| line.strip_prefix(series)?.strip_prefix(' ')?.parse().ok())
    }

    pub async fn send(&self, method: Method, path: &str, body: Bytes) -> Result<Page, String> {
        let path = &format!("{}{path}", self.prefix);
        let mut request = Request::builder().method(method).header(CONTENT_TYPE, "application/json");
        if let Some(token) = &self.token {
            request = request.header(AUTHORIZATION, format!("Bearer {token}"));
        }
        let call = async {
            let socket = TcpStream::connect(self.address).await?;
            let Some((ca_pem, name)) = self.trust.clone() else {
                return over_http1(socket, request.uri(path).header(HOST, self.address.to_string()), body).await;
            };
            let access =
                Access { name: name.clone(), url: format!("https://{}", self.address), ca_pem, token: "-".into() };
            let mut tls = access.config().rustls_client_config()?;
            tls.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
            let stream = TlsConnector::from(std::sync::Arc::new(tls)).connect(name.try_into()?, socket).await?;
            if stream.get_ref().1.alpn_protocol() != Some(b"h2") {
                return over_http1(stream, request.uri(path).header(HOST, access.name), body).await;
            }
            let (mut sender, connection) = http2::handshake(TokioExecutor::new(), TokioIo::new(stream)).await?;
            tokio::spawn(connection);
            read(sender.send_request(request.uri(access.url + path).body(Full::new(body))?).await?).await
        };
        let outcome = tokio::time::timeout(PATIENCE, call).await.map_err(|_| "no answer came".to_owned())?;
        outcome.map_err(|cause| format!("{cause:?}"))
    }
}

async fn over_http1(
    stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
    head: http::request::Builder,
    body: Bytes,
) -> Outcome {
    let (mut sender, connection) = http1::handshake(TokioIo::new(stream)).await?;
    tokio::spawn(connection);
    read(sender.send_request(head.body(Full::new(body))?).await?).await
}

async fn read(response: http::Response<hyper::body::Incoming>) -> Outcome {
    let (head, body) = response.into_parts();
    Ok(Page { code: head.status.as_u16(), version: head.version, body: body.collect().await?.to_bytes() })
}

impl Page {
    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into_owned()
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap_or_else(|_| panic!("expected JSON: {self:?}"))
    }
}

impl std::fmt::Debug for Page {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(formatter, "{} {}", self.code, self.text())
    }
}
