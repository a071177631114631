//! Remembers what reviews have read of the host, for a short while.

use std::{collections::HashMap, hash::Hash, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::time::{Instant, timeout};

/// The deadline of one read. A review reads twice at most, and the API server waits for three seconds.
pub(super) const DEADLINE: Duration = Duration::from_millis(1200);

/// How recent a fact must be.
#[derive(Clone, Copy)]
pub(super) enum Recency {
    Recent,
    /// Read after this moment. `kubectl apply` makes a namespace and its contents within milliseconds.
    Since(Instant),
}

/// Reads one thing at a time, so that a burst of reviews shares each read.
pub(super) struct ReadCache<K, V> {
    life: Duration,
    /// A fact this young is never read again.
    rest: Duration,
    known: Mutex<HashMap<K, (Instant, Option<V>)>>,
    reading: Arc<tokio::sync::Mutex<()>>,
}

impl<K: Eq + Hash + Send + 'static, V: Clone + Send + 'static> ReadCache<K, V> {
    pub fn new(life: Duration, rest: Duration) -> Arc<Self> {
        Arc::new(Self { life, rest, known: Mutex::default(), reading: Arc::default() })
    }

    pub async fn get(
        self: &Arc<Self>,
        key: K,
        recency: Recency,
        read: impl Future<Output = Option<V>> + Send + 'static,
    ) -> Option<V> {
        if let Some(known) = self.known(&key, recency) {
            return known;
        }
        let cache = self.clone();
        let refresh = async move {
            let turn = cache.reading.clone().lock_owned().await;
            if let Some(known) = cache.known(&key, recency) {
                return known;
            }
            // The read is a task of its own, so that a slow one still serves the next review.
            let finish = tokio::spawn(async move {
                let (began, value) = (Instant::now(), read.await);
                let mut known = cache.known.lock();
                known.retain(|_, (read, _)| read.elapsed() < cache.life);
                known.insert(key, (began, value.clone()));
                drop(turn);
                value
            });
            finish.await.ok()?
        };
        timeout(DEADLINE, refresh).await.ok()?
    }

    fn known(&self, key: &K, recency: Recency) -> Option<Option<V>> {
        let known = self.known.lock();
        let (read, value) = known.get(key)?;
        let is_recent = match recency {
            Recency::Recent => value.is_some() && read.elapsed() < self.life,
            Recency::Since(moment) => *read >= moment,
        };
        (is_recent || read.elapsed() < self.rest).then(|| value.clone())
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicU32, Ordering};

    use tokio::time::sleep;

    use super::*;

    const LIFE: Duration = Duration::from_secs(5);

    #[tokio::test(start_paused = true)]
    async fn a_burst_shares_one_read_and_a_slow_read_serves_the_next_review() {
        let (cache, reads) = (ReadCache::new(LIFE, Duration::ZERO), Arc::new(AtomicU32::new(0)));
        let get = |recency, takes: Duration| {
            let reads = reads.clone();
            cache.get((), recency, async move {
                sleep(takes).await;
                Some(reads.fetch_add(1, Ordering::Relaxed) + 1)
            })
        };
        let (quick, slow) = (DEADLINE / 10, DEADLINE * 3 / 2);
        assert_eq!(futures::future::join_all([(); 5].map(|()| get(Recency::Recent, quick))).await, [Some(1); 5]);
        assert_eq!(get(Recency::Since(Instant::now()), quick).await, Some(2));
        sleep(LIFE).await;
        assert_eq!([get(Recency::Recent, slow).await, get(Recency::Recent, slow).await], [None, Some(3)]);
    }
}
