//! Processor and heap profiles in pprof's format, with their symbols, so that no copy of the program is needed.

mod cpu;
mod format;
mod heap;

use std::{
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};

use tokio::sync::Semaphore;
use tower::BoxError;

use crate::telemetry::metrics::resident_bytes;

/// The system's allocator, unless [`HEAP_VARIABLE`] is set. A program that wants heap profiles makes it the global one.
pub type Allocator = pprof_alloc::PprofAlloc;

pub const fn allocator() -> Allocator {
    Allocator::new().with_pprof_sample_rate_from_env(0)
}

/// The mean number of bytes between samples. Allocation begins before any flag is read, so it cannot be one.
const HEAP_VARIABLE: &str = pprof_alloc::PPROF_SAMPLE_RATE_ENV;

/// What the first profile of a kind adds to resident memory, which the profilers then keep.
const SYMBOLS_MIB: u64 = 64;
const SAMPLE_TABLES_MIB: u64 = 136;
/// Where a container finds its limit, under cgroups of version 2 and 1.
const MEMORY_LIMIT_FILES: [&str; 2] = ["/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"];

static ONE_AT_A_TIME: Semaphore = Semaphore::const_new(1);

#[derive(Debug, thiserror::Error)]
pub enum ProfileError {
    #[error("another profile is being taken; try again when it is done")]
    Busy,
    #[error("allocations are not being sampled; start the process with {HEAP_VARIABLE}=65536 in its environment")]
    NotSampling,
    #[error("this profile takes up to {needed} MiB, and the memory limit leaves {left}; raise the limit")]
    NoRoom { needed: u64, left: u64 },
    #[error("cannot take the profile: {0}")]
    Failed(String),
}

/// Samples the running threads. Dropping the future ends that.
pub async fn cpu(duration: Duration) -> Result<Vec<u8>, ProfileError> {
    let (_waiting, abandoned) = std::sync::mpsc::channel();
    static TAKEN: AtomicBool = AtomicBool::new(false);
    take(SYMBOLS_MIB + SAMPLE_TABLES_MIB, &TAKEN, move || cpu::sample(duration, &abandoned)).await
}

/// Reports what is allocated now, and what has been since the start.
pub async fn heap() -> Result<Vec<u8>, ProfileError> {
    let rate = std::env::var(HEAP_VARIABLE).ok().filter(|rate| rate.bytes().all(|byte| byte.is_ascii_digit()));
    rate.and_then(|rate| rate.parse::<std::num::NonZeroUsize>().ok()).ok_or(ProfileError::NotSampling)?;
    static TAKEN: AtomicBool = AtomicBool::new(false);
    take(SYMBOLS_MIB, &TAKEN, heap::report).await
}

/// Takes a profile on a blocking thread, because reading symbols takes long enough to hold up other tasks.
async fn take(
    needed: u64,
    taken_before: &AtomicBool,
    profile: impl FnOnce() -> Result<Vec<u8>, BoxError> + Send + 'static,
) -> Result<Vec<u8>, ProfileError> {
    let turn = ONE_AT_A_TIME.try_acquire().map_err(|_| ProfileError::Busy)?;
    if !taken_before.load(Ordering::Relaxed) {
        let limit = MEMORY_LIMIT_FILES.iter().find_map(|file| std::fs::read_to_string(file).ok());
        check_room(needed, &limit.unwrap_or_default(), resident_bytes().unwrap_or_default() as u64)?;
        taken_before.store(true, Ordering::Relaxed);
    }
    let taken = tokio::task::spawn_blocking(move || {
        let _turn = turn;
        profile()
    });
    taken.await.unwrap_or_else(|error| Err(error.into())).map_err(|error| ProfileError::Failed(error.to_string()))
}

/// Refuses a profile that could take the process past its memory limit, and so get it killed.
fn check_room(needed: u64, limit: &str, resident_bytes: u64) -> Result<(), ProfileError> {
    match limit.trim().parse::<u64>().map(|limit| limit.saturating_sub(resident_bytes) >> 20) {
        Ok(left) if left < needed => Err(ProfileError::NoRoom { needed, left }),
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_profile_is_refused_where_it_would_pass_the_memory_limit() {
        let limits = ["134217728\n", "1048576\n", "268435456\n", "max\n", ""];
        assert_eq!(
            limits.map(|limit| super::check_room(200, limit, 40 << 20).is_ok()),
            [false, false, true, true, true]
        );
    }
}
