//! HTTP ports for health checks, metrics and webhooks, with a bound on all that a client can make them hold.
//!
//! An [`axum::Router`] answers the requests. A [`Port`] accepts the connections itself, because `axum::serve` limits
//! neither their number nor their idle time, and cannot move to another address.

mod access;
mod address;
mod body;
mod connection;
pub mod health;
mod port;
mod routing;

pub use access::{Authorizer, Denial};
pub use address::Address;
pub use axum::{extract::Request, response::Response};
pub use body::{BodyError, BodyReader, BufferedBody};
pub use port::{Binding, Port, serve_plain};
pub use routing::{content, get, metrics, not_found, post, query, text};
