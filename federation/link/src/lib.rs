//! The protocol between manager and agent, both ends.

pub mod joining;
mod pipe;
pub mod wire;

pub use pipe::Pipe;
