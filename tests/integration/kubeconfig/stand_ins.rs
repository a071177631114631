//! What an API server cannot play: a gateway that takes any login, an OIDC issuer, and a proxy behind TLS.

use std::{convert::Infallible, net::SocketAddr};

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use federation_testkit::{Certificate, Proxy};
use http::{Request, Response};
use http_body_util::{BodyExt, Full};
use hyper::{body::Incoming, service::service_fn};
use hyper_util::{
    rt::{TokioExecutor, TokioIo},
    server::conn::auto,
};
use serde_json::json;
use tokio::{
    io::{AsyncRead, AsyncWrite, copy_bidirectional},
    net::{TcpListener, TcpStream},
    task::JoinSet,
};

pub struct StandIns {
    /// The gateway over plain HTTP.
    pub plain: String,
    /// The gateway and the issuer.
    pub secure: String,
    pub secure_proxy: String,
    pub ca_pem: String,
    _proxy: Proxy,
    _servers: JoinSet<()>,
}

impl StandIns {
    /// The issuer gives `id_token` and the refresh token `next` for the refresh token `first`.
    pub async fn start(id_token: String) -> Self {
        let (ca_pem, tls) = Certificate::Valid.issue();
        let (proxy, mut servers) = (Proxy::http().await, JoinSet::new());
        let plain = listen(&mut servers, |socket| serve(socket, String::new(), String::new())).await;
        let acceptor = tls.clone();
        let secure = listen(&mut servers, move |socket| {
            let url = format!("https://{}", socket.local_addr().unwrap());
            let (accepting, id_token) = (acceptor.accept(socket), id_token.clone());
            async move { serve(accepting.await.ok()?, url, id_token).await }
        });
        let secure = secure.await;
        let behind: SocketAddr = proxy.url().trim_start_matches("http://").parse().unwrap();
        let secure_proxy = listen(&mut servers, move |socket| {
            let accepting = tls.accept(socket);
            async move {
                let (mut caller, mut proxy) = (accepting.await.ok()?, TcpStream::connect(behind).await.ok()?);
                copy_bidirectional(&mut caller, &mut proxy).await.ok().map(drop)
            }
        });
        let secure_proxy = secure_proxy.await;
        Self {
            plain: format!("http://{plain}"),
            secure: format!("https://{secure}"),
            secure_proxy: format!("https://{secure_proxy}"),
            ca_pem,
            _proxy: proxy,
            _servers: servers,
        }
    }
}

async fn listen<F>(servers: &mut JoinSet<()>, handle: impl Fn(TcpStream) -> F + Send + 'static) -> SocketAddr
where
    F: Future<Output = Option<()>> + Send + 'static,
{
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    servers.spawn(async move {
        let mut connections = JoinSet::new();
        while let Ok((socket, _)) = listener.accept().await {
            connections.spawn(handle(socket));
        }
    });
    address
}

async fn serve(socket: impl AsyncRead + AsyncWrite + Unpin + 'static, url: String, id_token: String) -> Option<()> {
    let service = service_fn(move |request| answer(request, url.clone(), id_token.clone()));
    auto::Builder::new(TokioExecutor::new()).serve_connection(TokioIo::new(socket), service).await.ok()
}

async fn answer(
    request: Request<Incoming>,
    url: String,
    id_token: String,
) -> Result<Response<Full<Bytes>>, Infallible> {
    let (head, body) = request.into_parts();
    let caller = head.headers.get("authorization").map_or("nobody".into(), |value| {
        let value = value.to_str().unwrap();
        let basic = value.strip_prefix("Basic ").map(|login| BASE64_STANDARD.decode(login).unwrap());
        basic.map_or(value.replace("Bearer ", ""), |login| String::from_utf8(login).unwrap())
    });
    let (code, body) = match head.uri.path() {
        "/.well-known/openid-configuration" => (200, json!({"token_endpoint": format!("{url}/token")})),
        "/token" => {
            let form = String::from_utf8(body.collect().await.unwrap().to_bytes().into()).unwrap();
            let has = |fields: [&str; 2]| fields.iter().all(|field| form.split('&').any(|given| given == *field));
            let is_known = caller == "by-header:s%26t" || has(["client_id=by-form", "client_secret=s%26t"]);
            if is_known && has(["grant_type=refresh_token", "refresh_token=first"]) {
                (200, json!({"access_token": "unused", "id_token": id_token, "refresh_token": "next"}))
            } else {
                (400, json!({"error": "invalid_grant"}))
            }
        }
        // The gateway says who has called, in the words of an API server that refuses a user.
        _ => {
            let message = format!("User \"{caller}\" cannot");
            (403, json!({"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": 403, "message": message}))
        }
    };
    let response = Response::builder().status(code).header("content-type", "application/json");
    Ok(response.body(body.to_string().into()).unwrap())
}
