//! Gives the copies with large manifests a queue of their own.
//!
//! Over a slow link their turns last for minutes. In the type's own queue they would take all the places, and a small
//! edit would wait for them.

use federation_runtime::{Key, Limiter, Priority, Queue, hash::HashMap};
use parking_lot::Mutex;

pub(crate) struct LargeCopies {
    queue: Queue,
    /// The keys that wait in `queue` or are being worked on, and whether each still has a turn to come.
    taken: Mutex<HashMap<Key, bool>>,
}

impl LargeCopies {
    pub fn new(queue: Queue) -> Self {
        Self { queue, taken: Mutex::default() }
    }

    /// Takes over a turn from the type's own queue, and returns whether it did. It takes every turn of a key that it
    /// has already, so that no key is worked on in both queues at once.
    pub fn take(&self, key: &Key, priority: Priority, is_large: bool) -> bool {
        let mut taken = self.taken.lock();
        let takes = is_large || taken.contains_key(key);
        if takes {
            taken.insert(key.clone(), true);
            self.queue.push(key.clone(), priority);
        }
        takes
    }

    /// Works through the turns that have been taken over. It never returns.
    pub async fn work<Work: Future<Output = ()>>(&self, limiter: &Limiter, handle: impl Fn(Key, Priority) -> Work) {
        let handle = &handle;
        let turn = move |key: Key, priority| async move {
            self.taken.lock().insert(key.clone(), false);
            handle(key.clone(), priority).await;
            let mut taken = self.taken.lock();
            if taken.get(&key) == Some(&false) {
                taken.remove(&key);
            }
        };
        self.queue.work(limiter, turn).await;
    }
}

#[cfg(test)]
mod tests {
    use std::{cell::Cell, pin::pin, time::Duration};

    use tokio::time::{sleep, timeout};

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_copy_that_has_shrunk_stays_in_this_queue_until_its_turns_have_ended() {
        let (large, limiter, key) = (LargeCopies::new(Queue::default()), Limiter::fixed(4), Key::new(None, "big"));
        let turns = Cell::new(0);
        let mut work = pin!(large.work(&limiter, |_, _| async {
            sleep(Duration::from_secs(10)).await;
            turns.set(turns.get() + 1);
        }));
        let mut pass = async |seconds| timeout(Duration::from_secs(seconds), &mut work).await.unwrap_err();
        let takes = |is_large| large.take(&key, Priority::High, is_large);
        assert!(!takes(false) && takes(true));
        for _ in 0..2 {
            pass(8).await;
            assert!(takes(false));
        }
        pass(60).await;
        assert!(!takes(false));
        assert_eq!(turns.get(), 3);
    }
}
