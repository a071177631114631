//! Accepts connections, and applies the faults that strike whole connections.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto;
use tokio::io::Interest;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;

use super::{Mode, Shared, exchange};

/// An API server's default, so that a client that would starve there starves here.
const MAX_STREAMS: u32 = 100;

pub(super) async fn accept(listener: TcpListener, acceptor: TlsAcceptor, shared: Arc<Shared>) {
    let mut connections = JoinSet::new();
    loop {
        let (socket, _) = listener.accept().await.expect("the relay can accept connections");
        shared.total_connections.fetch_add(1, Ordering::SeqCst);
        let cut = shared.cut.lock().clone();
        if *shared.mode.borrow() == Mode::Refusing {
            // A reset, rather than closing the port, which another process could then take.
            let _ = socket.set_zero_linger();
            continue;
        }
        let (acceptor, shared) = (acceptor.clone(), shared.clone());
        shared.open_connections.fetch_add(1, Ordering::SeqCst);
        connections.spawn(async move {
            cut.run_until_cancelled(serve_unless_frozen(socket, acceptor, &shared)).await;
            shared.open_connections.fetch_sub(1, Ordering::SeqCst);
        });
        while connections.try_join_next().is_some() {}
    }
}

/// Every byte moves inside the future that serves the connection, so to freeze is to stop polling it.
async fn serve_unless_frozen(socket: TcpStream, acceptor: TlsAcceptor, shared: &Arc<Shared>) -> io::Result<()> {
    socket.set_nodelay(true)?;
    let descriptor = socket.as_fd().try_clone_to_owned()?;
    let mut serving = pin!(serve(socket, acceptor, shared));
    let mut mode = shared.mode.subscribe();
    loop {
        tokio::select! {
            biased;
            _ = mode.wait_for(|&mode| mode == Mode::Frozen) => {}
            outcome = &mut serving => return outcome,
        }
        tokio::select! {
            biased;
            outcome = hang_up(&descriptor) => return outcome,
            _ = mode.wait_for(|&mode| mode != Mode::Frozen) => {}
        }
    }
}

/// Ends when the caller has closed its side, without reading what it sent.
async fn hang_up(socket: &OwnedFd) -> io::Result<()> {
    let socket = TcpStream::from_std(socket.try_clone()?.into())?;
    // Unread bytes keep the socket ready, so there is no event to wait for.
    while !socket.ready(Interest::READABLE).await?.is_read_closed() {
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    Ok(())
}

async fn serve(socket: TcpStream, acceptor: TlsAcceptor, shared: &Arc<Shared>) -> io::Result<()> {
    let tls = acceptor.accept(socket).await?;
    let service = service_fn(|request| exchange::answer(shared.clone(), request));
    let mut server = auto::Builder::new(TokioExecutor::new());
    server.http2().max_concurrent_streams(MAX_STREAMS);
    server.serve_connection(TokioIo::new(tls), service).await.map_err(io::Error::other)
}
