//! A reverse proxy in front of an API server that records requests and injects faults.

mod certificate;
mod connection;
mod exchange;
mod request;
mod rule;

use std::net::Ipv4Addr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use federation_sandbox::Access;
use http::Version;
use parking_lot::Mutex;
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

pub use self::certificate::Certificate;
pub use self::request::Request;
pub use self::rule::{Rule, RuleBuilder};
use crate::eventually;
use crate::transport::{self, Transport};

/// A running relay, which speaks HTTP/2 and HTTP/1.1 under a certificate authority of its own.
///
/// It runs on the runtime that started it, so a test must not block that. Dropping it closes its port and connections.
pub struct Relay {
    access: Access,
    shared: Arc<Shared>,
    _server: AbortOnDropHandle<()>,
}

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    Open,
    Refusing,
    Frozen,
}

struct Shared {
    upstream: Transport,
    upstream_url: String,
    mode: watch::Sender<Mode>,
    /// Cancelled, and replaced, to cut the connections that are open at that moment.
    cut: Mutex<CancellationToken>,
    rules: Mutex<Vec<Rule>>,
    record: Mutex<Record>,
    open_connections: AtomicUsize,
    total_connections: AtomicUsize,
}

#[derive(Default)]
struct Record {
    requests: Vec<Request>,
    forgotten: usize,
    bookkeeping: Vec<Request>,
}

impl Relay {
    pub async fn start(upstream: &Access) -> Self {
        Self::start_with(upstream, Certificate::Valid).await
    }

    pub async fn start_with(upstream: &Access, certificate: Certificate) -> Self {
        let (ca_pem, acceptor) = certificate.issue();
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.expect("loopback has a free port");
        let url = format!("https://{}", listener.local_addr().expect("the listener is bound"));
        let shared = Arc::new(Shared {
            // On one HTTP/2 connection, all callers' watches together would run into the server's limit on streams.
            upstream: transport::connect(upstream, Version::HTTP_11),
            upstream_url: upstream.url.clone(),
            mode: watch::Sender::new(Mode::Open),
            cut: Mutex::default(),
            rules: Mutex::default(),
            record: Mutex::default(),
            open_connections: AtomicUsize::default(),
            total_connections: AtomicUsize::default(),
        });
        let server = tokio::spawn(connection::accept(listener, acceptor, shared.clone()));
        Self { access: Access { url, ca_pem, ..upstream.clone() }, shared, _server: AbortOnDropHandle::new(server) }
    }

    /// The relay's URL and authority, with the name and token of the server behind it.
    pub fn access(&self) -> &Access {
        &self.access
    }

    /// Begins a rule for the requests that `matches` accepts. Where several rules apply, the oldest wins.
    pub fn on(&self, matches: impl Fn(&Request) -> bool + Send + Sync + 'static) -> RuleBuilder<'_> {
        RuleBuilder::new(&self.shared.rules, Box::new(matches))
    }

    /// Cuts the open connections, watches included, and resets each new one.
    pub fn refuse(&self) {
        self.shared.mode.send_replace(Mode::Refusing);
        self.cut_connections();
    }

    /// Accepts connections but moves no byte on any, so that even handshakes and pings go unanswered.
    pub fn freeze(&self) {
        self.shared.mode.send_replace(Mode::Frozen);
    }

    /// Ends a refusal or a freeze, and lifts every rule. What was held goes on if its caller still waits.
    pub fn resume(&self) {
        self.shared.rules.lock().drain(..).for_each(|rule| rule.lift());
        self.shared.mode.send_replace(Mode::Open);
    }

    /// Cuts the open connections, once.
    pub fn cut_connections(&self) {
        std::mem::take(&mut *self.shared.cut.lock()).cancel();
    }

    pub fn open_connections(&self) -> usize {
        self.shared.open_connections.load(Ordering::SeqCst)
    }

    /// Every connection so far, refused ones included.
    pub fn total_connections(&self) -> usize {
        self.shared.total_connections.load(Ordering::SeqCst)
    }

    /// The requests since the start or [`forget_requests`](Self::forget_requests), in order of arrival.
    pub fn requests(&self) -> Vec<Request> {
        self.requests_where(|_| true)
    }

    pub fn requests_where(&self, matches: impl Fn(&Request) -> bool) -> Vec<Request> {
        let record = self.shared.record.lock();
        record.requests[record.forgotten..].iter().filter(|request| matches(request)).cloned().collect()
    }

    /// The requests that write, heartbeats aside.
    pub fn writes(&self) -> Vec<Request> {
        self.requests_where(|request| request.is_write() && !request.is_heartbeat())
    }

    pub fn forget_requests(&self) {
        let mut record = self.shared.record.lock();
        record.forgotten = record.requests.len();
        record.bookkeeping.clear();
    }

    /// An agent's writes of its own Secrets. No rule strikes them, and they are on no other record.
    pub fn agent_state_writes(&self) -> Vec<Request> {
        let record = self.shared.record.lock();
        record.bookkeeping.iter().filter(|request| request.is_write() && !request.is_heartbeat()).cloned().collect()
    }

    /// Waits until a request that `matches` is on record, and returns the first.
    pub async fn wait_for_request(&self, matches: impl Fn(&Request) -> bool) -> Request {
        let what = format!("the relay to {} sees the expected request", self.access.name);
        let requests = eventually(&what, async || self.requests(), |requests| requests.iter().any(&matches)).await;
        requests.into_iter().find(matches).expect("the wait ended on a match")
    }
}
