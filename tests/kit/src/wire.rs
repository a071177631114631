//! A plain TCP hop between an agent and the manager, which can break, and counts what crosses it.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream, tcp};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio_util::task::AbortOnDropHandle;

pub struct Wire {
    address: SocketAddr,
    /// New connections go to each in turn. Each change cuts the open ones.
    targets: watch::Sender<Vec<SocketAddr>>,
    usual_target: SocketAddr,
    bytes: Arc<AtomicUsize>,
    connections: Arc<AtomicUsize>,
    _server: AbortOnDropHandle<()>,
}

impl Wire {
    pub async fn start(usual_target: SocketAddr) -> Self {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.expect("loopback has a free port");
        let address = listener.local_addr().expect("the listener is bound");
        let (targets, mut current) = watch::channel(vec![usual_target]);
        let [bytes, connections] = [(); 2].map(|()| Arc::<AtomicUsize>::default());
        let (byte_count, connection_count) = (bytes.clone(), connections.clone());
        let server = tokio::spawn(async move {
            let mut open = JoinSet::new();
            loop {
                tokio::select! {
                    biased;
                    Ok(()) = current.changed() => open.abort_all(),
                    Some(_) = open.join_next() => {}
                    Ok((caller, _)) = listener.accept() => {
                        let earlier = connection_count.fetch_add(1, Ordering::SeqCst);
                        let target = current.borrow().iter().cycle().nth(earlier).copied();
                        open.spawn(carry(caller, target, byte_count.clone()));
                    }
                }
            }
        });
        Self { address, targets, usual_target, bytes, connections, _server: AbortOnDropHandle::new(server) }
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Cuts the open connections, and each new one.
    pub fn refuse(&self) {
        self.spread_over(&[]);
    }

    /// Cuts the open connections, and leads new ones to the manager's usual address.
    pub fn resume(&self) {
        self.lead_to(self.usual_target);
    }

    pub fn lead_to(&self, target: SocketAddr) {
        self.spread_over(&[target]);
    }

    /// Cuts the open connections, and leads new ones to each target in turn, as a Service would.
    pub fn spread_over(&self, targets: &[SocketAddr]) {
        self.targets.send_replace(targets.into());
    }

    /// So far, in both directions.
    pub fn bytes(&self) -> usize {
        self.bytes.load(Ordering::SeqCst)
    }

    /// So far, refused ones included.
    pub fn connections(&self) -> usize {
        self.connections.load(Ordering::SeqCst)
    }
}

async fn carry(mut caller: TcpStream, target: Option<SocketAddr>, bytes: Arc<AtomicUsize>) -> Option<()> {
    let mut server = TcpStream::connect(target?).await.ok()?;
    caller.set_nodelay(true).and(server.set_nodelay(true)).ok()?;
    let copy = async |mut from: tcp::ReadHalf<'_>, mut to: tcp::WriteHalf<'_>| {
        let mut buffer = vec![0; 16 << 10];
        loop {
            let length = from.read(&mut buffer).await.ok().filter(|length| *length > 0)?;
            bytes.fetch_add(length, Ordering::SeqCst);
            to.write_all(&buffer[..length]).await.ok()?;
        }
    };
    let ((from_caller, to_caller), (from_server, to_server)) = (caller.split(), server.split());
    tokio::select! {
        ended = copy(from_caller, to_server) => ended,
        ended = copy(from_server, to_caller) => ended,
    }
}
