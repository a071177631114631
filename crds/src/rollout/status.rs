//! The state of a rollout. Members are served from here, so a new leader goes on where the last one stopped.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, MicroTime, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Which member has been given which revision, and what the rollout waits for.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct RolloutPolicyStatus {
    /// The generation that this status describes; -1 until the manager has seen the policy.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// `Ready`, and while they hold, `Reconciling`, `Stalled` and `Overlapping`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
    /// How the rollout stands.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub phase: Option<Phase>,
    /// The same in words, with what it waits for.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub message: String,
    /// The revision that members are being brought to. 0 stands for what they had before this policy.
    #[serde(default)]
    pub revision: i64,
    /// The revision that holds the objects as they are declared.
    #[serde(default)]
    pub latest_revision: i64,
    /// The last revision that passed every stage. A rollback returns to it.
    #[serde(default)]
    pub stable_revision: i64,
    /// Counts rollouts. A promotion, undo or retry names it, and so cannot act on a later one.
    #[serde(default)]
    pub run: i64,
    /// The stage that is being updated, waits for approval, or has failed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stage: Option<String>,
    /// The members that are done, out of all, such as `3/5`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub progress: Option<String>,
    /// Why the last rollout failed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failure: Option<String>,
    /// The stages that have been given `revision`, while that is not yet the stable one.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub open_stages: Vec<String>,
    /// The open stages that have proven `revision`, or that a person has promoted without proof.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub passed_stages: Vec<String>,
    /// The members on which a selected object is placed, sorted by name.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub clusters: Vec<MemberProgress>,
    /// The objects, as `Kind/name`, of which some copy counts as delivered although its health cannot be read. A long
    /// list is cut short.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub not_judged: Vec<String>,
    /// The stored revisions, oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub revisions: Vec<RevisionRecord>,
    /// The objects that this status takes into account, by type.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub selected: Vec<SelectedType>,
    /// The JSON of the selector that found them. It stays in force if an edit leaves the selector unusable.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub selected_by: Option<String>,
    /// The UIDs of objects in the latest revision that have left the policy. One that returns is new to it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub departed: Vec<String>,
    /// The same, while the rollout has not moved on without them. One that returns takes up its place again.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub absent: Vec<String>,
    /// The objects whose replicas a ReplicaSchedulingPreference has set. Their counts are not staged.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub scheduled: Vec<ScheduledObject>,
}

/// How a rollout stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub enum Phase {
    /// Edits are being collected, or members are being updated.
    Progressing,
    /// A stage that needs approval, or that can prove nothing, waits for `federation rollout promote`.
    AwaitingApproval,
    /// No further member is updated until `federation rollout resume`.
    Paused,
    /// Every member that can be reached has the declared revision.
    Complete,
    /// It has stopped, and a person has to act.
    Failed,
    /// Members are returning to an earlier revision.
    RollingBack,
    /// Members have returned to an earlier revision, so the fleet is behind what is declared.
    RolledBack,
}

/// One member's part in a rollout.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct MemberProgress {
    /// The name of the member's KubeFedCluster.
    pub name: String,
    /// Its stage.
    pub stage: String,
    /// The revision that it has been given. Drift is repaired to it.
    pub revision: i64,
    /// How far it has got.
    pub state: MemberState,
    /// Why it is not done.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    /// Its revision has not passed every stage, so a rollback returns it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub ahead: bool,
    /// It had failed before it was given this revision, so it has until the deadline to recover.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub recovering: bool,
    /// When its update began or, once it is done, since when it has not been healthy.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub start_time: Option<MicroTime>,
    /// When its soak last began.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub soak_time: Option<MicroTime>,
}

/// How far a member has got.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub enum MemberState {
    /// Its turn has not come.
    #[default]
    Waiting,
    /// It has been given the revision, and is not healthy yet.
    Updating,
    /// It is healthy, and has to stay so.
    Soaking,
    /// It has been healthy for the whole soak.
    Done,
    /// It refused a write as invalid, a copy has failed, or it missed the deadline.
    Failed,
    /// It catches up when it returns.
    Unreachable,
    /// A pause or a hold keeps a copy as it is. It catches up when that ends.
    Paused,
}

/// A stored revision.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct RevisionRecord {
    /// Its number.
    pub number: i64,
    /// A hash of what is stored.
    pub digest: String,
    /// The number of Secrets in the system namespace that hold it.
    pub parts: i64,
    /// When it was made.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub creation_time: Option<Time>,
    /// The objects that differ from the revision before. A long list is cut short.
    pub changes: String,
    /// The earlier revision whose content it repeats, as after a revert.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub same_as: Option<i64>,
    /// What became of it. Absent while it is being released.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub outcome: Option<Outcome>,
}

/// What became of a revision.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub enum Outcome {
    /// It passed every stage.
    Complete,
    /// It failed in a member.
    Failed,
    /// A person took it back.
    Undone,
    /// Another rollout began before it was through.
    Superseded,
}

/// The selected objects of one federated type.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct SelectedType {
    /// The API version of the federated type.
    pub api_version: String,
    /// Its plural name.
    pub resource: String,
    /// A hash of the objects' UIDs and generations. Absent if there are none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub digest: Option<String>,
}

/// An object whose replicas a ReplicaSchedulingPreference has set.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ScheduledObject {
    /// The UID of the federated object.
    pub uid: String,
    /// Where a copy has its number of replicas, as a JSON Pointer.
    pub replicas_path: String,
}
