//! One client's connection, from the handshake to its end.

use std::{
    pin::{Pin, pin},
    sync::Arc,
    time::Duration,
};

use axum::Router;
use futures::future::BoxFuture;
use http::{Request, Version};
use hyper::{
    body::Incoming,
    server::conn::{http1, http2},
    service::service_fn,
};
use hyper_util::rt::{TokioExecutor, TokioIo};
use parking_lot::Mutex;
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::TcpStream,
    time::{Instant, sleep_until, timeout},
};
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;
use tower::ServiceExt;

/// The deadline for the TLS handshake and the head of the first request together.
const FIRST_REQUEST_TIMEOUT: Duration = Duration::from_secs(10);
/// Go's clients close an idle connection after 90 s. Closing before them could lose a request that is already on its
/// way.
const IDLE_TIMEOUT: Duration = Duration::from_secs(120);
const DRAIN_TIMEOUT: Duration = Duration::from_secs(5);
/// The limit on a request's head leaves room for a token that lists many groups.
const MAX_HEAD_BYTES: u32 = 32 << 10;
const MAX_STREAMS: u32 = 100;
const WINDOW_BYTES: u32 = 128 << 10;

/// What a connection is doing. The order puts first the connection that would be missed least.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Activity {
    busy: bool,
    since: Instant,
    /// How long the connection may stay idle.
    idle_timeout: Duration,
    requests: usize,
}

impl Activity {
    pub fn new() -> Self {
        Self { busy: false, since: Instant::now(), idle_timeout: FIRST_REQUEST_TIMEOUT, requests: 0 }
    }
}

/// Counts a request as in flight until this is dropped.
struct InFlight(Arc<Mutex<Activity>>);

impl InFlight {
    fn begin(activity: Arc<Mutex<Activity>>) -> Self {
        let in_flight = Self(activity);
        in_flight.count(1);
        in_flight
    }

    fn count(&self, change: isize) {
        let mut activity = self.0.lock();
        let requests = activity.requests.saturating_add_signed(change);
        *activity = Activity { busy: requests > 0, since: Instant::now(), idle_timeout: IDLE_TIMEOUT, requests };
    }
}

impl Drop for InFlight {
    fn drop(&mut self) {
        self.count(-1);
    }
}

pub(super) struct Connection {
    pub router: Router,
    pub activity: Arc<Mutex<Activity>>,
    /// Asks the connection to finish the requests that it has, and to take no more.
    pub shutdown: CancellationToken,
}

impl Connection {
    pub async fn serve(self, socket: TcpStream, tls: Option<TlsAcceptor>) {
        // If this fails, responses are only slower.
        let _ = socket.set_nodelay(true);
        let Some(tls) = tls else { return self.serve_http(socket, Version::HTTP_11).await };
        match self.shutdown.run_until_cancelled(timeout(FIRST_REQUEST_TIMEOUT, tls.accept(socket))).await {
            Some(Ok(Ok(stream))) => {
                let is_http2 = stream.get_ref().1.alpn_protocol() == Some(b"h2");
                self.serve_http(stream, if is_http2 { Version::HTTP_2 } else { Version::HTTP_11 }).await;
            }
            Some(Ok(Err(error))) => tracing::debug!(%error, "a TLS handshake failed"),
            _ => {}
        }
    }

    fn serve_http(
        &self,
        stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
        version: Version,
    ) -> BoxFuture<'_, ()> {
        let (router, activity) = (self.router.clone(), self.activity.clone());
        let service = service_fn(move |request: Request<Incoming>| {
            let (in_flight, response) = (InFlight::begin(activity.clone()), router.clone().oneshot(request));
            async move {
                let _in_flight = in_flight;
                response.await
            }
        });
        if version == Version::HTTP_2 {
            let connection = http2::Builder::new(TokioExecutor::new())
                .max_concurrent_streams(MAX_STREAMS)
                .max_header_list_size(MAX_HEAD_BYTES)
                .initial_connection_window_size(WINDOW_BYTES)
                .initial_stream_window_size(WINDOW_BYTES)
                .serve_connection(TokioIo::new(stream), service);
            Box::pin(self.drive(connection, http2::Connection::graceful_shutdown))
        } else {
            let connection = http1::Builder::new()
                .header_read_timeout(None)
                .max_buf_size(MAX_HEAD_BYTES as usize)
                .serve_connection(TokioIo::new(stream), service);
            Box::pin(self.drive(connection, http1::Connection::graceful_shutdown))
        }
    }

    async fn drive<C: Future>(&self, connection: C, shut_down: fn(Pin<&mut C>)) {
        let mut connection = pin!(connection);
        tokio::select! {
            biased;
            _ = &mut connection => return,
            () = self.shutdown.cancelled() => {}
            () = self.idle() => {}
        }
        shut_down(connection.as_mut());
        let _ = timeout(DRAIN_TIMEOUT, connection).await;
    }

    async fn idle(&self) {
        loop {
            let Activity { busy, since, idle_timeout, .. } = *self.activity.lock();
            let idle_at = since + idle_timeout;
            match idle_at <= Instant::now() {
                true if !busy => return,
                true => sleep_until(Instant::now() + IDLE_TIMEOUT).await,
                false => sleep_until(idle_at).await,
            }
        }
    }
}
