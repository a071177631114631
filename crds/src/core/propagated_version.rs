//! KubeFed's records of what it last wrote. The manager writes none, but an installation that was taken over has them.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A PropagatedVersion has nothing but a status.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "core.kubefed.io",
    version = "v1alpha1",
    kind = "PropagatedVersion",
    namespaced,
    no_spec,
    status = "PropagatedVersionStatus",
    derive = "Default",
    derive = "PartialEq",
    doc = "KubeFed's record of the copies of one namespaced federated object. No longer written."
)]
#[non_exhaustive]
pub struct PropagatedVersionFields {}

/// A ClusterPropagatedVersion has nothing but a status.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "core.kubefed.io",
    version = "v1alpha1",
    kind = "ClusterPropagatedVersion",
    no_spec,
    status = "PropagatedVersionStatus",
    derive = "Default",
    derive = "PartialEq",
    doc = "KubeFed's record of the copies of one cluster-scoped federated object. No longer written."
)]
#[non_exhaustive]
pub struct ClusterPropagatedVersionFields {}

/// What KubeFed last wrote to each member.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct PropagatedVersionStatus {
    /// A hash of the template.
    pub template_version: String,
    /// A hash of the overrides.
    pub overrides_version: String,
    /// The version of each copy after the last write.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub cluster_versions: Vec<ClusterObjectVersion>,
}

/// The version of one copy.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ClusterObjectVersion {
    /// The member that holds the copy.
    pub cluster_name: String,
    /// `gen:<generation>`, or `rv:<resourceVersion>` for a kind that has no generation.
    pub version: String,
}
