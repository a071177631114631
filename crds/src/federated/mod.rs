//! The `Federated<Kind>` types, which all share one spec and one status.

mod definition;
mod spec;
mod status;

pub use definition::{DEFAULT_GROUP, DEFAULT_VERSION, FederatedType, default_types};
pub use spec::{ClusterReference, FederatedSpec, Override, PatchOperation, Placement};
pub use status::{Baseline, ClusterBaseline, ClusterStatus, Drift, FederatedCondition, FederatedStatus, Hold, Run};
