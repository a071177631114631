//! A small HTTP server for probes, metrics and webhooks, with a bound on all that a client can make it hold.

mod access;
mod address;
mod connection;
pub mod health;
mod message;
mod port;

pub use access::{Authorizer, Denial};
pub use address::Address;
pub use message::{BodyReader, Request, Response, content, query, text};
pub use port::{Binding, Port, serve_plain};
