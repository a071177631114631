//! RolloutPolicy, of the group `scheduling.kubefed.io`: how edits are released to members, stage by stage.

mod status;

use k8s_openapi::{
    apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition,
    apimachinery::pkg::{apis::meta::v1::LabelSelector, util::intstr::IntOrString},
};
use kube::CustomResource;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

pub use self::status::{
    MemberProgress, MemberState, Outcome, Phase, RevisionRecord, RolloutPolicyStatus, ScheduledObject, SelectedType,
};
use crate::{
    core::GoDuration,
    schema::{self, label_selector},
};

/// The stage of the members that match no other. It goes last.
pub const LAST_STAGE: &str = "rest";

/// What is released together, and in which order members get it.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "scheduling.kubefed.io",
    version = "v1alpha1",
    kind = "RolloutPolicy",
    namespaced,
    status = "RolloutPolicyStatus",
    derive = "Default",
    derive = "PartialEq",
    doc = "Releases edits of the selected federated objects as numbered revisions, stage by stage.",
    printcolumn(name = "Revision", type_ = "integer", json_path = ".status.revision"),
    printcolumn(name = "Latest", type_ = "integer", json_path = ".status.latestRevision"),
    printcolumn(name = "Stage", type_ = "string", json_path = ".status.stage"),
    printcolumn(name = "Progress", type_ = "string", json_path = ".status.progress"),
    printcolumn(name = "Phase", type_ = "string", json_path = ".status.phase"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"),
    printcolumn(name = "Message", type_ = "string", json_path = ".status.message", priority = 1)
)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "has(self.selector) != has(self.agentImage)",
    "message": "set selector to release federated objects, or agentImage to upgrade agents, but not both",
    "fieldPath": ".selector",
}, {
    "rule": "has(self.agentImage) == has(oldSelf.agentImage)",
    "message": "a policy is for objects or for agents for good; create another",
    "fieldPath": ".agentImage",
}]))]
#[non_exhaustive]
pub struct RolloutPolicySpec {
    /// The federated objects in this namespace that are released together. An empty selector matches all.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "label_selector")]
    pub selector: Option<LabelSelector>,
    /// The image for the agents of pull members, in place of `selector`. It counts only in the system namespace.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 512), pattern(r"^[A-Za-z0-9][-A-Za-z0-9._:/@\[\]]*$"))]
    pub agent_image: Option<String>,
    /// A member is in the first stage that matches it. The others go last, in a stage named `rest`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32), extend("x-kubernetes-validations" = [{
        "rule": "self.all(stage, self.exists_one(other, other.name == stage.name))",
        "message": "each stage needs a name of its own",
    }]))]
    pub stages: Vec<Stage>,
    /// How long a member may take to become healthy. Absent means 10m.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "deadline")]
    pub progress_deadline: Option<GoDuration>,
    /// `Pause` (the default) stops a failed rollout where it is. `Rollback` returns the updated members.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub on_failure: Option<OnFailure>,
    /// How many revisions are kept. Those that a member holds or a rollback needs are kept beyond it. Absent means 5.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 20))]
    pub revision_history_limit: Option<i32>,
}

/// Members that get a revision together.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Stage {
    /// Its name in status.
    #[schemars(length(max = 63), pattern("^[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$"))]
    #[schemars(extend("x-kubernetes-validations" = [{
        "rule": "self != 'rest'",
        "message": "rest stands for the members that match no stage; choose another name",
    }]))]
    pub name: String,
    /// Its members, by the labels of their KubeFedCluster. An empty selector matches all that are in no earlier stage.
    #[schemars(schema_with = "label_selector")]
    pub cluster_selector: LabelSelector,
    /// How long a member's copies must stay healthy before it is done. Absent means no time.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "soak")]
    pub soak: Option<GoDuration>,
    /// How many members may be updating or unavailable at once: a number without quotes, or a percentage of the stage,
    /// rounded down to at least one. Absent means the whole stage, and for agents one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "number_or_percentage")]
    pub max_concurrent: Option<IntOrString>,
    /// Whether the stage waits for `federation rollout promote` before it begins.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub approval: bool,
    /// Whether the rollout goes on by itself when the stage can prove nothing, because it has no member, no copy of what
    /// changed, or no replica. Otherwise later stages wait for `federation rollout promote`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub optional: bool,
}

/// What follows a refused write, a `Failed` copy or a missed deadline.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub enum OnFailure {
    /// No further member is updated.
    #[default]
    Pause,
    /// Every updated member returns to the last good revision.
    Rollback,
}

impl RolloutPolicy {
    pub(crate) fn definition() -> CustomResourceDefinition {
        let mut crd = schema::definition::<Self>();
        schema::default_status(&mut crd);
        crd
    }
}

fn soak(_: &mut SchemaGenerator) -> Schema {
    duration(">=", "must be a duration, such as 0s, 20s or 1h30m")
}

fn deadline(_: &mut SchemaGenerator) -> Schema {
    duration(">", "must be a duration above zero, such as 20s or 1h30m")
}

/// The form is checked first, since the error of a failed conversion would bury the message.
fn duration(relation_to_zero: &str, message: &str) -> Schema {
    let rule =
        format!("self.matches('^([0-9.]+(ns|us|ms|s|m|h))+$') && duration(self) {relation_to_zero} duration('0s')");
    json_schema!({"type": "string", "maxLength": 64, "x-kubernetes-validations": [{"rule": rule, "message": message}]})
}

/// It has no CEL rule. Before Kubernetes 1.34, the cost estimate ignores the `maxLength` of such a value, so any rule that
/// reads its text is over budget.
fn number_or_percentage(_: &mut SchemaGenerator) -> Schema {
    json_schema!({
        "x-kubernetes-int-or-string": true,
        "minimum": 1,
        "maximum": 1_000_000,
        "pattern": "^(100|[1-9][0-9]?)%$",
    })
}
