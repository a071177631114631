//! Waits for a state of a cluster by polling.

use std::time::Duration;

use anyhow::Result;
use tokio::time::{Instant, sleep};

const POLL_PERIOD: Duration = Duration::from_millis(100);

/// Repeats `check` until it returns a value. `None` means that `limit` has passed first.
pub async fn wait_for<T>(limit: Duration, mut check: impl AsyncFnMut() -> Result<Option<T>>) -> Result<Option<T>> {
    let deadline = Instant::now() + limit;
    loop {
        let found = check().await?;
        if found.is_some() || Instant::now() >= deadline {
            return Ok(found);
        }
        sleep(POLL_PERIOD).await;
    }
}
