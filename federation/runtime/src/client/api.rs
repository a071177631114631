//! The handle to one API server. Calls have deadlines and share one connection. Large calls and watches use others.

use std::{
    pin::pin,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use bytes::Bytes;
use governor::{DefaultDirectRateLimiter, Quota, RateLimiter};
use http_body_util::{BodyExt, Limited};
use k8s_openapi::jiff::fmt::rfc2822::DateTimeParser;
use parking_lot::Mutex;
use tokio::time::{Instant, timeout};
use tower::ServiceExt;

use super::{
    bulk::{LARGE_BYTES, LONGEST_WRITE, Transfers},
    deadline::Deadline,
    dialer::{Dialer, Pool, Protocol, ResponseBody},
    error::{ApiError, describe},
    limiter::Limiter,
    options::ClientOptions,
    request::Request,
};

/// How long a call may go without progress. Admission webhooks get 10 s each by default, and their refusal is worth
/// having.
pub const REQUEST_DEADLINE: Duration = Duration::from_secs(20);
/// An API server allows 100 streams on a connection by default, and a watch keeps its stream.
const WATCHES_PER_CONNECTION: usize = 80;
const MAX_RESPONSE_BYTES: usize = 512 << 20;

/// A handle to one API server. Its connections close when the last clone goes.
#[derive(Clone)]
pub struct Api(Arc<Inner>);

struct Inner {
    dialer: Dialer,
    calls: Pool,
    /// Large calls have a connection of their own, so that no probe and no small call waits behind their bytes.
    large_calls: OnceLock<Pool>,
    transfers: Arc<Transfers>,
    watches: Mutex<Vec<Arc<Pool>>>,
    /// Whether the last response to a call came over HTTP/2.
    speaks_http2: AtomicBool,
    limiter: Limiter,
    large_limiter: Limiter,
    rate: Option<DefaultDirectRateLimiter>,
    options: ClientOptions,
}

impl Api {
    pub fn new(dialer: Dialer) -> Self {
        Self::with_options(dialer, ClientOptions::default())
    }

    pub fn with_options(dialer: Dialer, options: ClientOptions) -> Self {
        let quota = options.limits.rate.map(|rate| Quota::per_second(rate.qps).allow_burst(rate.burst));
        let limiter = || Limiter::adaptive(options.limits.workers).with_budget(options.budget.clone());
        Self(Arc::new(Inner {
            calls: dialer.pool(Protocol::Negotiated),
            large_calls: OnceLock::new(),
            transfers: Arc::default(),
            dialer,
            watches: Mutex::default(),
            speaks_http2: AtomicBool::new(false),
            limiter: limiter(),
            // With one call at a time, the link would be idle while each waits for its answer.
            large_limiter: limiter().at_least(2),
            rate: quota.map(RateLimiter::direct),
            options,
        }))
    }

    pub(crate) fn options(&self) -> &ClientOptions {
        &self.0.options
    }

    /// Returns the limiter of concurrent calls, which adapts to the server's responses to [`Api::send`].
    pub fn limiter(&self) -> &Limiter {
        &self.0.limiter
    }

    /// Returns the limiter for work whose calls carry [`LARGE_BYTES`] or more.
    pub fn large_limiter(&self) -> &Limiter {
        &self.0.large_limiter
    }

    /// Waits until a large call could begin. Whoever waits here first need not hold the call's body meanwhile.
    pub async fn room_for_large_call(&self) {
        self.0.transfers.room().await;
    }

    /// Makes a call and returns the body of a successful answer.
    pub async fn send(&self, request: Request) -> Result<Bytes, ApiError> {
        let path = request.path().to_owned();
        match self.send_undiagnosed(request).await {
            Err(error) => Err(self.diagnose(&path, error).await),
            answer => answer,
        }
    }

    /// Like [`Api::send`], but does not ask discovery about a 404.
    pub(crate) async fn send_undiagnosed(&self, mut request: Request) -> Result<Bytes, ApiError> {
        if let Some(rate) = &self.0.rate {
            rate.until_ready().await;
        }
        if request.bytes >= LARGE_BYTES {
            // This is boxed, since every small call would otherwise have room for it.
            return Box::pin(self.send_large(request)).await;
        }
        if request.is_write() {
            // The server gives up just before we do, so a write that timed out does not land much later.
            request = request.query("timeout", &format!("{}s", REQUEST_DEADLINE.as_secs() - 1));
        }
        let (started, deadline) = (Instant::now(), Deadline::without_progress(REQUEST_DEADLINE));
        let outcome = self.call(&self.0.calls, request, &deadline, |_| deadline.note_progress()).await;
        self.0.limiter.observe(started, outcome.as_ref().err().and_then(ApiError::code));
        outcome
    }

    /// Makes a large call once the link has room.
    async fn send_large(&self, mut request: Request) -> Result<Bytes, ApiError> {
        let (is_write, mut least) = (request.is_write(), Duration::ZERO);
        if is_write {
            // The server's timeout counts the upload, so it is the longest there is. The server still gives up first.
            request = request.query("timeout", &format!("{}s", LONGEST_WRITE.as_secs()));
            least = LONGEST_WRITE + Duration::from_secs(1);
        }
        let deadline = move || Deadline::without_progress(REQUEST_DEADLINE).once_begun_at_least(least);
        let admitted = self.0.transfers.admit(request.bytes, deadline).await;
        let transfer = &admitted.0;
        request.transfer = Some(transfer.clone());
        let pool = self.0.large_calls.get_or_init(|| self.0.dialer.pool_for_large_calls());
        let outcome = self.call(pool, request, &transfer.deadline, |bytes| transfer.advance(bytes)).await;
        self.0.large_limiter.observe(transfer.crossed_at(), outcome.as_ref().err().and_then(ApiError::code));
        outcome.map_err(|error| if is_write { transfer.explain(error) } else { error })
    }

    /// Makes a call that must not wait behind others, such as a probe or the renewal of a lock. The rate limit does not
    /// apply, and discovery is not asked about a 404.
    pub async fn send_within(&self, request: Request, deadline: Duration) -> Result<Bytes, ApiError> {
        self.call(&self.0.calls, request, &Deadline::fixed(deadline), |_| ()).await
    }

    /// Makes a call on `pool`. `received` is told the size of each piece of the answer.
    async fn call(
        &self,
        pool: &Pool,
        request: Request,
        deadline: &Deadline,
        received: impl Fn(usize),
    ) -> Result<Bytes, ApiError> {
        let is_write = request.is_write();
        // The future is pinned here, or each function that it is passed to would hold room for it twice.
        let exchange = pin!(async move {
            let response = open(pool, request).await?;
            let speaks_http2 = response.version() == http::Version::HTTP_2;
            if self.0.speaks_http2.swap(speaks_http2, Ordering::Relaxed) && !speaks_http2 {
                // The watches' pools speak only HTTP/2, so they can no longer connect. Each watch takes a new pool at
                // its next try.
                self.0.watches.lock().clear();
            }
            let pieces = response.into_body().map_frame(move |frame| {
                received(frame.data_ref().map_or(0, Bytes::len));
                frame
            });
            read(pieces).await
        });
        let call = deadline.bound(exchange);
        if is_write { self.0.options.fence.pass(call).await } else { call.await }
    }

    /// The Unix time by the server's clock, if it answers in time and with a `Date` header. A refusal has one too.
    pub async fn server_time(&self, deadline: Duration) -> Option<i64> {
        let request = Request::get("/version").into_http().ok()?;
        let response = timeout(deadline, self.0.calls.clone().oneshot(request)).await.ok()?.ok()?;
        Some(DateTimeParser::new().parse_timestamp(response.headers().get(http::header::DATE)?).ok()?.as_second())
    }

    /// Reads one object. `None` means that the server confirmed its absence.
    pub async fn find(&self, request: Request) -> Result<Option<Bytes>, ApiError> {
        match self.send(request).await {
            Ok(object) => Ok(Some(object)),
            Err(error) if error.is_absent() => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// Returns a pool with room for one more watch. The watch counts against the pool until the caller drops the
    /// handle.
    pub(crate) fn watch_client(&self) -> Arc<Pool> {
        let mut clients = self.0.watches.lock();
        if let Some(client) = clients.iter().find(|client| Arc::strong_count(client) <= WATCHES_PER_CONNECTION) {
            return client.clone();
        }
        let protocol = if self.0.speaks_http2.load(Ordering::Relaxed) { Protocol::Http2 } else { Protocol::Negotiated };
        let client = Arc::new(self.0.dialer.pool(protocol));
        clients.push(client.clone());
        client
    }
}

/// Sends a request on `client`, and returns the whole body of a successful response.
pub(crate) async fn fetch(client: &Pool, request: Request, deadline: Duration) -> Result<Bytes, ApiError> {
    within(deadline, pin!(async { read(open(client, request).await?.into_body()).await })).await
}

/// Sends a request and returns a successful answer, with its body unread.
pub(crate) async fn open(client: &Pool, request: Request) -> Result<http::Response<ResponseBody>, ApiError> {
    let request = request.into_http()?;
    let (uri, is_read) = (request.uri().clone(), request.method().is_safe());
    let response = client.clone().oneshot(request).await?;
    if response.status().is_success() {
        return Ok(response);
    }
    let (head, body) = response.into_parts();
    let refusal = ApiError::refusal(head.status, &read(body).await?).with_headers(&head.headers);
    let refusal = refusal.with_absence_of(uri.path());
    Err(if is_read { refusal.redact_read(uri.path()) } else { refusal })
}

/// Fails with [`ApiError::Deadline`] if `call` takes longer than `deadline`.
pub(crate) async fn within<T>(
    deadline: Duration,
    call: impl Future<Output = Result<T, ApiError>>,
) -> Result<T, ApiError> {
    timeout(deadline, call).await.unwrap_or(Err(ApiError::Deadline(deadline)))
}

async fn read(body: impl hyper::body::Body<Data = Bytes, Error = kube::Error>) -> Result<Bytes, ApiError> {
    let collected = Limited::new(body, MAX_RESPONSE_BYTES).collect().await;
    Ok(collected.map_err(|error| ApiError::Transport(describe(error.as_ref())))?.to_bytes())
}
