//! Bounds the memory of the large copies that are being written.
//!
//! A write holds its manifest, the copy and the results of dry runs until the member has answered. It needs room in
//! three budgets: those of its namespace in the member, of the member, and of the process. Each is a part of the next,
//! so neither a namespace nor a member whose writes hang takes all the room.

use std::{sync::Arc, time::Duration};

use federation_runtime::hash::HashMap;
use parking_lot::Mutex;
use tokio::{sync::Semaphore, time::timeout};

/// The weight of the manifests that are written in one namespace at one time. A heavier one counts as this much.
const OF_NAMESPACE: usize = 8 << 20;
const OF_MEMBER: usize = 2 * OF_NAMESPACE;
static OF_PROCESS: Semaphore = Semaphore::const_new(4 * OF_MEMBER);
/// A lighter manifest never waits. The limit on calls bounds those.
const LIGHT: usize = 256 << 10;
/// How long a copy waits for room. It holds one of the member's calls meanwhile, so it then gives that up and is queued
/// again after the same time.
pub(crate) const LONGEST_WAIT: Duration = Duration::from_secs(1);

/// The budgets of one member.
pub(crate) struct SizeBudget {
    of_member: Semaphore,
    /// Each is kept for as long as a copy has room in it or waits for some.
    by_namespace: Mutex<HashMap<Box<str>, Arc<Semaphore>>>,
}

impl SizeBudget {
    pub fn new() -> Self {
        Self { of_member: Semaphore::new(OF_MEMBER), by_namespace: Mutex::default() }
    }

    /// Waits for room for a manifest of this weight, which lasts until the result is dropped. `None` if there is none
    /// in time.
    pub async fn reserve(&self, namespace: &str, weight: usize) -> Option<impl Send> {
        if weight < LIGHT {
            return Some(None);
        }
        let weight = u32::try_from(weight.min(OF_NAMESPACE)).ok()?;
        let room = async {
            let in_namespace = self.of_namespace(namespace).acquire_many_owned(weight).await.ok()?;
            let in_member = self.of_member.acquire_many(weight).await.ok()?;
            Some((in_namespace, in_member, OF_PROCESS.acquire_many(weight).await.ok()?))
        };
        // The wait is boxed, since every light copy's turn would otherwise have room for it.
        Box::pin(timeout(LONGEST_WAIT, room)).await.ok()?.map(Some)
    }

    fn of_namespace(&self, namespace: &str) -> Arc<Semaphore> {
        let mut budgets = self.by_namespace.lock();
        budgets.retain(|_, budget| Arc::strong_count(budget) > 1);
        budgets.entry(namespace.into()).or_insert_with(|| Semaphore::new(OF_NAMESPACE).into()).clone()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_heavy_manifest_needs_room_in_its_namespace_its_member_and_the_process() {
        let members = [(); 5].map(|()| SizeBudget::new());
        let mut taken = Vec::new();
        for member in &members[..4] {
            for namespace in ["shop", "blog"] {
                taken.push(member.reserve(namespace, usize::MAX).await.expect("others leave it room"));
                assert!(member.reserve(namespace, LIGHT).await.is_none());
            }
            assert!(member.reserve("wiki", LIGHT).await.is_none());
            assert!(member.reserve("shop", LIGHT - 1).await.is_some());
        }
        assert!(members[4].reserve("shop", LIGHT).await.is_none());
        taken.pop();
        assert!(members[4].reserve("shop", LIGHT).await.is_some());
    }
}
