//! The fleet as the commands that only look see it. Nothing in here stores anything in a cluster.

pub mod conditions;
pub mod connection;
pub mod copies;
pub mod diff;
pub mod explanation;
pub mod holds;
pub mod host;
pub mod installation;
pub mod leader;
pub mod lease;
pub mod live;
pub mod lookup;
pub mod overview;
pub mod rows;
pub mod snapshot;
pub mod types;
