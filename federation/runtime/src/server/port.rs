//! A listening socket that follows its settings.

use std::{sync::Arc, time::Duration};

use axum::Router;
use parking_lot::Mutex;
use rustls::{ServerConfig, server::ResolvesServerCert};
use tokio::{
    net::{TcpListener, TcpStream},
    sync::watch,
    task::{AbortHandle, JoinSet},
    time::sleep,
};
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;

use super::{
    address::Address,
    connection::{Activity, Connection},
};
use crate::backoff::Backoff;

const MAX_CONNECTIONS: usize = 128;
const RETRY: Backoff = Backoff { first: Duration::from_millis(100), longest: Duration::from_secs(5) };

/// The settings that may change while a port is open.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Binding {
    pub address: Address,
    /// Whether to offer HTTP/2, which is done under TLS only.
    pub http2: bool,
}

pub struct Port {
    /// The name of the port in the log.
    pub name: &'static str,
    /// With certificates, the port speaks TLS.
    pub certificates: Option<Arc<dyn ResolvesServerCert>>,
    /// Is called with the reason why the port cannot listen, and with `None` once it can.
    pub report_trouble: Box<dyn Fn(Option<String>) + Send + Sync>,
}

#[derive(Default)]
struct Connections {
    tasks: JoinSet<()>,
    open: Vec<(AbortHandle, Arc<Mutex<Activity>>)>,
}

impl Port {
    /// Serves until `stop`, and then lets requests in flight finish for a few seconds.
    ///
    /// An address that cannot be bound is reported and tried again. `router_for` is called for each binding, and its
    /// handlers must bound the time that they take.
    pub async fn serve<Settings>(
        self,
        mut settings: watch::Receiver<Settings>,
        binding_of: impl Fn(&Settings) -> Binding,
        router_for: impl Fn(Binding) -> Router,
        stop: &CancellationToken,
    ) {
        let (mut connections, mut listener) = (Connections::default(), None);
        let mut binding = binding_of(&settings.borrow_and_update());
        loop {
            let (shutdown, router) = (stop.child_token(), router_for(binding));
            let changed = async {
                match settings.wait_for(|now| binding_of(now) != binding).await.map(|now| binding_of(&now)).ok() {
                    Some(next) => next,
                    None => std::future::pending().await,
                }
            };
            let next = tokio::select! {
                () = stop.cancelled() => break,
                () = self.listen(binding, &mut listener, &mut connections, router, &shutdown) => break,
                next = changed => next,
            };
            shutdown.cancel();
            (self.report_trouble)(None);
            if next.address != binding.address && listener.take().is_some() {
                tracing::info!(port = self.name, "stopped listening on {}", binding.address);
            }
            binding = next;
        }
        drop(listener);
        while connections.tasks.join_next().await.is_some() {}
    }

    /// Binds the address if need be, and accepts connections. It never returns.
    async fn listen(
        &self,
        binding: Binding,
        listener: &mut Option<TcpListener>,
        connections: &mut Connections,
        router: Router,
        shutdown: &CancellationToken,
    ) {
        let tls = self.certificates.clone().map(|certificates| acceptor(certificates, binding)).transpose();
        let Ok(tls) = tls.inspect_err(|error| tracing::error!(port = self.name, %error, "cannot set up TLS")) else {
            return std::future::pending().await;
        };
        let listener = match listener {
            Some(listener) => listener,
            None => listener.insert(self.bind(binding.address).await),
        };
        connections.accept(self.name, listener, tls, router, shutdown).await;
    }

    async fn bind(&self, address: Address) -> TcpListener {
        let mut failures = 0u32;
        loop {
            match address.bind().await {
                Ok(Some(listener)) => {
                    let bound = listener.local_addr().map_or(address, Address::At);
                    tracing::info!("serving {} on {bound}", self.name);
                    (self.report_trouble)(None);
                    return listener;
                }
                Ok(None) => std::future::pending().await,
                // The failure is reported about every five minutes.
                Err(error) if failures.is_multiple_of(64) => {
                    let failure =
                        format!("cannot serve {} on {address}: {error}; free the port or choose another", self.name);
                    tracing::warn!("{failure}");
                    (self.report_trouble)(Some(failure));
                }
                Err(_) => {}
            }
            failures = failures.wrapping_add(1);
            sleep(RETRY.after(failures)).await;
        }
    }
}

/// Serves plain HTTP on a socket that is bound already, until the future is dropped.
pub async fn serve_plain(listener: TcpListener, router: Router) {
    Connections::default().accept("HTTP", &listener, None, router, &CancellationToken::new()).await;
}

impl Connections {
    /// Accepts connections. It never returns.
    async fn accept(
        &mut self,
        port: &str,
        listener: &TcpListener,
        tls: Option<TlsAcceptor>,
        router: Router,
        shutdown: &CancellationToken,
    ) {
        loop {
            match listener.accept().await {
                Ok((socket, _)) => self.add(socket, tls.clone(), router.clone(), shutdown.clone()),
                // Most likely the process has run out of file descriptors, and trying again at once would spin.
                Err(error) => {
                    tracing::warn!(port, %error, "cannot accept a connection");
                    sleep(Duration::from_secs(1)).await;
                }
            }
        }
    }

