//! Stops a process from writing once it may no longer be the leader. A lease alone fences nothing.

use std::{future::poll_fn, pin::pin, sync::Arc, task::Poll, time::Duration};

use parking_lot::Mutex;
use tokio::{
    sync::Notify,
    time::{Instant, timeout, timeout_at},
};
use tokio_util::task::TaskTracker;

use super::error::ApiError;

/// Lets writes pass only while all of its [`FenceHandle`]s are open. A fence without handles is always open.
#[derive(Clone, Default)]
pub struct Fence {
    handles: Arc<Handles>,
    writes: TaskTracker,
}

/// One precondition for writing, such as holding a Lease. It starts closed, and closes when it is dropped.
pub struct FenceHandle {
    handles: Arc<Handles>,
    index: usize,
}

/// The state of each handle. A watch channel would wake the waiting writes in an order that a simulation cannot repeat.
#[derive(Default)]
struct Handles {
    states: Mutex<Vec<State>>,
    changed: Notify,
}

/// The variants are ordered by what they allow, so the minimum over all handles is the state of the fence.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum State {
    Closed,
    OpenUntil(Instant),
    Open,
}

impl Handles {
    fn strictest(&self) -> State {
        self.states.lock().iter().copied().min().unwrap_or(State::Open)
    }
}

impl State {
    /// Reads the clock and relies on no timer, so the answer is right at once in a process that has been paused.
    fn is_open(self) -> bool {
        self > Self::OpenUntil(Instant::now())
    }
}

impl Fence {
    pub fn add_handle(&self) -> FenceHandle {
        let index = {
            let mut states = self.handles.states.lock();
            states.push(State::Closed);
            states.len() - 1
        };
        self.handles.changed.notify_waiters();
        FenceHandle { handles: self.handles.clone(), index }
    }

    pub fn is_open(&self) -> bool {
        self.handles.strictest().is_open()
    }

    /// Returns how long the fence will stay open unless this process closes it, up to `longest`. That is zero if it is
    /// closed.
    pub fn open_for(&self, longest: Duration) -> Duration {
        match self.handles.strictest() {
            State::Closed => Duration::ZERO,
            State::OpenUntil(deadline) => (deadline - Instant::now()).min(longest),
            State::Open => longest,
        }
    }

    pub async fn opened(&self) {
        loop {
            let changed = self.handles.changed.notified();
            if self.is_open() {
                return;
            }
            changed.await;
        }
    }

    async fn closed(&self) {
        loop {
            let changed = self.handles.changed.notified();
            let state = self.handles.strictest();
            match state {
                _ if !state.is_open() => return,
                State::OpenUntil(deadline) => drop(timeout_at(deadline, changed).await),
                _ => changed.await,
            }
        }
    }

    /// Lets no new write begin, and waits for those under way. Returns whether they all ended in time.
    pub async fn drain(&self, limit: Duration) -> bool {
        self.writes.close();
        timeout(limit, self.writes.wait()).await.is_ok()
    }

    /// Runs `write` while the fence is open. The write is abandoned when the fence closes, because it may still be
    /// waiting for a connection.
    pub(crate) async fn pass<T>(&self, write: impl Future<Output = Result<T, ApiError>>) -> Result<T, ApiError> {
        let in_flight = self.writes.token();
        if self.writes.is_closed() {
            // An error would be logged and retried, though the caller is about to be stopped.
            drop(in_flight);
            return std::future::pending().await;
        }
        let (mut closed, mut write) = (pin!(self.closed()), pin!(write));
        // After a pause, a connection can wake the write before the timer of the deadline has fired.
        poll_fn(|context| match self.is_open() && closed.as_mut().poll(context).is_pending() {
            true => write.as_mut().poll(context),
            false => Poll::Ready(Err(ApiError::Transport("this replica is not the leader".into()))),
        })
        .await
    }
}

impl FenceHandle {
    /// Opens the handle until `deadline` or, without one, until it is dropped.
    pub fn open(&self, deadline: Option<Instant>) {
        self.set(deadline.map_or(State::Open, State::OpenUntil));
    }

    fn set(&self, state: State) {
        let before = std::mem::replace(&mut self.handles.states.lock()[self.index], state);
        if before != state {
            self.handles.changed.notify_waiters();
        }
    }
}

impl Drop for FenceHandle {
    fn drop(&mut self) {
        self.set(State::Closed);
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;
    use tokio::time::sleep;

    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    async fn write(fence: &Fence, takes: Duration) -> bool {
        let call = async {
            sleep(takes).await;
            Ok(())
        };
        fence.pass(call).await.is_ok()
    }

    #[tokio::test(start_paused = true)]
    async fn a_write_passes_only_while_every_handle_is_open() {
        let fence = Fence::default();
        assert!(write(&fence, SECOND).await);
        let (lease, lock) = (fence.add_handle(), fence.add_handle());
        lease.open(Some(Instant::now() + SECOND * 3));
        assert!(!write(&fence, Duration::ZERO).await);
        lock.open(None);
        assert!(write(&fence, SECOND).await);
        assert!(!write(&fence, SECOND * 5).await, "the deadline passed while it waited");
        lease.open(None);
        drop(lock);
        assert!(!write(&fence, Duration::ZERO).await);
    }

    #[tokio::test]
    async fn a_write_that_wakes_after_a_pause_takes_no_further_step() {
        let (fence, (connect, connection)) = (Fence::default(), tokio::sync::oneshot::channel());
        let (lease, deadline) = (fence.add_handle(), Instant::now() + SECOND / 5);
        lease.open(Some(deadline));
        let mut write = pin!(fence.pass(async { Ok(connection.await) }));
        assert!((&mut write).now_or_never().is_none());
        // Blocking the only thread keeps timers from firing, as a pause does.
        std::thread::sleep(deadline - Instant::now());
        connect.send(()).unwrap();
        assert!(write.await.is_err());
    }

    #[tokio::test(start_paused = true)]
    async fn draining_awaits_the_writes_under_way_and_starts_no_other() {
        let fence = Fence::default();
        let late = timeout(SECOND * 60, write(&fence, Duration::ZERO));
        let (early, drained, late) = tokio::join!(biased; write(&fence, SECOND), fence.drain(SECOND * 2), late);
        assert!(early && drained && late.is_err());

        let fence = Fence::default();
        assert!(!tokio::join!(biased; write(&fence, SECOND * 3), fence.drain(SECOND)).1);
    }
}
