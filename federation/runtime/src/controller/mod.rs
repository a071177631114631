//! The parts from which a controller is built.
//!
//! [`watch`] lists and follows a resource, and [`reflector`] keeps a store current with it. Changed keys go into a
//! [`queue`], and a [`supervisor`] restarts work that fails. [`election`] decides which replica acts. [`events`] and
//! [`conditions`] report to users.

pub mod conditions;
pub mod election;
pub mod events;
pub mod queue;
pub mod reflector;
pub mod supervisor;
pub mod watch;
