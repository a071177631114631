//! Bounds the memory of the large copies that are being written to one member.
//!
//! A write holds its manifest, the copy and the results of dry runs until the member has answered. Each member has a
//! budget of its own, so that a slow one delays no other.

use std::{sync::Arc, time::Duration};

use tokio::sync::{Semaphore, SemaphorePermit};

/// The weight of the manifests that are written at one time. A heavier one is written alone.
const BUDGET: u32 = 8 << 20;
/// A lighter manifest never waits. The limit on calls bounds those.
const LIGHT: u32 = 256 << 10;
/// A copy that waits takes one of the member's calls from the light ones, so after this time it steps back for as long.
pub(crate) const LONGEST_WAIT: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub(crate) struct SizeBudget(Arc<Semaphore>);

impl SizeBudget {
    pub fn new() -> Self {
        Self(Semaphore::new(BUDGET as usize).into())
    }

    /// Waits for room for a manifest of this weight. `None` if there is none in time.
    pub async fn reserve(&self, weight: usize) -> Option<SemaphorePermit<'_>> {
        match u32::try_from(weight).unwrap_or(BUDGET).min(BUDGET) {
            ..LIGHT => self.0.try_acquire_many(0).ok(),
            // The wait is boxed, since every light copy's turn would otherwise have room for it.
            weight => Box::pin(tokio::time::timeout(LONGEST_WAIT, self.0.acquire_many(weight))).await.ok()?.ok(),
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_heavy_manifest_waits_for_room_and_a_light_one_never() {
        let budget = SizeBudget::new();
        let heaviest = budget.reserve(usize::MAX).await.unwrap();
        let light = async { budget.reserve(LIGHT as usize - 1).now_or_never().flatten() };
        let (heavy, light) = tokio::join!(biased; budget.reserve(LIGHT as usize), light);
        assert!(heavy.is_none() && light.is_some());
        drop(heaviest);
        assert!(budget.reserve(LIGHT as usize).await.is_some());
    }
}
