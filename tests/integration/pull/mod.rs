//! Pull members: the sync and replica tests once more, and what only an agent has.

#![allow(clippy::duplicate_mod, reason = "the same tests are compiled with other fixtures")]

mod failover;
mod fixtures;
mod isolation;
mod joining;
mod mishaps;
mod offline;
mod renewal;
#[path = "../replicas/mod.rs"]
mod replicas;
mod stand_in;
#[path = "../sync/mod.rs"]
mod sync;
