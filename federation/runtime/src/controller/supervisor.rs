//! Restarts work that fails or panics.

use std::{panic::AssertUnwindSafe, pin::pin, sync::Arc, time::Duration};

use futures::FutureExt;
use tokio::{
    sync::watch,
    time::{Instant, sleep, timeout},
};
use tokio_util::sync::CancellationToken;

use crate::{
    backoff::Backoff,
    client::describe,
    telemetry::metrics::{Counter, Family},
};

/// Why supervised work ended. Its text reaches logs and status.
pub type Failure = Box<dyn std::error::Error + Send + Sync>;

/// Work that has run for this long has recovered.
const RECOVERED_AFTER: Duration = Duration::from_secs(10);
/// The time to recovery grows for work that keeps relapsing, up to this.
const MAX_RECOVERED_AFTER: Duration = Duration::from_secs(600);

static FAILURES: Family<Counter, 1> =
    Family::new("controller_failures_total", "How often a controller failed or panicked.", ["controller"]);

#[derive(Clone)]
pub struct Supervisor {
    is_fatal: Arc<dyn Fn() -> bool + Send + Sync>,
    fatal_failure: watch::Sender<Option<String>>,
}

impl Supervisor {
    /// `is_fatal` says whether a failure is to end the process.
    pub fn new(is_fatal: impl Fn() -> bool + Send + Sync + 'static) -> Self {
        Self { is_fatal: Arc::new(is_fatal), fatal_failure: watch::Sender::new(None) }
    }

    /// Runs `start` again after each failure, until it returns `Ok`. `report` learns of a failure, and of recovery.
    ///
    /// Each attempt gets a token for its [`Task`](crate::Task)s, whose panic is then a failure of the attempt.
    pub async fn supervise<Work: Future<Output = Result<(), Failure>>>(
        &self,
        name: &str,
        report: impl Fn(Option<String>),
        mut start: impl FnMut(CancellationToken) -> Work,
    ) {
        let (mut failures, all_failures) = (0, FAILURES.with([name]));
        let mut recovered_after = RECOVERED_AFTER;
        loop {
            let began = Instant::now();
            let ended = {
                let alive = CancellationToken::new();
                let _stop_tasks = alive.drop_guard_ref();
                let work = AssertUnwindSafe(async { start(alive.clone()).await }).catch_unwind();
                let mut work = pin!(alive.run_until_cancelled(Box::pin(work)));
                match timeout(recovered_after, &mut work).await {
                    Ok(ended) => ended,
                    Err(_) => {
                        failures = 0;
                        report(None);
                        work.await
                    }
                }
            };
            let message = match ended {
                Some(Ok(Ok(()))) => return report(None),
                Some(Ok(Err(failure))) => format!("{name} failed: {}", describe(failure.as_ref())),
                // A panic's message could quote an object.
                Some(Err(_)) | None => format!("{name} panicked; the manager's log says where"),
            };
            // Work that keeps failing soon after its recovery must come to count as broken.
            recovered_after = if began.elapsed() > MAX_RECOVERED_AFTER {
                RECOVERED_AFTER
            } else {
                recovered_after.max(began.elapsed() * 2).min(MAX_RECOVERED_AFTER)
            };
            failures += 1;
            all_failures.increment();
            tracing::error!("{message}");
            report(Some(message.clone()));
            if (self.is_fatal)() {
                self.fatal_failure.send_replace(Some(message));
                return std::future::pending().await;
            }
            sleep(Backoff::DEFAULT.after(failures)).await;
        }
    }

    /// Waits for a failure that is to end the process.
    pub async fn fatal_failure(&self) -> String {
        let mut failure = self.fatal_failure.subscribe();
        failure.wait_for(Option::is_some).await.ok().and_then(|found| found.clone()).unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use parking_lot::Mutex;

    use super::*;
    use crate::task::Task;

    #[tokio::test(start_paused = true)]
    async fn errors_and_panics_are_reported_and_retried_ever_more_slowly() {
        let (starts, reports) = (Mutex::new(Vec::new()), Mutex::new(Vec::new()));
        let start = |alive: CancellationToken| {
            starts.lock().push(Instant::now());
            let attempt = starts.lock().len();
            async move {
                match attempt {
                    1 => return Err("no disk".into()),
                    2 => panic!("a secret"),
                    _ => {}
                }
                let _child = Task::spawn(&alive, async move { assert!(attempt > 3) });
                sleep(RECOVERED_AFTER * 2).await;
                Ok(())
            }
        };
        Supervisor::new(|| false).supervise("sync", |report| reports.lock().push(report), start).await;

        let panicked = Some("sync panicked; the manager's log says where".to_owned());
        assert_eq!(*reports.lock(), [Some("sync failed: no disk".into()), panicked.clone(), panicked, None, None]);
        let pauses: Vec<_> = starts.lock().windows(2).map(|pair| pair[1] - pair[0]).collect();
        assert!(pauses.len() == 3 && pauses.is_sorted() && !pauses[0].is_zero(), "{pauses:?}");
    }

    #[tokio::test(start_paused = true)]
    async fn work_that_keeps_relapsing_is_called_recovered_only_once() {
        let recoveries = Mutex::new(0);
        let relapse = |_| async {
            sleep(RECOVERED_AFTER * 3).await;
            Err("again".into())
        };
        let report = |failure: Option<String>| *recoveries.lock() += u32::from(failure.is_none());
        let _ = timeout(RECOVERED_AFTER * 100, Supervisor::new(|| false).supervise("sync", report, relapse)).await;
        assert_eq!(*recoveries.lock(), 1);
    }

    #[tokio::test(start_paused = true)]
    async fn a_fatal_failure_is_not_retried() {
        let (supervisor, mut attempts) = (Supervisor::new(|| true), 0);
        let start = |_| {
            attempts += 1;
            async { Err("no disk".into()) }
        };
        assert!(timeout(RECOVERED_AFTER * 10, supervisor.supervise("sync", drop, start)).await.is_err());
        assert_eq!((supervisor.fatal_failure().await.as_str(), attempts), ("sync failed: no disk", 1));
    }
}
