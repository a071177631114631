//! The fleet as the commands that only look see it. Nothing in here stores anything in a cluster.

pub mod declared;
pub mod explanation;
mod inference;
pub mod installation;
pub mod leader;
pub mod lease;
pub mod live;
pub mod naming;
pub mod overview;
pub mod reach;
pub mod reader;
pub mod stock;
