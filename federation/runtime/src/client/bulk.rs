//! Paces the calls that carry a large object.
//!
//! An API server gives a write 34 s, and counts the time in which the body arrives. Writes that share a slow link would
//! all pass that limit together. So a large call begins only when the link has nearly carried those before it.

use std::{
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
    time::Duration,
};

use bytes::Bytes;
use hyper::body::{Body, Frame, SizeHint};
use parking_lot::Mutex;
use tokio::{sync::Notify, time::Instant};

use super::{deadline::Deadline, error::ApiError};
use crate::send_window::SendWindow;

/// An object of this size or more is large. A quarter of a second of a link of 1 Mbit/s carries it.
pub const LARGE_BYTES: usize = 32 << 10;
/// The constant `requestTimeoutUpperBound` of an API server, which no flag and no request can raise.
pub(super) const LONGEST_WRITE: Duration = Duration::from_secs(34);
/// A body's progress is noted after each so many bytes.
const CHUNK_BYTES: usize = 32 << 10;

/// The large calls to one server.
#[derive(Default)]
pub(super) struct Transfers {
    window: Mutex<SendWindow>,
    has_room: Notify,
}

/// One large call. Its bytes count against the window until they have crossed, so a call that only waits for the server,
/// as for an admission webhook, holds up no other.
pub(super) struct Transfer {
    all: Arc<Transfers>,
    pub deadline: Deadline,
    bytes: usize,
    began: Instant,
    /// How many bytes have yet to cross, and when the last did.
    left: Mutex<(usize, Instant)>,
}

/// Ends a transfer when it is dropped. The connection may hold on to chunks of the body for longer.
pub(super) struct Admitted(pub Arc<Transfer>);

impl Transfers {
    pub async fn room(&self) {
        loop {
            let woken = self.has_room.notified();
            if self.window.lock().has_room() {
                return;
            }
            woken.await;
        }
    }

    /// Waits for room, and begins a call whose deadline is made only then.
    pub async fn admit(self: &Arc<Self>, bytes: usize, deadline: impl FnOnce() -> Deadline) -> Admitted {
        loop {
            self.room().await;
            let mut window = self.window.lock();
            if window.has_room() {
                window.sent(bytes);
                let (deadline, began) = (deadline(), Instant::now());
                let left = Mutex::new((bytes, began));
                return Admitted(Arc::new(Transfer { all: self.clone(), deadline, bytes, began, left }));
            }
        }
    }

    fn change_window(&self, change: impl FnOnce(&mut SendWindow)) {
        let mut window = self.window.lock();
        change(&mut window);
        if window.has_room() {
            self.has_room.notify_waiters();
        }
    }
}

impl Transfer {
    /// Notes that so many bytes of the request or of the response have crossed.
    pub fn advance(&self, bytes: usize) {
        self.deadline.note_progress();
        let mut left = self.left.lock();
        let counted = bytes.min(left.0);
        if counted > 0 {
            *left = (left.0 - counted, Instant::now());
            self.all.change_window(|window| window.arrived(counted));
        }
    }

    /// Returns when the object had crossed. The time until then says nothing of the server's load.
    pub fn crossed_at(&self) -> Instant {
        self.left.lock().1
    }

    /// Names the link as the cause, where the server has given up on a write whose body took most of the time.
    pub fn explain(&self, error: ApiError) -> ApiError {
        let (left, last_crossed) = *self.left.lock();
        let took = if left > 0 { self.began.elapsed() } else { last_crossed - self.began };
        if took < LONGEST_WRITE / 2 || error.code() != Some(504) {
            return error;
        }
        ApiError::Transport(format!(
            "the link needs over {} s for {} KiB, and an API server gives a write {LONGEST_WRITE:?}; make the object smaller, \
             or join the member in pull mode",
            took.as_secs(),
            self.bytes >> 10
        ))
    }
}

impl Drop for Admitted {
    fn drop(&mut self) {
        let left = std::mem::take(&mut self.0.left.lock().0);
        self.0.all.change_window(|window| window.abandoned(left));
    }
}

/// The body of a request. If the request has a [`Transfer`] among its extensions, that is told of the body's progress.
pub(super) struct MeteredBody {
    body: kube::client::Body,
    /// What has been taken from `body` and not yet passed on.
    rest: Bytes,
    transfer: Option<Arc<Transfer>>,
}

/// A part of a body. The connection takes chunks well ahead of the socket, but drops each only once it is written.
struct Chunk(Bytes, Arc<Transfer>);

