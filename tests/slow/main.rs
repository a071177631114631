//! The soak, and the scenarios that are too large or too long for every run. `docs/reference/testing/soak.md` describes them.

#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used, reason = "helpers fail their test by panicking")]

mod credentials;
mod fixtures;
mod memory;
#[cfg(target_os = "linux")]
mod poor_link;
mod scale;
mod silent_member;
mod soak;
mod versions;
mod vitals;
