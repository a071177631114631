//! The group `scheduling.kubefed.io`.

use std::collections::BTreeMap;

use k8s_openapi::{
    apiextensions_apiserver::pkg::apis::apiextensions::v1::{CustomResourceDefinition, JSON},
    apimachinery::pkg::apis::meta::v1::{Condition, Time},
};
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
    printcolumn(name = "Split", type_ = "string", json_path = ".status.summary"),
    printcolumn(name = "Ready", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].status"),
    printcolumn(name = "Reason", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].reason"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ReplicaSchedulingPreferenceSpec {
    /// The kind of the workload, such as `FederatedDeployment`. Its copies must have a scale subresource.
    pub target_kind: String,
    /// The number of replicas over all members.
    #[schemars(range(min = 0))]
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
    /// Whether the split is also written into the workload's placement and overrides. Absent means true.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mirror: Option<bool>,
}

/// One member's share of the replicas.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "!has(self.minReplicas) || !has(self.maxReplicas) || self.minReplicas <= self.maxReplicas",
    "message": "minReplicas must not be above maxReplicas",
}]))]
#[non_exhaustive]
pub struct ClusterPreference {
    /// The replicas that the member gets before weights count. Absent means 0.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0))]
    pub min_replicas: Option<i64>,
    /// The most replicas that the member gets. Absent means no limit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0))]
    pub max_replicas: Option<i64>,
    /// The member's share of the remaining replicas, relative to the other weights. Absent means 0.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0))]
    pub weight: Option<i64>,
}

/// The split that is in force, and why. Members are served from here, so it outlives an edit that cannot be used.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ReplicaSchedulingPreferenceStatus {
    /// The generation that the conditions describe.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(extend("default" = -1))]
    pub observed_generation: Option<i64>,
    /// `Ready`, and while they hold, `Reconciling`, `Stalled` and `MirrorFailed`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
    /// The generation that the split was made for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub scheduled_generation: Option<i64>,
    /// The kind of the workload that the split was made for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub target_kind: Option<String>,
    /// Where a copy has its number of replicas, as a JSON Pointer.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replicas_path: Option<String>,
    /// The split in one line, such as `lima=4 oslo=2`. A long one is cut short.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub summary: Option<String>,
    /// The members that hold a copy, sorted by name.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub clusters: Vec<ClusterShare>,
    /// The keys of `spec.clusters` that the split was made for. They tell a mistyped name from one that was there before.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub named_clusters: Option<Vec<String>>,
    /// The JSON of the workload's selector that the split was made for, with `intersectWithClusterSelector`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub selected_by: Option<String>,
}

/// One member's part of the split.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ClusterShare {
    /// The name of the member's KubeFedCluster.
    pub name: String,
    /// The replicas that its copy is set to.
    #[schemars(with = "i32")]
    pub replicas: u32,
    /// The replicas that it is meant to have. This is below `replicas` while their replacements are not ready.
    #[schemars(with = "i32")]
    pub target_replicas: u32,
    /// The replicas that it has room for, while some of its Pods cannot be created or scheduled.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<i32>")]
    pub capacity: Option<u32>,
    /// Since when its copy has been unable to create further Pods, as under a full ResourceQuota.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pods_refused_since: Option<Time>,
    /// Whether it takes part: `Active`, `Unreachable`, `FailedOver` or `Returning`.
    pub state: ShareState,
    /// How `targetReplicas` came about.
    pub message: String,
}

/// Whether a member takes part in the split.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ShareState {
    /// It is ready, and has its share.
    #[default]
    Active,
    /// It is not ready, and keeps its share for now.
    Unreachable,
    /// It is not ready, and its share has gone to the others.
    FailedOver,
    /// It is ready again, and gets a share once `availableDelay` has passed.
    Returning,
}

impl ShareState {
    /// Whether the member has a share of its own.
    pub fn takes_part(self) -> bool {
        matches!(self, Self::Active | Self::Unreachable)
    }
}

impl ReplicaSchedulingPreference {
    /// KubeFed allows a preference without a spec. The server hands such an object out with one that names no
    /// workload, so that it decodes and has no effect.
    pub(crate) fn definition() -> CustomResourceDefinition {
        let mut crd = schema::definition::<Self>();
        schema::default_status(&mut crd);
        if let Some(root) = schema::root_mut(&mut crd) {
            root.required = None;
            if let Some(spec) = schema::property_mut(root, "spec") {
                spec.default = Some(JSON(serde_json::json!(ReplicaSchedulingPreferenceSpec::default())));
            }
        }
        crd
    }
}
