//! The agent's end of the link.
//!
//! A [`Client`] takes the manager's desired state and applies it through `federation_deliver`. Its `State` has a
//! `TypeState` for each type, which has a `Subscription` while a manager delivers that type. Without a manager, the
//! client goes on repairing drift, and removes nothing.

mod answers;
mod client;
mod fallback;
mod grant;
mod outgoing;
mod parts;
mod runs;
mod saves;
mod session;
mod state;
#[cfg(test)]
mod tests;
mod type_state;
mod upgrade;

pub use client::Client;
pub use saves::Unsaved;
pub use state::Snapshot;
