//! What the manager reports in a `Federated<Kind>`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::schema::any_object;

/// Where the object is, and why it is not everywhere that it should be.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
// Without a status, tools that follow kstatus would take an object that the manager has not yet seen for ready.
#[schemars(extend("default" = {"observedGeneration": -1}))]
#[non_exhaustive]
pub struct FederatedStatus {
    /// The generation that this status describes; -1 until the manager has seen the object.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// `Propagation`, and `Ready`, `Reconciling` and `Stalled` as in the kstatus convention. Under a RolloutPolicy,
    /// also `Released`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<FederatedCondition>,
    /// Every member that was asked for or may still hold a copy, sorted by name.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub clusters: Vec<ClusterStatus>,
    /// JSON Pointers to the fields that members do not know and that copies were written without. A new copy is
    /// written without them too. Any other unknown field is refused, unless the object has `kubefed.io/unknown-fields`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ignored_fields: Vec<String>,
    /// How many members hold an up-to-date copy.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub placed_clusters: Option<i64>,
    /// How many members should hold a copy.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub wanted_clusters: Option<i64>,
    /// The JSON of the selector that last chose the members. It tells an edit of the placement from a change of labels.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub selected_by: Option<String>,
    /// What the next edit is compared with, to tell a mistyped name from one that was there before.
    #[serde(default, skip_serializing_if = "Baseline::is_empty")]
    pub baseline: Baseline,
}

/// The names in the last spec that was followed with no hold.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Baseline {
    /// A digest of the member names and selectors in `spec.overrides`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub override_targets: Option<String>,
    /// The member names and labels in `spec.overrides` that no member had.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unknown_names: Vec<String>,
    /// Where a copy has the replicas that a ReplicaSchedulingPreference gave it, as a JSON Pointer.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replicas_path: Option<String>,
    /// The members in `spec.placement.clusters`, for a FederatedNamespace that has no copies of its own.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub clusters: Vec<String>,
}

impl Baseline {
    /// Whether nothing is recorded.
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

/// What one member was given by the last spec that was followed there.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ClusterBaseline {
    /// The number of override operations that it got.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<i32>")]
    pub operations: Option<u32>,
    /// A Bloom filter of the paths of those operations.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub paths: Option<i64>,
    /// The replicas that a ReplicaSchedulingPreference gave it, where the spec by itself gives it fewer or no copy.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<i32>")]
    pub replicas: Option<u32>,
    /// The spec had no template.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub no_template: bool,
}

impl ClusterBaseline {
    /// Whether nothing is recorded.
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

/// One aspect of the object's state.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct FederatedCondition {
    /// The aspect: `Propagation`, `Ready`, `Reconciling`, `Stalled` or `Released`.
    #[serde(rename = "type")]
    pub type_: String,
    /// `True`, `False` or `Unknown`.
    pub status: String,
    /// The cause, for programs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// The cause, in words.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    /// The generation that this condition describes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// When the condition, or the members that it sums up, last changed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(extend("format" = "date-time"))]
    pub last_update_time: Option<String>,
    /// When the status or the reason last changed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(extend("format" = "date-time"))]
    pub last_transition_time: Option<String>,
}

/// The state of the copy in one member.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ClusterStatus {
    /// The name of the member's KubeFedCluster.
    pub name: String,
    /// Absent when the copy is up to date; otherwise the reason that it is not, such as `ClusterNotReady`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub status: Option<String>,
    /// The cause, in words.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    /// The health of the copy: `Healthy`, `Progressing`, `Failed`, or `NotJudged` where it cannot be read. Absent for a
    /// kind that has no health, such as ConfigMap.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub health: Option<String>,
    /// For a kind that runs once, such as a Job: the digest of the manifest that was created. It is not created again.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub created_digest: Option<String>,
    /// For such a kind under a RolloutPolicy: the manifests that have been created, the latest last. A rollback creates
    /// none of them again.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub runs: Vec<Run>,
    /// Any copy was written for a deleted object of this name, and has yet to be taken over.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub inherited: bool,
    /// The copy's own status, where it is collected.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "any_object")]
    pub remote_status: Option<Value>,
    /// An edit took this member out of the placement.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub unplaced: bool,
    /// No member has this name, and the edit that brought it in is held.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub suspect: bool,
    /// What the next edit is compared with, to tell what it would take from this member.
    #[serde(default, skip_serializing_if = "ClusterBaseline::is_empty")]
    pub baseline: ClusterBaseline,
    /// What waits for `federation approve`. It stays until the action is done, or is no longer asked for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hold: Option<Hold>,
    /// The last change to the copy that had to be undone.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_drift: Option<Drift>,
}

/// One manifest of a kind that runs once, which has been created in the member.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Run {
    /// The first ten digits of the manifest's digest.
    pub digest: String,
    /// It was seen to succeed.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub succeeded: bool,
}

/// A change that somebody made to a copy in the member.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Drift {
    /// When it was undone. Repeats by the same writer within a minute are not recorded.
    #[schemars(extend("format" = "date-time"))]
    pub time: String,
    /// The field manager that had last written to the copy. A deletion names none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub manager: Option<String>,
    /// The copy had been deleted.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub deleted: bool,
}

/// An action on one copy that needs a person's approval.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Hold {
    /// New with each hold, so that no earlier approval counts for it. The holds that one edit causes share it.
    pub id: String,
    /// `Remove`, `Replace` or `Update`.
    pub action: String,
    /// Why, for programs: `Protected` or `MemberLabels`, for example.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub causes: Vec<String>,
}
