//! Notices another writer that keeps undoing ours, such as a GitOps tool with its own copy of the object.

use std::{collections::HashMap, time::Duration};

use federation_plan::Digest;
use federation_runtime::Backoff;
use serde_json::Value;
use tokio::time::Instant;

/// How many equal writes in a row are no conflict yet. A person might cause that many.
const TOLERATED: u32 = 5;
const FORGOTTEN_AFTER: Duration = Duration::from_secs(120);

#[derive(Default)]
pub(super) struct ConflictDetector {
    /// The last write of each object.
    writes: HashMap<String, LastWrite>,
    pause: Duration,
}

struct LastWrite {
    digest: Digest,
    at: Instant,
    /// How often in a row this content was written.
    count: u32,
}

impl ConflictDetector {
    /// Records a write. Returns whether it is the first that shows a conflict.
    pub fn note(&mut self, name: &str, wanted: &Value) -> bool {
        let digest = Digest::of(wanted.to_string().as_bytes());
        self.writes.retain(|_, last| last.at.elapsed() < FORGOTTEN_AFTER);
        let count = self.writes.get(name).filter(|last| last.digest == digest).map_or(0, |last| last.count) + 1;
        self.writes.insert(name.into(), LastWrite { digest, at: Instant::now(), count });
        if count > TOLERATED {
            self.pause = Backoff::DEFAULT.after(count - TOLERATED);
        }
        count == TOLERATED + 1
    }

    /// How long to wait after the last reconcile.
    pub fn take_pause(&mut self) -> Duration {
        std::mem::take(&mut self.pause)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn only_writing_the_same_again_and_again_is_slowed() {
        let mut conflicts = ConflictDetector::default();
        let mut pause_after = |values: Vec<u32>| {
            values.into_iter().for_each(|value| _ = conflicts.note("service", &value.into()));
            conflicts.take_pause()
        };
        assert_eq!(pause_after((1..20).collect()), Duration::ZERO);
        assert_eq!(pause_after(vec![0; 5]), Duration::ZERO);
        assert!(pause_after(vec![0; 10]) > Duration::from_secs(20));
        tokio::time::sleep(FORGOTTEN_AFTER).await;
        assert_eq!(pause_after(vec![0]), Duration::ZERO);
    }
}
