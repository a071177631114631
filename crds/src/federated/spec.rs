//! What a user declares in a `Federated<Kind>`.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::schema::{any_object, any_value};

/// The object to keep in member clusters, where to keep it, and how it differs from member to member.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct FederatedSpec {
    /// The object as members receive it. Its name, namespace and kind come from the federated object.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "any_object")]
    pub template: Option<Value>,
    /// The members that hold a copy. Without it, none does.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub placement: Option<Placement>,
    /// Changes to the template for some members. Entries with a selector apply in order, then the one that names the
    /// member.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub overrides: Option<Vec<Override>>,
    /// Leave `spec.replicas` of an existing copy as it is, so that an autoscaler in the member can own it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub retain_replicas: Option<bool>,
}

/// The members that hold a copy. A namespaced object reaches only those on which its FederatedNamespace is placed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Placement {
    /// Members by name. When this is present, even empty, `clusterSelector` is ignored.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub clusters: Option<Vec<ClusterReference>>,
    /// Members by the labels of their KubeFedCluster. An empty selector matches all.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cluster_selector: Option<LabelSelector>,
}

/// A member cluster.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct ClusterReference {
    /// The name of its KubeFedCluster.
    pub name: String,
}

impl ClusterReference {
    /// The member with this name.
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into() }
    }
}

/// Changes to the template for one member, or for all that match a selector.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "!(has(self.clusterName) && has(self.clusterSelector))",
    "message": "set clusterName or clusterSelector, not both",
}]))]
#[non_exhaustive]
pub struct Override {
    /// The member that gets these changes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cluster_name: Option<String>,
    /// The members that get these changes, by label. Use it in place of `clusterName`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cluster_selector: Option<LabelSelector>,
    /// A JSON Patch, applied in order and all or nothing.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cluster_overrides: Option<Vec<PatchOperation>>,
}

/// One change to the template.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
// Not CEL, which cannot see a field that has no type.
#[schemars(extend("not" = {"required": ["value", "valueTemplate"]}))]
#[non_exhaustive]
pub struct PatchOperation {
    /// `add`, `remove` or `replace` (the default). `replace` also adds a key that is missing.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(pattern("^(add|remove|replace)?$"))]
    pub op: Option<String>,
    /// A JSON Pointer from the root of the object, such as `/spec/replicas`. Beneath a list, a negative index counts
    /// from the end, `-` appends, and `[name=web]` is the item with that key.
    pub path: String,
    /// The new value.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "any_value")]
    pub value: Option<Value>,
    /// A string to use in place of `value`, with `${cluster.name}` and `${cluster.labels.KEY}` filled in. Setting
    /// both is refused.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub value_template: Option<String>,
}
