//! The protocol between manager and agent, both ends.

pub mod agent;
mod convert;
pub mod joining;
mod outbox;
mod pipe;
pub mod query;
pub mod server;
pub mod transport;
pub mod wire;

pub use outbox::IDLE_TIMEOUT;
pub use pipe::Pipe;
