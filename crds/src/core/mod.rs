//! The group `core.kubefed.io`. Type configs, clusters and the config count only in the system namespace.

mod cluster;
mod config;
mod config_status;
mod deletion_guard;
mod propagated_version;
mod resource_sync;
mod service_status;
mod type_config;
mod type_health;

use std::fmt;

pub use cluster::{
    AgentStatus, ClusterCondition, KubeFedCluster, KubeFedClusterSpec, KubeFedClusterStatus, LatencyProfile, Mode,
    SecretReference, TlsValidation,
};
pub use config::{
    Adoption, ClusterHealthCheck, ControllerDuration, Feature, FeatureGate, KubeFedConfig, KubeFedConfigSpec,
    LeaderElect, ResourceLock, StatusController, SyncController,
};
pub use config_status::{ComponentVersion, ControllerStatus, KubeFedConfigStatus, RelatedObject};
pub use deletion_guard::DeletionGuard;
/// A duration in Go's notation, such as `20s` or `1h30m`.
pub use kube::core::Duration as GoDuration;
pub use propagated_version::{
    ClusterObjectVersion, ClusterPropagatedVersion, ClusterPropagatedVersionFields, PropagatedVersion,
    PropagatedVersionFields, PropagatedVersionStatus,
};
pub use resource_sync::{SyncedKind, SyncedResource};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
pub use service_status::{FederatedServiceStatus, FederatedServiceStatusFields, MemberServiceStatus};
pub use type_config::{
    ApiResource, ControllerState, FederatedTypeConfig, FederatedTypeConfigSpec, FederatedTypeConfigStatus,
    NameMismatch, plural_of,
};
pub use type_health::{HealthRules, HealthTest, InvalidHealth, TypeHealth};

/// Whether something spans a cluster or lives in a namespace.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum Scope {
    /// The whole cluster.
    #[default]
    Cluster,
    /// One namespace.
    Namespaced,
}

impl fmt::Display for Scope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Cluster => "Cluster",
            Self::Namespaced => "Namespaced",
        })
    }
}

/// A switch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum Toggle {
    /// On.
    Enabled,
    /// Off.
    #[default]
    Disabled,
}

impl Toggle {
    /// Whether the switch is on.
    pub fn is_enabled(self) -> bool {
        self == Self::Enabled
    }
}
