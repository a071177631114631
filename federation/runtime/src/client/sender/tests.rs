//! Which requests are sent again, against an HTTP/2 server that misbehaves once.

use std::{
    sync::atomic::{AtomicUsize, Ordering},
    time::Duration,
};

use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
};
use tokio_util::task::AbortOnDropHandle;

use super::*;
use crate::client::{
    self, ApiError, Dialer, REQUEST_DEADLINE,
    api::fetch,
    dialer::{Pool, Protocol},
};

/// What the server does with the first request. It answers every later one.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Mishap {
    /// It sends a GOAWAY that names this stream as the last that it has begun, and hangs up.
    GoAway(u8),
    Reset(Reason),
    HangUp,
    TooManyRequests,
}

/// Returns a pool for the server, and the count of the requests that have reached it.
async fn server(mishap: Mishap) -> (Pool, Arc<AtomicUsize>, AbortOnDropHandle<()>) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let config = kube::Config::new(format!("http://{}", listener.local_addr().unwrap()).parse().unwrap());
    let requests = Arc::new(AtomicUsize::new(0));
    let count = requests.clone();
    let serving = tokio::spawn(async move {
        loop {
            let (socket, _) = listener.accept().await.unwrap();
            match mishap {
                Mishap::GoAway(last) if count.load(Ordering::SeqCst) == 0 => go_away(socket, last, &count).await,
                _ => serve(socket, mishap, &count).await,
            }
        }
    });
    (Dialer::new(config, Default::default()).unwrap().pool(Protocol::Http2), requests, AbortOnDropHandle::new(serving))
}

async fn serve(socket: TcpStream, mishap: Mishap, count: &AtomicUsize) {
    let mut connection = h2::server::handshake(socket).await.unwrap();
    let mut unread = Vec::new();
    while let Some(Ok((request, mut respond))) = connection.accept().await {
        unread.push(request);
        let response = Response::builder();
        let response = match (count.fetch_add(1, Ordering::SeqCst), mishap) {
            (0, Mishap::Reset(reason)) => {
                respond.send_reset(reason);
                continue;
            }
            (0, Mishap::TooManyRequests) => response.status(429).header("retry-after", "16"),
            (0, _) => return,
            _ => response,
        };
        respond.send_response(response.body(()).unwrap(), true).unwrap();
    }
}

/// The frames are written by hand, since h2 chooses the last stream itself.
async fn go_away(mut socket: TcpStream, last_stream: u8, count: &AtomicUsize) {
    const HEADERS: u8 = 1;
    const SETTINGS: u8 = 4;
    const GOAWAY: u8 = 7;
    socket.write_all(&[0, 0, 0, SETTINGS, 0, 0, 0, 0, 0]).await.unwrap();
    let (mut preface, mut head) = ([0; 24], [0; 9]);
    socket.read_exact(&mut preface).await.unwrap();
    while head[3] != HEADERS {
        socket.read_exact(&mut head).await.unwrap();
        socket.read_exact(&mut vec![0; u16::from_be_bytes([head[1], head[2]]).into()]).await.unwrap();
    }
    count.fetch_add(1, Ordering::SeqCst);
    socket.write_all(&[0, 0, 8, GOAWAY, 0, 0, 0, 0, 0, 0, 0, 0, last_stream, 0, 0, 0, 0]).await.unwrap();
    socket.shutdown().await.unwrap();
    let _ = socket.read_to_end(&mut Vec::new()).await;
}

async fn write(pool: &Pool, path: &str) -> Result<(), ApiError> {
    fetch(pool, client::Request::create(path.into(), "test", "{}".into()), REQUEST_DEADLINE).await.map(drop)
}

#[tokio::test]
async fn a_read_is_sent_again_and_a_write_only_if_the_server_has_not_begun_it() {
    for (mishap, repeats_write) in [
        (Mishap::GoAway(0), true),
        (Mishap::Reset(Reason::REFUSED_STREAM), true),
        (Mishap::GoAway(1), false),
        (Mishap::Reset(Reason::NO_ERROR), false),
        (Mishap::Reset(Reason::INTERNAL_ERROR), false),
        (Mishap::HangUp, false),
    ] {
        let (pool, requests, _serving) = server(mishap).await;
        let read = fetch(&pool, client::Request::get("/a"), REQUEST_DEADLINE).await;
        assert!(read.is_ok() && requests.load(Ordering::SeqCst) == 2, "{mishap:?}: {read:?}");

        let (pool, requests, _serving) = server(mishap).await;
        let written = write(&pool, "/a").await;
        let expected = (repeats_write, 1 + usize::from(repeats_write));
        assert_eq!((written.is_ok(), requests.load(Ordering::SeqCst)), expected, "{mishap:?}: {written:?}");
    }
}

#[tokio::test]
async fn a_request_that_was_told_to_wait_stays_away_and_holds_up_no_other() {
    let (pool, requests, _serving) = server(Mishap::TooManyRequests).await;
    let wait_for = async |path| write(&pool, path).await.err().map(|error| (error.code(), error.retry_after()));
    let skip = async |seconds| {
        tokio::time::pause();
        tokio::time::advance(Duration::from_secs(seconds)).await;
        tokio::time::resume();
    };
    assert_eq!(wait_for("/a").await, Some((Some(429), Duration::from_secs(16))));
    assert_eq!(wait_for("/b").await, None);
    skip(8).await;
    assert!(matches!(wait_for("/a").await, Some((Some(429), left)) if left <= Duration::from_secs(8)));
    assert_eq!(requests.load(Ordering::SeqCst), 2);
    skip(8).await;
    assert_eq!(wait_for("/a").await, None);
}
