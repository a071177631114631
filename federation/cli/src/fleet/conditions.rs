//! Looks up the conditions that several commands show.

use federation_crds::core::{ClusterCondition, KubeFedCluster};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;

/// The condition of this type, whatever its status.
pub fn find<'a>(conditions: &'a [Condition], type_: &str) -> Option<&'a Condition> {
    conditions.iter().find(|condition| condition.type_ == type_)
}

/// The condition that says why a member is ready or not. KubeFed writes `Offline` in place of `Ready`.
pub fn readiness(cluster: &KubeFedCluster) -> Option<&ClusterCondition> {
    cluster.condition(ClusterCondition::READY).or_else(|| cluster.status.as_ref()?.conditions.first())
}

/// The manager's warning that a member's credentials are about to expire.
pub fn expiring_credentials(cluster: &KubeFedCluster) -> Option<&ClusterCondition> {
    cluster.condition(ClusterCondition::CREDENTIALS_EXPIRING).filter(|condition| condition.status == "True")
}
