//! What any controller process needs: clients, watches, queues and events. It knows nothing of federation.

mod api;
mod backoff;
pub mod client;
pub mod conditions;
mod conduct;
mod discovery;
pub mod election;
mod error;
mod events;
mod fence;
pub mod files;
pub mod flags;
mod key;
mod limiter;
mod meta;
pub mod pki;
mod queue;
mod request;
pub mod store;
mod supervisor;
mod task;
pub mod watch;

pub use api::{Api, REQUEST_DEADLINE};
pub use backoff::Backoff;
pub use conduct::{Conduct, FirstLists, Pace};
pub use error::{ApiError, describe};
pub use events::{Events, Warning};
pub use fence::{Bolt, Fence};
pub use key::Key;
pub use limiter::Limiter;
pub use meta::{Meta, Version};
pub use queue::{Priority, Queue};
pub use request::{Request, Resource};
pub use supervisor::{Failure, Supervisor};
pub use task::Task;
