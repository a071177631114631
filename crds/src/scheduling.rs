//! The group `scheduling.kubefed.io`.

use std::collections::BTreeMap;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{CustomResourceDefinition, JSON};
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::schema;

/// How many replicas there are, and how members share them.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "scheduling.kubefed.io",
    version = "v1alpha1",
    kind = "ReplicaSchedulingPreference",
    namespaced,
    shortname = "rsp",
    status = "ReplicaSchedulingPreferenceStatus",
    derive = "Default",
    derive = "PartialEq",
    doc = "Splits the replicas of the federated workload with the same name among members.",
    printcolumn(name = "Target", type_ = "string", json_path = ".spec.targetKind"),
    printcolumn(name = "Replicas", type_ = "integer", json_path = ".spec.totalReplicas"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ReplicaSchedulingPreferenceSpec {
    /// The kind of the workload, such as `FederatedDeployment`.
    pub target_kind: String,
    /// The number of replicas over all members.
    pub total_replicas: i32,
    /// Whether running replicas may be moved to bring the split closer to the weights.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub rebalance: bool,
    /// Whether only the members that the workload's `clusterSelector` matches get replicas.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub intersect_with_cluster_selector: bool,
    /// Preferences by member name; `*` stands for every other member. Without any, all members weigh the same.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub clusters: BTreeMap<String, ClusterPreference>,
}

/// One member's share of the replicas.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ClusterPreference {
    /// The replicas that the member gets before weights count. Absent means 0.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub min_replicas: Option<i64>,
    /// The most replicas that the member gets. Absent means no limit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_replicas: Option<i64>,
    /// The member's share of the remaining replicas, relative to the other weights. Absent means 0.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub weight: Option<i64>,
}

/// Empty, as in KubeFed.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct ReplicaSchedulingPreferenceStatus {}

impl ReplicaSchedulingPreference {
    /// KubeFed allows a preference without a spec. The server hands such an object out with one that names no
    /// workload, so that it decodes and has no effect.
    pub(crate) fn definition() -> CustomResourceDefinition {
        let mut crd = schema::definition::<Self>();
        if let Some(root) = schema::root_mut(&mut crd) {
            root.required = None;
            if let Some(spec) = schema::property_mut(root, "spec") {
                spec.default = Some(JSON(serde_json::json!(ReplicaSchedulingPreferenceSpec::default())));
            }
        }
        crd
    }
}
