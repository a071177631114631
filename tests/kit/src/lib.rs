//! The harness for integration tests and the benchmark.
//!
//! ```text
//! test --admin clients-------------------> host, a, b, c    (real control planes, shared by all tests)
//! manager and CLI --> a relay for each --> host, a, b, c    (relays record requests and inject faults)
//! agents ------------> a wire for each --> manager          (in pull mode; each uses its own member's relay)
//! ```
//!
//! A test begins with a [`Federation`]. Helpers panic rather than return errors, with what they saw in the message.

#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used, reason = "a harness fails its test by panicking")]

mod cluster;
mod failure;
mod federation;
mod fleet;
mod metrics;
mod objects;
mod process;
mod proxy;
mod relay;
mod transport;
mod visitor;
mod wait;
mod watch;
mod wire;

pub use cluster::{Cluster, Reply, Target};
pub use federation::{Daemon, Federation, Setup, Site};
pub use federation_sandbox::{Access, Programs, write_kubeconfig};
pub use fleet::kubectl_program;
pub use metrics::{WriteCounts, WriteKind};
pub use objects::{condition, config_map, federated, is_ready, member_status, object, unique};
pub use process::{Output, Process};
pub use proxy::Proxy;
pub use relay::{Certificate, Relay, Request, Rule, RuleBuilder};
pub use rustix::process::Signal;
pub use visitor::{Page, Visitor};
pub use wait::{PATIENCE, consistently, eventually, eventually_within};
pub use watch::Watch;
pub use wire::Wire;