impl MeteredBody {
    pub fn wrap(mut request: http::Request<kube::client::Body>) -> http::Request<Self> {
        let transfer = request.extensions_mut().remove();
        request.map(|body| Self { body, rest: Bytes::new(), transfer })
    }
}

impl Body for MeteredBody {
    type Data = Bytes;
    type Error = kube::Error;

    fn poll_frame(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, kube::Error>>> {
        let Self { body, rest, transfer } = self.get_mut();
        let Some(transfer) = transfer else { return Pin::new(body).poll_frame(context) };
        if rest.is_empty() {
            match ready!(Pin::new(body).poll_frame(context)) {
                Some(Ok(frame)) if frame.is_data() => *rest = frame.into_data().unwrap_or_default(),
                other => return Poll::Ready(other),
            }
        }
        let chunk = Chunk(rest.split_to(rest.len().min(CHUNK_BYTES)), transfer.clone());
        Poll::Ready(Some(Ok(Frame::data(Bytes::from_owner(chunk)))))
    }

    fn is_end_stream(&self) -> bool {
        self.rest.is_empty() && self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        let exact = self.body.size_hint().exact();
        exact.map_or_else(SizeHint::new, |bytes| SizeHint::with_exact(bytes + self.rest.len() as u64))
    }
}

impl AsRef<[u8]> for Chunk {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl Drop for Chunk {
    fn drop(&mut self) {
        self.1.advance(self.0.len());
    }
}

#[cfg(test)]
mod tests {
    use futures::{FutureExt, future::join_all};
    use http_body_util::BodyExt;
    use tokio::time::sleep;

    use super::*;

    const MEBIBYTE: usize = 1 << 20;

    fn deadline() -> Deadline {
        Deadline::without_progress(Duration::from_secs(20))
    }

    /// Sends a mebibyte over a link that takes so long for each chunk, and returns how long that took from its admission.
    async fn upload(transfers: &Arc<Transfers>, link: &tokio::sync::Mutex<Duration>) -> Duration {
        let (admitted, began) = (transfers.admit(MEBIBYTE, deadline).await, Instant::now());
        let mut request = http::Request::new(vec![7; MEBIBYTE].into());
        request.extensions_mut().insert(admitted.0.clone());
        let (mut body, mut received) = (MeteredBody::wrap(request).into_body(), 0);
        while let Some(frame) = body.frame().await {
            let link = link.lock().await;
            sleep(*link).await;
            received += frame.unwrap().into_data().unwrap().len();
            assert_eq!(body.size_hint().exact(), Some((MEBIBYTE - received) as u64));
        }
        assert!(received == MEBIBYTE && body.is_end_stream());
        began.elapsed()
    }

    #[tokio::test(start_paused = true)]
    async fn writes_take_turns_on_a_slow_link_and_leave_it_no_pause() {
        let (transfers, link, began) = (Arc::default(), Duration::from_millis(250).into(), Instant::now());
        let longest = join_all((0..20).map(|_| upload(&transfers, &link))).await.into_iter().max().unwrap();
        assert!(longest < Duration::from_secs(12), "a write that needs 8 s took {longest:?}");
        assert_eq!(began.elapsed().as_secs(), 20 * 8);
    }

    #[tokio::test(start_paused = true)]
    async fn a_write_holds_up_others_only_until_it_has_crossed_or_ended() {
        let transfers = Arc::<Transfers>::default();
        let admit = || transfers.admit(MEBIBYTE, deadline).now_or_never();
        let failed = admit().unwrap();
        assert!(admit().is_none());
        drop(failed);
        let mut unanswered = Vec::new();
        for expected in [1, 1, 2, 4, 8] {
            let at_once = Vec::from_iter(std::iter::from_fn(admit));
            assert_eq!(at_once.len(), expected);
            at_once.iter().for_each(|admitted| admitted.0.advance(MEBIBYTE));
            unanswered.push(at_once);
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_timeout_is_blamed_on_the_link_only_if_the_body_was_slow() {
        let transfers = Arc::<Transfers>::default();
        let prompt = transfers.admit(MEBIBYTE, deadline).await;
        prompt.0.advance(MEBIBYTE);
        let slow = transfers.admit(MEBIBYTE, deadline).await;
        let blames_link = |admitted: &Admitted, code: u16| {
            let refusal = ApiError::refused(Box::new(kube::core::Status::default().with_code(code)));
            admitted.0.explain(refusal).to_string().contains("for 1024 KiB")
        };
        assert!(!blames_link(&slow, 504));
        sleep(LONGEST_WRITE).await;
        assert!(blames_link(&slow, 504) && !blames_link(&slow, 409) && !blames_link(&prompt, 504));
    }
}
