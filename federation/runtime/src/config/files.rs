//! Notices that a file has changed. It polls, because a mounted Secret changes by a swap of links above the file.

use std::{path::PathBuf, time::Duration};

const POLL: Duration = Duration::from_millis(500);

pub struct WatchedFile {
    path: PathBuf,
    /// The last content, or `None` while the file cannot be read.
    content: Option<Vec<u8>>,
}

impl WatchedFile {
    pub async fn new(path: PathBuf) -> Self {
        Self { content: tokio::fs::read(&path).await.ok(), path }
    }

    /// Returns once the file has appeared, gone or changed, and has then read the same twice: a save takes steps.
    pub async fn changed(&mut self) {
        let mut last = self.content.clone();
        loop {
            tokio::time::sleep(POLL).await;
            let now = tokio::fs::read(&self.path).await.ok();
            if now != self.content && now == last {
                self.content = now;
                return;
            }
            last = now;
        }
    }
}
