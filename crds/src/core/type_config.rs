//! FederatedTypeConfig: which types are federated.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::{CustomResource, core::Rule};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{InvalidHealth, Scope, Toggle, TypeHealth, type_health};
use crate::schema::DNS_LABEL;

/// The type to federate, and the types that stand for it on the host.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "core.kubefed.io",
    version = "v1beta1",
    kind = "FederatedTypeConfig",
    namespaced,
    shortname = "ftc",
    status = "FederatedTypeConfigStatus",
    derive = "Default",
    derive = "PartialEq",
    doc = "Makes one type federated. Its name is the target's plural name, then a dot and the group if there is one.",
    printcolumn(name = "Kind", type_ = "string", json_path = ".spec.federatedType.kind"),
    printcolumn(name = "Propagation", type_ = "string", json_path = ".spec.propagation"),
    printcolumn(name = "Controller", type_ = "string", json_path = ".status.propagationController"),
    printcolumn(name = "Ready", type_ = "string", json_path = ".status.conditions[?(@.type=='Ready')].status"),
    printcolumn(name = "Reason", type_ = "string", json_path = ".status.conditions[?(@.type=='Ready')].reason"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"),
    validation = name_rule()
)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct FederatedTypeConfigSpec {
    /// The type of the copies in member clusters, such as Deployment.
    pub target_type: ApiResource,
    /// The type that declares them on the host, such as FederatedDeployment.
    #[schemars(extend("x-kubernetes-validations" = [dotted_group_rule()]))]
    pub federated_type: ApiResource,
    /// Whether objects of this type are sent to members. `Disabled` leaves existing copies as they are.
    pub propagation: Toggle,
    /// The type that holds the status collected from members, such as FederatedServiceStatus.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(extend("x-kubernetes-validations" = [dotted_group_rule()]))]
    pub status_type: Option<ApiResource>,
    /// Whether the status of copies is collected. Absent means `Disabled`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub status_collection: Option<Toggle>,
    /// What means that a copy is healthy or has failed, in place of the built-in rules: the lists `healthy` and `failed`,
    /// or the word `None` for a type that has no health.
    // It stays JSON, so that a mistake in it keeps nobody from reading the rest of the config.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "type_health::schema")]
    pub health: Option<serde_json::Value>,
}

/// A misnamed object that was stored before this rule existed can still get a status and lose its finalizer.
fn name_rule() -> Rule {
    Rule::new(
        "(oldSelf.hasValue() && oldSelf.value().spec.targetType == self.spec.targetType) || \
         self.metadata.name == self.spec.targetType.pluralName + \
         (has(self.spec.targetType.group) && self.spec.targetType.group != '' ? '.' + self.spec.targetType.group : '')",
    )
    .optional_old_self(true)
    .message("metadata.name must be spec.targetType.pluralName, then a dot and the group if there is one")
}

fn dotted_group_rule() -> serde_json::Value {
    serde_json::json!({
        "rule": "has(self.group) && self.group.contains('.')",
        "message": "group must be set and contain a dot",
    })
}

/// A type that an API server serves.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ApiResource {
    /// The API group; empty for the core group.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schemars(length(max = 253), pattern(r"^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*)?$"))]
    pub group: String,
    /// The API version, such as `v1`.
    #[serde(default)]
    #[schemars(!default, length(max = 63), pattern(DNS_LABEL))]
    pub version: String,
    /// The kind, such as `Deployment`.
    #[schemars(length(max = 63), pattern("^[A-Za-z]([-A-Za-z0-9]*[A-Za-z0-9])?$"))]
    pub kind: String,
    /// The lower-case plural that appears in URLs, such as `deployments`.
    #[serde(default)]
    #[schemars(!default, length(max = 63), pattern(DNS_LABEL))]
    pub plural_name: String,
    /// Whether objects of the type live in a namespace.
    pub scope: Scope,
}

impl ApiResource {
    /// A type whose plural follows from its kind, by [`plural_of`].
    pub fn new(group: &str, version: &str, kind: &str, scope: Scope) -> Self {
        Self { group: group.into(), version: version.into(), kind: kind.into(), plural_name: plural_of(kind), scope }
    }

    /// `apps/v1`, or `v1` in the core group.
    pub fn api_version(&self) -> String {
        if self.group.is_empty() { self.version.clone() } else { format!("{}/{}", self.group, self.version) }
    }

    /// `deployments.apps`, or `services` in the core group.
    pub fn qualified_name(&self) -> String {
        if self.group.is_empty() { self.plural_name.clone() } else { format!("{}.{}", self.plural_name, self.group) }
    }

    /// Whether objects of the type live in a namespace.
    pub fn is_namespaced(&self) -> bool {
        self.scope == Scope::Namespaced
    }
}

impl From<&ApiResource> for kube::core::ApiResource {
    fn from(resource: &ApiResource) -> Self {
        let kind = kube::core::GroupVersionKind::gvk(&resource.group, &resource.version, &resource.kind);
        Self::from_gvk_with_plural(&kind, &resource.plural_name)
    }
}

/// The plural that KubeFed derives from a kind. It is not always English (`Gateway` gives `gatewaies`), but existing
/// installations have CRDs under these names.
pub fn plural_of(kind: &str) -> String {
    let singular = kind.to_lowercase();
    if ["s", "x", "z", "o", "ch", "sh"].iter().any(|ending| singular.ends_with(ending)) {
        format!("{singular}es")
    } else if let Some(stem) = singular.strip_suffix('y') {
        format!("{stem}ies")
    } else {
        format!("{singular}s")
    }
}

