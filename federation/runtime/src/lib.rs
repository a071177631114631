//! What any controller process needs. It knows nothing of federation.
//!
//! | Module | Job | Builds on |
//! |---|---|---|
//! | [`controller`] | Watches, reflectors, work queues, leader election, Events and conditions | `client`, `telemetry` |
//! | [`server`] | HTTP ports for health checks, metrics and webhooks | `client`, `pki` |
//! | [`client`] | Calls to an API server, with deadlines, rate limits and a write fence | `config`, `pki`, `telemetry` |
//! | [`config`] | Flags, manifests and kubeconfigs | `pki` |
//! | [`pki`] | Certificates and their rotation | |
//! | [`telemetry`] | Logs, metrics and profiles | |
//!
//! The single files beside these folders are small utilities, and import no folder. The types that nearly every
//! controller uses are exported from the root too.

mod backoff;
pub mod client;
pub mod config;
pub mod controller;
#[cfg(test)]
mod fuzz;
pub mod hash;
pub mod memory;
pub mod pki;
mod send_window;
pub mod server;
pub mod signals;
pub mod simulation;
mod task;
pub mod telemetry;
pub mod terminal;
mod token_bucket;
pub mod url;

pub use backoff::Backoff;
pub use client::{
    Api, ApiError, Fence, FenceHandle, Key, Limiter, Meta, REQUEST_DEADLINE, Request, Resource, Version, describe,
};
pub use controller::{
    events::{Events, Warning},
    queue::{Priority, Queue},
    supervisor::{Failure, Supervisor},
};
pub use send_window::SendWindow;
pub use task::{Task, consume_budget_for, cooperative};
