//! Background work that ends with its owner.

use std::{future::poll_fn, task::Poll};

use futures::FutureExt;
use tokio::task::coop;
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

/// Wraps one of many futures in a `FuturesUnordered`, so that the whole set yields once the task's budget is spent.
///
/// Without the wrapper, the set polls every ready future in vain at each turn, and its work grows with the square of
/// its size.
pub fn cooperative<Work: Future + Unpin>(mut work: Work) -> impl Future<Output = Work::Output> + Unpin {
    poll_fn(move |context| {
        if coop::has_budget_remaining() {
            return work.poll_unpin(context);
        }
        // The set yields when its futures wake themselves. A future that tokio's budget has stopped is woken only
        // later.
        context.waker().wake_by_ref();
        Poll::Pending
    })
}

/// Charges the task's cooperative budget for `items` that were handled without an await, so that other work gets its
/// share.
pub async fn consume_budget_for(items: usize) {
    /// So many items cost about as much as one I/O operation, which is the unit of tokio's budget.
    const ITEMS_PER_STEP: usize = 16;
    for _ in 0..=items / ITEMS_PER_STEP {
        coop::consume_budget().await;
    }
}

/// A spawned future that ends when its token is cancelled or this handle is dropped.
pub struct Task {
    token: CancellationToken,
    handle: AbortOnDropHandle<()>,
}

impl Task {
    /// Runs `work` under a child of `parent`.
    ///
    /// A panic cancels `parent`: a controller that lost one of its tasks must not go on looking healthy.
    pub fn spawn(parent: &CancellationToken, work: impl Future<Output = ()> + Send + 'static) -> Self {
        let token = parent.child_token();
        let (cancelled, parent) = (token.clone(), parent.clone());
        let work = std::panic::AssertUnwindSafe(work).catch_unwind();
        let handle = tokio::spawn(crate::simulation::inherit(async move {
            if let Some(Err(_)) = cancelled.run_until_cancelled(work).await {
                parent.cancel();
            }
        }));
        Self { token, handle: AbortOnDropHandle::new(handle) }
    }

    /// Cancels the work and waits until it has dropped all that it held.
    pub async fn stop(self) {
        self.token.cancel();
        // The only error is a panic while dropping, which has been printed already.
        let _ = self.handle.await;
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;

    #[tokio::test]
    async fn stopping_waits_for_the_work_to_let_go_and_spares_the_parent() {
        let (parent, resource) = (CancellationToken::new(), Arc::new(()));
        let held = resource.clone();
        let task = Task::spawn(&parent, async move {
            std::future::pending::<()>().await;
            drop(held);
        });
        task.stop().await;
        assert_eq!(Arc::strong_count(&resource), 1);
        assert!(!parent.is_cancelled());
    }

    #[tokio::test(start_paused = true)]
    async fn a_panic_cancels_the_parent() {
        let parent = CancellationToken::new();
        let _task = Task::spawn(&parent, async { panic!("a bug") });
        tokio::time::timeout(std::time::Duration::from_secs(1), parent.cancelled()).await.unwrap();
    }
}
