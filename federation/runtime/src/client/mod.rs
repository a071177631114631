//! The client for an API server: connections, requests, errors, and the limits on calls.
//!
//! [`Api`] is the handle that controllers use. A [`Dialer`] holds the credentials and opens its connections, and
//! [`ClientOptions`] add rate limits and a [`Fence`], which stops writes once the process may no longer be the leader.

mod absence;
pub(crate) mod api;
mod auth;
mod bulk;
mod connector;
mod deadline;
pub(crate) mod dialer;
mod discovery;
mod download;
mod error;
mod fence;
mod key;
pub(crate) mod limiter;
mod meta;
mod metrics;
mod options;
mod redaction;
mod request;
mod sender;
mod throttle;
mod tls;

pub use api::{Api, REQUEST_DEADLINE};
pub use bulk::LARGE_BYTES;
pub use connector::dial;
pub use dialer::{Dialer, SharedToken, connect};
pub use error::{ApiError, ConnectError, describe};
pub use fence::{Fence, FenceHandle};
pub use key::Key;
pub use limiter::Limiter;
pub use meta::{Meta, Version};
pub use options::{BrokenWatches, ClientLimits, ClientOptions, InitialLists, RateLimit};
pub use redaction::without_tokens;
pub use request::{Request, Resource};
pub use tls::certificates;
