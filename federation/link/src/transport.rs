//! A [`Pipe`] as the one gRPC stream of an HTTP/2 connection.

use std::{convert::Infallible, sync::Arc};

use federation_runtime::{client::dial, describe, pki::mutual::Client};
use futures::{StreamExt, TryStreamExt, stream};
use http::{Uri, uri::PathAndQuery};
use hyper::{body::Incoming, client, server, service::service_fn};
use hyper_util::rt::{TokioExecutor, TokioIo};
use parking_lot::Mutex;
use rustls::ClientConfig;
use tokio::{
    io::{AsyncRead, AsyncWrite},
    sync::{mpsc, oneshot},
    time::timeout,
};
use tokio_util::task::AbortOnDropHandle;
use tonic::{Status, Streaming, body::Body};
use tonic_prost::ProstCodec;

use crate::{
    error::{IDLE_TIMEOUT, LinkError},
    pipe::Pipe,
    wire::{Down, LARGEST_MESSAGE, METHOD, Up},
};

/// The send queue is long enough for a burst to share its frames. It is also what a peer that never reads can make us
/// hold.
const QUEUED_MESSAGES: usize = 8;
/// What an agent's connection takes ahead of its socket. A ping may have to wait behind that.
const UNSENT_BYTES: usize = 32 << 10;
const WINDOW_BYTES: u32 = 1 << 20;
/// The limit for a caller without a valid certificate, which has only a hello to send.
const ANONYMOUS_BYTES: u32 = 16 << 10;
const HEAD_BYTES: u32 = 8 << 10;

/// Where an agent finds the manager.
#[derive(Clone, PartialEq, Eq)]
pub struct Destination {
    server: Uri,
    proxy: Option<Uri>,
}

impl Destination {
    /// `address` is `HOST:PORT`. No error repeats the proxy's URL, which may hold a password.
    pub fn new(address: &str, proxy_url: Option<&str>) -> Result<Self, &'static str> {
        let is_bare = |server: &Uri| {
            let whole = server.host().zip(server.port_u16()).map(|(host, port)| format!("{host}:{port}"));
            whole.as_deref() == Some(address) && !address.starts_with(':') && server.port_u16() != Some(0)
        };
        let server = format!("https://{address}").parse().ok().filter(is_bare);
        let is_proxy = |url: &Uri| matches!(url.scheme_str(), Some("http" | "https" | "socks5"));
        let proxy = proxy_url.map(|url| url.parse().ok().filter(is_proxy));
        Ok(Self {
            server: server.ok_or("give the manager's address as HOST:PORT, such as federation.example.com:8444")?,
            proxy: proxy.map(|url| url.ok_or("give the proxy as an http, https or socks5 URL")).transpose()?,
        })
    }

    /// Connects to the manager, and returns the agent's end of the stream.
    pub async fn open(&self, tls: ClientConfig) -> Result<Pipe<Down, Up>, LinkError> {
        let route = self.proxy.as_ref().and_then(Uri::host).map(|proxy| format!("through the proxy {proxy}: "));
        let socket = dial(self.server.clone(), self.proxy.as_ref(), tls).await;
        let socket = socket.map_err(|cause| LinkError::Transport(format!("{}{cause}", route.unwrap_or_default())))?;
        let opening = async {
            let (mut sender, connection) = client::conn::http2::Builder::new(TokioExecutor::new())
                .initial_stream_window_size(WINDOW_BYTES)
                .initial_connection_window_size(WINDOW_BYTES)
                .max_send_buf_size(UNSENT_BYTES)
                .handshake(socket)
                .await
                .map_err(|error| LinkError::Transport(describe(&error)))?;
            let connection = AbortOnDropHandle::new(tokio::spawn(async { drop(connection.await) }));
            let service = tower::service_fn(move |request: http::Request<Body>| sender.send_request(request));
            let mut grpc = tonic::client::Grpc::with_origin(service, self.server.clone())
                .max_decoding_message_size(LARGEST_MESSAGE);
            let (outgoing, mut queue) = mpsc::channel(QUEUED_MESSAGES);
            let request = tonic::Request::new(stream::poll_fn(move |context| queue.poll_recv(context)));
            let response = grpc.streaming(request, PathAndQuery::from_static(METHOD), ProstCodec::default()).await;
            Ok(pipe(response.map_err(link_error)?.into_inner(), outgoing, connection))
        };
        timeout(IDLE_TIMEOUT, opening).await.unwrap_or(Err(LinkError::OpenTimedOut))
    }
}

