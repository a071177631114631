//! What a controller declares, and what it is given. Nothing here imports a controller.

pub mod configuration;
mod conflicts;
pub mod controller;
pub mod metrics;
pub mod options;
pub mod owned;
pub mod owned_reconciler;
pub mod process;
pub mod rights;
pub mod spans;
pub mod version;
