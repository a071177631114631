//! The status of a KubeFedConfig, which is that of the installation.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::ControllerState;

/// The state of the installation, as its leader last wrote it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct KubeFedConfigStatus {
    /// The generation that this status is about.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// `Available`, `Progressing`, `Degraded` and `Upgradeable`, and then the conditions of the controllers that
    /// have something to report.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
    /// Which controllers are switched on.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub controllers: Vec<ControllerStatus>,
    /// The versions of the manager and of the host's Kubernetes.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub versions: Vec<ComponentVersion>,
    /// The spec that is in force. Where the spec has a bad value, this has the last good one.
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    #[schemars(schema_with = "crate::schema::any_object")]
    pub effective_configuration: Map<String, Value>,
    /// What to look at when something is wrong.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub related_objects: Vec<RelatedObject>,
}

/// One of the manager's controllers.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct ControllerStatus {
    /// Its name in `--controllers`.
    pub name: String,
    /// Whether it is switched on. The conditions say if it fails.
    pub state: ControllerState,
    /// Why it is switched off.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
}

impl ControllerStatus {
    /// A controller that runs, unless there is a reason why not.
    pub fn new(name: &str, off_because: Option<String>) -> Self {
        let state = if off_because.is_some() { ControllerState::NotRunning } else { ControllerState::Running };
        Self { name: name.into(), state, message: off_because }
    }
}

/// The version of one program.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct ComponentVersion {
    /// The program.
    pub name: String,
    /// Its version.
    pub version: String,
}

impl ComponentVersion {
    /// A program and its version.
    pub fn new(name: &str, version: &str) -> Self {
        Self { name: name.into(), version: version.into() }
    }
}

/// An object on the host, or all of one resource.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct RelatedObject {
    /// The API group, which is empty for the core group.
    pub group: String,
    /// The plural.
    pub resource: String,
    /// Empty for a cluster-scoped object.
    pub namespace: String,
    /// Empty for all objects of the resource.
    pub name: String,
}

impl RelatedObject {
    /// A reference from its four parts.
    pub fn new(group: &str, resource: &str, namespace: &str, name: &str) -> Self {
        Self { group: group.into(), resource: resource.into(), namespace: namespace.into(), name: name.into() }
    }
}
