//! HTTP CONNECT and SOCKS5 proxies that lead from loopback to loopback only.

use std::io;
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use base64::prelude::{BASE64_STANDARD, Engine};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, copy_bidirectional};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio_util::task::AbortOnDropHandle;

type Caller = BufReader<TcpStream>;

#[derive(Clone)]
enum Protocol {
    Connect { credentials: Option<String> },
    Socks5,
}

/// A running proxy. Dropping it cuts its tunnels.
pub struct Proxy {
    url: String,
    tunnels: Arc<AtomicUsize>,
    _server: AbortOnDropHandle<()>,
}

impl Proxy {
    pub async fn http() -> Self {
        Self::start("http://", Protocol::Connect { credentials: None }).await
    }

    /// Demands basic authentication. [`url`](Self::url) includes the credentials.
    pub async fn http_with_password(user: &str, password: &str) -> Self {
        let credentials = Some(BASE64_STANDARD.encode(format!("{user}:{password}")));
        Self::start(&format!("http://{user}:{password}@"), Protocol::Connect { credentials }).await
    }

    pub async fn socks5() -> Self {
        Self::start("socks5://", Protocol::Socks5).await
    }

    pub fn url(&self) -> &str {
        &self.url
    }

    /// How many tunnels have been established.
    pub fn tunnels(&self) -> usize {
        self.tunnels.load(Ordering::SeqCst)
    }

    async fn start(url_prefix: &str, protocol: Protocol) -> Self {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.expect("loopback has a free port");
        let url = format!("{url_prefix}{}", listener.local_addr().expect("the listener is bound"));
        let tunnels = Arc::new(AtomicUsize::new(0));
        let count = tunnels.clone();
        let server = tokio::spawn(async move {
            let mut callers = JoinSet::new();
            while let Ok((caller, _)) = listener.accept().await {
                callers.spawn(tunnel(caller, protocol.clone(), count.clone()));
            }
        });
        Self { url, tunnels, _server: AbortOnDropHandle::new(server) }
    }
}

async fn tunnel(caller: TcpStream, protocol: Protocol, tunnels: Arc<AtomicUsize>) -> io::Result<()> {
    caller.set_nodelay(true)?;
    let mut caller = BufReader::new(caller);
    let (target, established, unreachable): (_, &[u8], &[u8]) = match protocol {
        Protocol::Connect { credentials } => (
            read_connect(&mut caller, credentials).await?,
            b"HTTP/1.1 200 OK\r\n\r\n",
            b"HTTP/1.1 502 Bad Gateway\r\nContent-Length: 0\r\n\r\n",
        ),
        Protocol::Socks5 => {
            (read_socks5(&mut caller).await?, &[5, 0, 0, 1, 0, 0, 0, 0, 0, 0], &[5, 4, 0, 1, 0, 0, 0, 0, 0, 0])
        }
    };
    let Some(mut server) = dial(&target).await else { return caller.write_all(unreachable).await };
    tunnels.fetch_add(1, Ordering::SeqCst);
    caller.write_all(established).await?;
    copy_bidirectional(&mut caller, &mut server).await.map(drop)
}

async fn dial(target: &str) -> Option<TcpStream> {
    let ("127.0.0.1" | "localhost", port) = target.rsplit_once(':')? else { return None };
    let server = TcpStream::connect((Ipv4Addr::LOCALHOST, port.parse().ok()?)).await.ok()?;
    server.set_nodelay(true).ok()?;
    Some(server)
}

/// Returns the `host:port` that the caller asks for.
async fn read_connect(caller: &mut Caller, credentials: Option<String>) -> io::Result<String> {
    let (mut head, mut lines) = (Vec::new(), (&mut *caller).lines());
    while let Some(line) = lines.next_line().await?.filter(|line| !line.is_empty()) {
        head.push(line);
    }
    let offered = head.iter().filter_map(|line| line.split_once(':')).find_map(|(name, value)| {
        name.eq_ignore_ascii_case("proxy-authorization").then(|| value.trim().strip_prefix("Basic "))?
    });
    if credentials.is_some() && credentials.as_deref() != offered {
        let refusal = "HTTP/1.1 407 Proxy Authentication Required\r\nProxy-Authenticate: Basic\r\nContent-Length: 0";
        caller.write_all(format!("{refusal}\r\n\r\n").as_bytes()).await?;
        return Err(io::ErrorKind::PermissionDenied.into());
    }
    let target = head.first().and_then(|line| line.strip_prefix("CONNECT ")?.split(' ').next());
    Ok(target.ok_or(io::ErrorKind::InvalidData)?.to_owned())
}

/// Returns the `host:port` that the caller asks for, as in RFC 1928 with no authentication.
async fn read_socks5(caller: &mut Caller) -> io::Result<String> {
    const VERSION: u8 = 5;
    const NO_AUTHENTICATION: u8 = 0;
    const CONNECT: u8 = 1;
    const IPV4: u8 = 1;
    const DOMAIN: u8 = 3;

    if caller.read_u8().await? != VERSION || !read_counted(caller).await?.contains(&NO_AUTHENTICATION) {
        return Err(io::ErrorKind::InvalidData.into());
    }
    caller.write_all(&[VERSION, NO_AUTHENTICATION]).await?;
    let host = match caller.read_u32().await?.to_be_bytes() {
        [VERSION, CONNECT, _, IPV4] => Ipv4Addr::from(caller.read_u32().await?).to_string(),
        [VERSION, CONNECT, _, DOMAIN] => String::from_utf8_lossy(&read_counted(caller).await?).into_owned(),
        _ => return Err(io::ErrorKind::InvalidData.into()),
    };
    Ok(format!("{host}:{}", caller.read_u16().await?))
}

async fn read_counted(caller: &mut Caller) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; caller.read_u8().await?.into()];
    caller.read_exact(&mut bytes).await?;
    Ok(bytes)
}
