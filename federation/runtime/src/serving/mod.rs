//! A small HTTP server for probes, metrics and webhooks, with a bound on all that a client can make it hold.

mod access;
mod address;
mod connection;
mod message;
mod port;

pub use access::{Denial, Gatekeeper};
pub use address::Address;
pub use message::{Bodies, Request, Response, content, query, text};
pub use port::{Binding, Port, serve_plainly};
