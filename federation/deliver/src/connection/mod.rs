//! The connection to one member's API server: its settings, credentials, probe and token renewal.

mod client;
mod credentials;
mod probe;
mod renewal;

pub use self::{
    client::Connection,
    credentials::{Credentials, SettingsError},
    probe::{Probe, ProbeError, Topology},
    renewal::{Joined, RenewalError},
};
