//! What a process reports about itself: logs, metrics and profiles. It also gives back unused memory.

pub mod logging;
pub mod memory;
pub mod metrics;
pub mod profiling;
