//! The `Federated<Kind>` types, which all share one spec and one status.

mod spec;
mod status;

pub use spec::{ClusterReference, FederatedSpec, Override, PatchOperation, Placement};
pub use status::{ClusterStatus, FederatedCondition, FederatedStatus};
