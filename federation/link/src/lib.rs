//! The protocol between the manager and the agent of a pull member, with both of its ends.
//!
//! The manager sends the desired state of each copy, and the agent answers with its status. `link.proto` defines the
//! messages.
//!
//! | Module | Job |
//! |---|---|
//! | [`server`] | The manager's end. It makes a pull member look to the controllers like a push member |
//! | [`agent`] | The agent's end. It applies the desired state through `federation_deliver`, also while it is alone |
//! | [`query`] | A command's end. It asks pull members through the manager |
//! | [`transport`] | gRPC over HTTP/2, as a [`Pipe`] of messages |
//! | [`wire`] | The messages. `convert` checks them and turns them into the types of `federation_deliver` |
//! | [`joining`] | The Secret that tells an agent where its manager is |

pub mod agent;
mod convert;
mod error;
pub mod joining;
mod outbox;
mod pipe;
pub mod query;
pub mod server;
pub mod transport;
pub mod wire;

pub use error::{IDLE_TIMEOUT, LinkError};
pub use pipe::Pipe;
