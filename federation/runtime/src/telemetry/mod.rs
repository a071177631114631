//! What a process reports about itself: logs, metrics and profiles.

pub mod logging;
pub mod metrics;
pub mod profiling;
