//! Deploys the manager and the agent, from the base manifests of the Helm chart.

pub mod agent;
mod base;
pub mod manager;
pub mod options;
pub mod ownership;
mod readiness;
pub mod rights;
mod secure_port;
pub mod wait;
