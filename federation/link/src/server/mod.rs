//! The manager's end of the link.
//!
//! A [`Peer`] stands for one pull member. A [`Delivery`] gives the controllers a `MemberClient` for it, and each type
//! that they open has a `RemoteCache` with the desired state of its copies and the status that the agent last sent.
//! [`Peer::serve`] runs the agent's stream, and brings both ends in line after each reconnection.

mod member;
mod messages;
mod pacing;
mod peer;
mod questions;
mod remote_cache;
mod session;
mod state;

pub use member::Delivery;
pub use peer::{Peer, Peers};
pub use state::{Agent, Contact};
