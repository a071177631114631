//! Makes a cluster a member, in push or in pull mode.

pub mod endpoint;
mod preflight;
pub mod pull;
pub mod push;
pub mod settings;
