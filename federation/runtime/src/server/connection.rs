//! One client's connection, from the handshake to its end.

use std::{convert::Infallible, pin::Pin, pin::pin, sync::Arc, time::Duration};

use futures::future::BoxFuture;
use hyper::{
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

use super::{Request, Response};

/// For the handshake and the head of the first request together.
const FIRST_REQUEST: Duration = Duration::from_secs(10);
/// Go's clients let go after 90 s. Closing before them could lose a request that is already on its way.
const IDLE: Duration = Duration::from_secs(120);
const DRAIN: Duration = Duration::from_secs(5);
/// Room for a token that lists many groups.
const MAX_HEAD_BYTES: u32 = 32 << 10;
const MAX_STREAMS: u32 = 100;
const WINDOW_BYTES: u32 = 128 << 10;

pub(super) type Handler = Arc<dyn Fn(Request) -> BoxFuture<'static, Response> + Send + Sync>;

/// What a connection is doing. The least in this order is the one that will be missed least.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Activity {
    busy: bool,
    since: Instant,
    /// How long it may stay idle.
    patience: Duration,
    requests: usize,
}

impl Activity {
    pub fn new() -> Self {
        Self { busy: false, since: Instant::now(), patience: FIRST_REQUEST, requests: 0 }
    }
}

struct Answering(Arc<Mutex<Activity>>);

impl Answering {
    fn begin(activity: Arc<Mutex<Activity>>) -> Self {
        let answering = Self(activity);
        answering.count(1);
        answering
    }

    fn count(&self, change: isize) {
        let mut activity = self.0.lock();
        let requests = activity.requests.saturating_add_signed(change);
        *activity = Activity { busy: requests > 0, since: Instant::now(), patience: IDLE, requests };
    }
}

impl Drop for Answering {
    fn drop(&mut self) {
        self.count(-1);
    }
}

pub(super) struct Connection {
    pub handler: Handler,
    pub activity: Arc<Mutex<Activity>>,
    /// Asks it to finish the requests that it has, and to take no more.
    pub retire: CancellationToken,
}

impl Connection {
    pub async fn serve(self, socket: TcpStream, tls: Option<TlsAcceptor>) {
        // Without it answers are only slower.
        let _ = socket.set_nodelay(true);
        let Some(tls) = tls else { return self.speak(socket, false).await };
        match self.retire.run_until_cancelled(timeout(FIRST_REQUEST, tls.accept(socket))).await {
            Some(Ok(Ok(stream))) => {
                let http2 = stream.get_ref().1.alpn_protocol() == Some(b"h2");
                self.speak(stream, http2).await;
            }
            Some(Ok(Err(error))) => tracing::debug!(%error, "a TLS handshake failed"),
            _ => {}
        }
    }

    fn speak(&self, stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static, http2: bool) -> BoxFuture<'_, ()> {
        let (handler, activity) = (self.handler.clone(), self.activity.clone());
        let service = service_fn(move |request: Request| -> BoxFuture<'static, Result<Response, Infallible>> {
            let (answering, response) = (Answering::begin(activity.clone()), handler(request));
            Box::pin(async move {
                let _answering = answering;
                Ok(response.await)
            })
        });
        if http2 {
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

    async fn drive<C: Future>(&self, connection: C, wind_down: fn(Pin<&mut C>)) {
        let mut connection = pin!(connection);
        tokio::select! {
            biased;
            _ = &mut connection => return,
            () = self.retire.cancelled() => {}
            () = self.idle() => {}
        }
        wind_down(connection.as_mut());
        let _ = timeout(DRAIN, connection).await;
    }

    async fn idle(&self) {
        loop {
            let Activity { busy, since, patience, .. } = *self.activity.lock();
            let idle_at = since + patience;
            match idle_at <= Instant::now() {
                true if !busy => return,
                true => sleep_until(Instant::now() + IDLE).await,
                false => sleep_until(idle_at).await,
            }
        }
    }
}