    /// Serves a new connection. At the limit, the least active one is closed, so that silent clients cannot lock out a
    /// liveness probe.
    fn add(&mut self, socket: TcpStream, tls: Option<TlsAcceptor>, router: Router, shutdown: CancellationToken) {
        while self.tasks.try_join_next().is_some() {}
        self.open.retain(|(task, _)| !task.is_finished());
        if self.open.len() >= MAX_CONNECTIONS
            && let Some((least_active, _)) =
                self.open.iter().enumerate().min_by_key(|(_, (_, activity))| *activity.lock())
        {
            self.open.swap_remove(least_active).0.abort();
        }
        let activity = Arc::new(Mutex::new(Activity::new()));
        let connection = Connection { router, activity: activity.clone(), shutdown };
        self.open.push((self.tasks.spawn(connection.serve(socket, tls)), activity));
    }
}

fn acceptor(certificates: Arc<dyn ResolvesServerCert>, binding: Binding) -> Result<TlsAcceptor, rustls::Error> {
    let mut config = ServerConfig::builder_with_provider(crate::pki::mutual::provider())
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_cert_resolver(certificates);
    config.alpn_protocols = binding.http2.then(|| b"h2".to_vec()).into_iter().chain([b"http/1.1".to_vec()]).collect();
    // A resumed session would go on vouching for a certificate that has been replaced.
    config.session_storage = Arc::new(rustls::server::NoServerSessionStorage {});
    config.send_tls13_tickets = 0;
    Ok(Arc::new(config).into())
}

#[cfg(test)]
mod tests {
    use std::net::SocketAddr;

    use http::StatusCode;
    use tokio::{
        io::{AsyncReadExt, AsyncWriteExt},
        sync::Semaphore,
        task::JoinHandle,
    };

    use super::*;
    use crate::server::{Request, text};

    struct Server {
        address: SocketAddr,
        stop: CancellationToken,
        /// A request for `/slow` adds a permit to the first, and then waits for one from the second.
        slow: Arc<(Semaphore, Semaphore)>,
        task: JoinHandle<()>,
    }

    impl Server {
        fn start() -> Self {
            let address = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
            let (stop, slow) = (CancellationToken::new(), Arc::new((Semaphore::new(0), Semaphore::new(0))));
            let (stopped, gates) = (stop.clone(), slow.clone());
            let answer = move |request: Request| {
                let gates = gates.clone();
                async move {
                    if request.uri() == "/slow" {
                        gates.0.add_permits(1);
                        gates.1.acquire().await.unwrap().forget();
                    }
                    text(StatusCode::OK, "done")
                }
            };
            let task = tokio::spawn(async move {
                let settings = watch::channel(Binding { address: Address::At(address), http2: false }).1;
                let port = Port { name: "test", certificates: None, report_trouble: Box::new(drop) };
                port.serve(settings, |binding| *binding, |_| Router::new().fallback(answer.clone()), &stopped).await;
            });
            Self { address, stop, slow, task }
        }

        async fn send(&self, bytes: &str) -> TcpStream {
            loop {
                if let Ok(mut socket) = TcpStream::connect(self.address).await {
                    socket.write_all(bytes.as_bytes()).await.unwrap();
                    return socket;
                }
                tokio::task::yield_now().await;
            }
        }

        async fn get(&self, path: &str) -> TcpStream {
            self.send(&format!("GET {path} HTTP/1.1\r\nConnection: close\r\n\r\n")).await
        }
    }

    /// All that arrives until the server hangs up.
    async fn rest(mut socket: TcpStream) -> String {
        let mut text = Vec::new();
        let _ = tokio::time::timeout(Duration::from_secs(30), socket.read_to_end(&mut text)).await.unwrap();
        String::from_utf8(text).unwrap()
    }

    #[tokio::test]
    async fn silent_clients_make_way_and_a_stop_lets_answers_finish() {
        let server = Server::start();
        let slow = server.get("/slow").await;
        server.slow.0.acquire().await.unwrap().forget();
        let mut silent = Vec::new();
        for _ in 0..MAX_CONNECTIONS {
            silent.push(server.send("").await);
        }
        assert!(rest(server.get("/").await).await.ends_with("done"));
        // Long before its own deadline would have ended it.
        assert_eq!(tokio::time::timeout(Duration::from_secs(5), rest(silent.remove(0))).await.unwrap(), "");

        server.stop.cancel();
        assert_eq!(rest(silent.pop().unwrap()).await, "");
        assert!(!server.task.is_finished());
        server.slow.1.add_permits(1);
        assert!(rest(slow).await.ends_with("done"));
        server.task.await.unwrap();
    }

    #[tokio::test]
    async fn newcomers_displace_kept_connections_and_not_each_other() {
        let (server, mut kept) = (Server::start(), Vec::new());
        for _ in 0..MAX_CONNECTIONS {
            let mut socket = server.send("GET / HTTP/1.1\r\n\r\n").await;
            socket.read_u8().await.unwrap();
            kept.push(socket);
        }
        let mut first = server.send("").await;
        assert!(rest(server.get("/").await).await.ends_with("done"));
        first.write_all(b"GET / HTTP/1.0\r\n\r\n").await.unwrap();
        assert!(rest(first).await.ends_with("done"));
    }

    #[tokio::test]
    async fn a_head_is_bounded_in_size_and_in_time() {
        let server = Server::start();
        let large = server.send(&format!("GET / HTTP/1.1\r\nX: {}", "x".repeat(33 << 10))).await;
        assert!(rest(large).await.starts_with("HTTP/1.1 431"));

        let unfinished = server.send("GET / HTTP/1.1\r\n").await;
        assert!(rest(server.get("/").await).await.ends_with("done"));
        tokio::time::pause();
        sleep(Duration::from_secs(16)).await;
        tokio::time::resume();
        assert_eq!(tokio::time::timeout(Duration::from_secs(5), rest(unfinished)).await.unwrap(), "");
    }
}