/// Returns the manager's end, once the caller has opened its stream. It sets no deadline.
pub async fn accept(
    socket: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
    client: &Client,
) -> Option<Pipe<Up, Down>> {
    let (window, largest) = if matches!(client, Client::Valid(_)) {
        (WINDOW_BYTES, LARGEST_MESSAGE)
    } else {
        (ANONYMOUS_BYTES, ANONYMOUS_BYTES as usize)
    };
    let (hand_over, handed_over) = oneshot::channel();
    let hand_over = Arc::new(Mutex::new(Some(hand_over)));
    let service = service_fn(move |request: http::Request<Incoming>| {
        let mut hand_over = hand_over.lock().take().filter(|_| request.uri().path() == METHOD);
        let open = tower::service_fn(move |request: tonic::Request<Streaming<Up>>| {
            let (outgoing, mut queue) = mpsc::channel::<Down>(QUEUED_MESSAGES);
            let taken = hand_over.take().and_then(|taker| taker.send((request.into_inner(), outgoing)).ok());
            let messages = stream::poll_fn(move |context| queue.poll_recv(context)).map(Ok);
            let refusal = || Status::unimplemented(format!("a connection carries one call of {METHOD}"));
            std::future::ready(taken.map(|()| tonic::Response::new(messages)).ok_or_else(refusal))
        });
        let mut grpc = tonic::server::Grpc::new(ProstCodec::default()).max_decoding_message_size(largest);
        async move { Ok::<_, Infallible>(grpc.streaming(open, request).await) }
    });
    let connection = server::conn::http2::Builder::new(TokioExecutor::new())
        .max_concurrent_streams(1)
        .max_header_list_size(HEAD_BYTES)
        .initial_stream_window_size(window)
        .initial_connection_window_size(WINDOW_BYTES)
        .serve_connection(TokioIo::new(socket), service);
    let connection = AbortOnDropHandle::new(tokio::spawn(async { drop(connection.await) }));
    let (incoming, outgoing) = handed_over.await.ok()?;
    Some(pipe(incoming, outgoing, connection))
}

fn pipe<In: Send + 'static, Out>(
    messages: Streaming<In>,
    outgoing: mpsc::Sender<Out>,
    connection: AbortOnDropHandle<()>,
) -> Pipe<In, Out> {
    // The stream ends only with the connection, so that whoever waits for its end knows that a last message has left.
    let incoming = messages.map_err(link_error).chain(stream::once(connection).filter_map(async |_| None));
    Pipe { incoming: incoming.boxed(), outgoing }
}

/// Converts a gRPC status. Its text may come from the other end, so it is cleaned and bounded.
fn link_error(status: Status) -> LinkError {
    let text = std::error::Error::source(&status).map_or_else(|| status.message().into(), describe);
    if text.contains("close_notify") {
        return LinkError::Transport("the other end has closed the connection".into());
    }
    LinkError::Transport(text.chars().filter(|letter| !letter.is_control()).take(300).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_is_a_host_and_a_port_and_nothing_else() {
        for good in ["host.example.com:443", "10.0.0.1:8444", "[::1]:8444"] {
            assert!(Destination::new(good, Some("http://user:secret@proxy:3128")).is_ok(), "{good}");
        }
        for bad in ["", "host", ":8444", "host:0", "host:70000", "https://host:1", "host:1/path", "me@host:1", "::1:1"]
        {
            assert!(Destination::new(bad, None).is_err(), "{bad}");
        }
        assert!(["proxy:3128", "ftp://proxy", ""].iter().all(|bad| Destination::new("host:1", Some(bad)).is_err()));
    }
}
