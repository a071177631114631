//! A read that those who ask at about the same time share.

use tokio::{sync::Mutex, time::Instant};

/// The last result of one kind of read, and when that read began.
pub(crate) struct FreshRead<T>(Mutex<Option<(Instant, T)>>);

impl<T> Default for FreshRead<T> {
    fn default() -> Self {
        Self(Mutex::new(None))
    }
}

impl<T: Clone> FreshRead<T> {
    /// The result of a read that began after `asked`. An earlier read could miss what the caller has already seen.
    pub async fn after(&self, asked: Instant, read: impl Future<Output = T>) -> T {
        let mut last = self.0.lock().await;
        if let Some((_, result)) = last.as_ref().filter(|(began, _)| *began > asked) {
            return result.clone();
        }
        let began = Instant::now();
        last.insert((began, read.await)).1.clone()
    }
}
