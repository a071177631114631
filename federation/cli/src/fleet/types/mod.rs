//! Resource types: those that Kubernetes defines, the federated ones that stand for them, and their configs on the host.

pub mod built_in;
pub mod configs;
pub mod custom;
pub mod enabled;
pub mod federated_api;
pub mod inference;
pub mod replicas;
