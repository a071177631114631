//! Processor and heap profiles in pprof's format, with their symbols, so that no copy of the program is needed.

mod cpu;
mod format;

use std::time::Duration;

use tokio::sync::Semaphore;

/// The system's allocator, unless [`HEAP_VARIABLE`] is set. A program that wants heap profiles makes it the global one.
pub type Allocator = pprof_alloc::PprofAlloc;

pub const fn allocator() -> Allocator {
    Allocator::new().with_pprof_sample_rate_from_env(0)
}

/// The mean number of bytes between samples. Allocation begins before any flag is read, so it cannot be one.
const HEAP_VARIABLE: &str = pprof_alloc::PPROF_SAMPLE_RATE_ENV;

static ONE_AT_A_TIME: Semaphore = Semaphore::const_new(1);

#[derive(Debug, thiserror::Error)]
pub enum ProfileError {
    #[error("another profile is being taken; try again when it is done")]
    Busy,
    #[error("allocations are not being sampled; start the process with {HEAP_VARIABLE}=65536 in its environment")]
    NotSampling,
    #[error("cannot take the profile: {0}")]
    Failed(String),
}

/// Samples the running threads. Dropping the future ends that.
pub async fn cpu(duration: Duration) -> Result<Vec<u8>, ProfileError> {
    let (_waiting, abandoned) = std::sync::mpsc::channel();
    take(move || cpu::sample(duration, &abandoned)).await
}

/// What is allocated now, and what has been since the start.
pub async fn heap() -> Result<Vec<u8>, ProfileError> {
    let rate = std::env::var(HEAP_VARIABLE).ok().filter(|rate| rate.bytes().all(|byte| byte.is_ascii_digit()));
    rate.and_then(|rate| rate.parse::<std::num::NonZeroUsize>().ok()).ok_or(ProfileError::NotSampling)?;
    take(|| pprof_alloc::generate_pprof().map_err(|error| error.to_string())).await
}

/// Reading symbols takes long enough to hold up other tasks, so it gets a thread.
async fn take(profile: impl FnOnce() -> Result<Vec<u8>, String> + Send + 'static) -> Result<Vec<u8>, ProfileError> {
    let turn = ONE_AT_A_TIME.try_acquire().map_err(|_| ProfileError::Busy)?;
    let taken = tokio::task::spawn_blocking(move || {
        let _turn = turn;
        profile()
    });
    taken.await.unwrap_or_else(|error| Err(error.to_string())).map_err(ProfileError::Failed)
}
