//! Gives freed memory back to the system.

use std::time::Duration;

const PERIOD: Duration = Duration::from_secs(5);

/// Releases the allocator's free pages now and then, and never returns. By itself glibc releases only those at the end
/// of a heap, so a process would stay as large as it was during its last burst.
///
/// The image also fixes two of glibc's thresholds, which a program can only do with `unsafe`.
pub async fn release_free_pages() {
    loop {
        tokio::time::sleep(PERIOD).await;
        #[cfg(all(target_os = "linux", target_env = "gnu"))]
        pprof_alloc::stats::malloc::malloc_trim();
    }
}
