//! What any controller process needs: clients, watches, queues and events. It knows nothing of federation.

mod api;
mod backoff;
pub mod client;
mod error;
mod events;
mod key;
mod limiter;
mod meta;
mod queue;
mod request;
pub mod store;
mod task;
pub mod watch;

pub use api::{Api, REQUEST_DEADLINE};
pub use backoff::Backoff;
pub use error::{ApiError, describe};
pub use events::{Events, Warning};
pub use key::Key;
pub use limiter::Limiter;
pub use meta::{Meta, Version};
pub use queue::{Priority, Queue};
pub use request::{Request, Resource};
pub use task::Task;
