//! The `federation` binary against real control planes. One test binary, so that they start once.

#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used, reason = "helpers fail their test by panicking")]

mod absence;
mod canary;
mod certificates;
mod credentials;
#[cfg(feature = "demo")]
mod demo;
mod deployed;
mod enable;
mod federate;
mod files;
mod fixtures;
mod garbage;
mod health;
mod install;
mod invocation;
mod join;
mod kubeconfig;
mod limits;
mod manual;
mod membership;
mod namespace_scope;
mod own_objects;
mod process;
mod pull;
mod releases;
mod replicas;
mod resource_sync;
mod rollouts;
mod schema;
mod serving;
mod sight;
mod static_resources;
mod sync;
mod takeover;
mod tenants;
mod types;
mod uninstall;
mod unjoin;
mod versions;
mod webhook;

/// The program under test.
const BINARY: &str = env!("CARGO_BIN_EXE_federation");
