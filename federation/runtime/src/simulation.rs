//! The seam for a simulator, which stands in for the network and the wall clock, and decides when tasks run.
//!
//! A run repeats exactly only if nothing else is left to chance. So on the path from the election to a member, a
//! `select!` is `biased`, jitter comes from `fastrand`, the time of day from [`now`], tasks from
//! [`Task`](crate::Task), and a map whose order shows from [`crate::hash`].

use std::sync::Arc;

use futures::future::{BoxFuture, Either};
use k8s_openapi::jiff::Timestamp;

/// The environment of one simulated process.
pub trait Simulator: Send + Sync {
    fn now(&self) -> Timestamp;
    fn client(&self, server: &http::Uri) -> kube::Client;
    /// Takes charge of when a task is polled. Left to tokio, tasks that wait on one channel wake in random order.
    fn schedule(&self, task: BoxFuture<'static, ()>) -> BoxFuture<'static, ()>;
}

tokio::task_local! {
    static SIMULATOR: Arc<dyn Simulator>;
}

/// Runs `task`, and every task that it starts, in the simulator.
pub fn within(
    simulator: &Arc<dyn Simulator>,
    task: impl Future<Output = ()> + Send + 'static,
) -> BoxFuture<'static, ()> {
    simulator.schedule(Box::pin(SIMULATOR.scope(simulator.clone(), task)))
}

/// Returns the time of day, which is the simulator's if there is one.
pub fn now() -> Timestamp {
    SIMULATOR.try_with(|simulator| simulator.now()).unwrap_or_else(|_| Timestamp::now())
}

pub(crate) fn current() -> Option<Arc<dyn Simulator>> {
    SIMULATOR.try_with(Arc::clone).ok()
}

/// Keeps a new task in the simulator of the one that starts it, if that has one.
pub(crate) fn inherit(task: impl Future<Output = ()> + Send + 'static) -> impl Future<Output = ()> + Send {
    match current() {
        Some(simulator) => Either::Left(within(&simulator, task)),
        None => Either::Right(task),
    }
}