/// What the manager is doing for this type.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct FederatedTypeConfigStatus {
    /// The generation that this status describes.
    #[serde(default)]
    #[schemars(!default, range(min = 0))]
    pub observed_generation: i64,
    /// Whether the controller that sends objects to members is running.
    #[serde(default)]
    #[schemars(!default)]
    pub propagation_controller: ControllerState,
    /// Whether the controller that collects status from members is running.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub status_controller: Option<ControllerState>,
    /// `Ready`, with the cause when the type is not being synced.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
}

/// The state of one of a type's controllers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ControllerState {
    /// Started.
    Running,
    /// Stopped, or never started.
    #[default]
    NotRunning,
}

/// A FederatedTypeConfig is not named for its target type.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the FederatedTypeConfig {actual:?} must be named for its target type: create it again as {expected:?}")]
#[non_exhaustive]
pub struct NameMismatch {
    /// The name that it has.
    pub actual: String,
    /// The name that its target type calls for.
    pub expected: String,
}

impl FederatedTypeConfigSpec {
    /// A spec with propagation on and no status collection.
    pub fn new(target_type: ApiResource, federated_type: ApiResource) -> Self {
        Self { target_type, federated_type, propagation: Toggle::Enabled, ..Self::default() }
    }

    /// Whether the target type is the core group's Namespace.
    pub fn targets_namespaces(&self) -> bool {
        self.target_type.group.is_empty() && self.target_type.kind == "Namespace"
    }

    /// The scope of the federated type, whatever `federatedType.scope` says: the target's, except that a
    /// FederatedNamespace lives in the namespace that it stands for.
    pub fn federated_scope(&self) -> Scope {
        if self.targets_namespaces() { Scope::Namespaced } else { self.target_type.scope }
    }

    /// Checks `health`.
    pub fn check_health(&self) -> Result<(), InvalidHealth> {
        let Some(health) = &self.health else { return Ok(()) };
        if self.target_type.group == "batch" && self.target_type.kind == "Job" {
            return Err(InvalidHealth(
                "a Job's health is the record of whether it has run, so remove the field".into(),
            ));
        }
        TypeHealth::parse(health).map(drop)
    }

    /// Whether the status of copies is to be collected.
    pub fn collects_status(&self) -> bool {
        self.status_collection.is_some_and(Toggle::is_enabled)
    }
}

impl FederatedTypeConfig {
    /// The name of the type config on which every namespaced type depends.
    pub const NAMESPACES: &'static str = "namespaces";

    /// Fills empty names from the object's name and kinds, and sets the federated type's scope from the target's.
    #[must_use]
    pub fn with_defaults(mut self) -> Self {
        let name = self.metadata.name.as_deref().unwrap_or_default();
        let (plural, group) = name.split_once('.').unwrap_or((name, ""));
        let spec = &mut self.spec;
        fill(&mut spec.target_type.plural_name, plural);
        fill(&mut spec.target_type.group, group);
        spec.federated_type.scope = spec.federated_scope();
        let federated = &mut spec.federated_type;
        fill(&mut federated.plural_name, &plural_of(&federated.kind));
        if let Some(status) = &mut spec.status_type {
            fill(&mut status.plural_name, &plural_of(&status.kind));
            fill(&mut status.group, &federated.group);
            fill(&mut status.version, &federated.version);
        }
        self
    }

    /// Checks that the object is named for its target type, which keeps two configs from syncing one type.
    /// Call it after [`Self::with_defaults`].
    pub fn check_name(&self) -> Result<(), NameMismatch> {
        let actual = self.metadata.name.clone().unwrap_or_default();
        let expected = self.spec.target_type.qualified_name();
        if actual == expected { Ok(()) } else { Err(NameMismatch { actual, expected }) }
    }
}

fn fill(field: &mut String, default: &str) {
    if field.is_empty() {
        default.clone_into(field);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn sparse(name: &str, target_plural: &str) -> FederatedTypeConfig {
        serde_json::from_value(json!({
            "metadata": {"name": name},
            "spec": {
                "propagation": "Enabled",
                "targetType": {"kind": "Policy", "version": "v1", "pluralName": target_plural, "scope": "Namespaced"},
                "federatedType": {"kind": "FederatedPolicy", "group": "t.io", "version": "v2", "scope": "Cluster"},
                "statusType": {"kind": "FederatedPolicyStatus", "pluralName": "", "scope": "Namespaced"},
            },
        }))
        .unwrap()
    }

    #[test]
    fn empty_names_are_filled_from_the_object_name_and_the_kinds() {
        let config = sparse("policies.shop.example.com", "").with_defaults();
        assert_eq!(config.check_name(), Ok(()));
        assert_eq!(config.spec.target_type.api_version(), "shop.example.com/v1");
        assert_eq!(config.spec.federated_type.qualified_name(), "federatedpolicies.t.io");
        assert_eq!(config.spec.federated_type.scope, Scope::Namespaced);
        let status = config.spec.status_type.unwrap();
        assert_eq!(
            (status.api_version().as_str(), status.plural_name.as_str()),
            ("t.io/v2", "federatedpolicystatuses")
        );
    }

    #[test]
    fn a_wrong_name_is_reported_with_the_right_one() {
        let error = sparse("rules.example.com", "policies").with_defaults().check_name().unwrap_err();
        assert_eq!(error.expected, "policies.example.com");
    }

    #[test]
    fn plurals_follow_kubefed() {
        let plurals = ["Ingress", "Box", "Repo", "Patch", "Mesh", "Gateway", "Job"].map(plural_of);
        assert_eq!(plurals, ["ingresses", "boxes", "repoes", "patches", "meshes", "gatewaies", "jobs"]);
    }
}
