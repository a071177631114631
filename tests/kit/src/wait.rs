//! Waits on conditions.

use std::fmt::Debug;
use std::time::Duration;

use tokio::time::{Instant, sleep, timeout_at};

/// How long a wait lasts before it fails. Only failing tests pay for it, so it allows for a busy machine.
pub const PATIENCE: Duration = Duration::from_secs(30);
const FIRST_PAUSE: Duration = Duration::from_millis(5);
const LONGEST_PAUSE: Duration = Duration::from_millis(100);

/// Observes until `holds` accepts a value, and returns that value. Fails with the last one after [`PATIENCE`].
pub async fn eventually<T: Debug>(what: &str, observe: impl AsyncFnMut() -> T, holds: impl Fn(&T) -> bool) -> T {
    eventually_within(PATIENCE, what, observe, holds).await
}

/// [`eventually`], with a limit of the caller's.
pub async fn eventually_within<T: Debug>(
    limit: Duration,
    what: &str,
    mut observe: impl AsyncFnMut() -> T,
    holds: impl Fn(&T) -> bool,
) -> T {
    let deadline = Instant::now() + limit;
    let (mut last_seen, mut pause) = (None, FIRST_PAUSE);
    while Instant::now() < deadline
        && let Ok(seen) = timeout_at(deadline, observe()).await
    {
        if holds(&seen) {
            return seen;
        }
        last_seen = Some(seen);
        sleep(pause).await;
        pause = LONGEST_PAUSE.min(pause * 2);
    }
    let last_seen = last_seen.map_or("nothing, as the first look never ended".into(), |seen| format!("{seen:?}"));
    panic!("waited {limit:?} until {what}; last saw {last_seen}");
}

/// Fails as soon as `holds` rejects a value observed during `window`.
pub async fn consistently<T: Debug>(
    window: Duration,
    what: &str,
    mut observe: impl AsyncFnMut() -> T,
    holds: impl Fn(&T) -> bool,
) {
    let started = Instant::now();
    loop {
        let elapsed = started.elapsed();
        let seen = observe().await;
        assert!(holds(&seen), "expected that {what} for {window:?}; after {elapsed:?} saw {seen:?}");
        if elapsed >= window {
            return;
        }
        sleep(LONGEST_PAUSE).await;
    }
}
