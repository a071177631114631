//! Prometheus metrics whose series last as long as their owners.
//!
//! A [`Family`] is a `static`. [`Family::with`] returns a handle to one series, which is served until the last handle is
//! dropped. So a removed member's series go with it, and an observation involves no look-up. `prometheus-client` keeps
//! the counts and encodes them.

mod family;
mod kinds;
mod process;

#[cfg(test)]
pub(crate) use family::samples;
pub use family::{Family, render};
pub use kinds::{Counter, Gauge, Histogram, Metric, Summary, Timer};
pub(crate) use process::resident_bytes;
pub use process::watch_process;
pub use prometheus_client::encoding::prometheus_text::CONTENT_TYPE;
