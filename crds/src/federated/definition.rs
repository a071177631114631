//! The CRD and the type config that make a type federated.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{FederatedSpec, FederatedStatus};
use crate::{
    core::{ApiResource, FederatedTypeConfig, FederatedTypeConfigSpec, Scope},
    schema,
};

/// The API group of federated types, unless their type config names another.
pub const DEFAULT_GROUP: &str = "types.kubefed.io";
/// The API version of federated types, unless their type config names another.
pub const DEFAULT_VERSION: &str = "v1beta1";

/// The object to keep in member clusters, where to keep it, and how it differs from member to member.
#[derive(CustomResource, Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "types.kubefed.io",
    version = "v1beta1",
    kind = "Prototype",
    status = "FederatedStatus",
    printcolumn(name = "Ready", type_ = "string", json_path = ".status.conditions[?(@.type=='Ready')].status"),
    printcolumn(name = "Placed", type_ = "integer", json_path = ".status.placedClusters"),
    printcolumn(name = "Wanted", type_ = "integer", json_path = ".status.wantedClusters"),
    printcolumn(name = "Reason", type_ = "string", json_path = ".status.conditions[?(@.type=='Ready')].reason"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
struct PrototypeSpec {
    #[serde(flatten)]
    spec: FederatedSpec,
}

/// A type config, with the facts about its target that the federated type's CRD needs.
///
/// ```
/// use federation_crds::core::{ApiResource, Scope};
/// use federation_crds::federated::FederatedType;
///
/// let target = ApiResource::new("apps", "v1", "StatefulSet", Scope::Namespaced);
/// let federated = FederatedType::for_target(target).with_target_short_names(["sts"]).with_replicas();
/// assert_eq!(federated.config.metadata.name.as_deref(), Some("statefulsets.apps"));
/// assert_eq!(federated.definition().spec.names.short_names, Some(vec!["fsts".into()]));
/// ```
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct FederatedType {
    /// The type config.
    pub config: FederatedTypeConfig,
    /// The target's short names. Each gives the federated type one with `f` in front.
    pub target_short_names: Vec<String>,
    /// Whether the target has `spec.replicas`, and the federated type therefore `spec.retainReplicas`.
    pub has_replicas: bool,
}

impl FederatedType {
    /// The federated type that `config` names.
    pub fn new(config: FederatedTypeConfig) -> Self {
        Self { config: config.with_defaults(), target_short_names: Vec::new(), has_replicas: false }
    }

    /// `Federated<Kind>` in the default group and version, with propagation on.
    pub fn for_target(target: ApiResource) -> Self {
        let kind = format!("Federated{}", target.kind);
        let mut federated = ApiResource::new(DEFAULT_GROUP, DEFAULT_VERSION, &kind, target.scope);
        federated.plural_name = format!("federated{}", target.plural_name);
        Self::new(FederatedTypeConfig::new(&target.qualified_name(), FederatedTypeConfigSpec::new(target, federated)))
    }

    /// Sets the target's short names.
    #[must_use]
    pub fn with_target_short_names(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.target_short_names = names.into_iter().map(Into::into).collect();
        self
    }

    /// Says that the target has `spec.replicas`.
    #[must_use]
    pub fn with_replicas(mut self) -> Self {
        self.has_replicas = true;
        self
    }

    /// The CRD of the federated type.
    pub fn definition(&self) -> CustomResourceDefinition {
        let federated = &self.config.spec.federated_type;
        let mut crd = schema::definition::<Prototype>();
        crd.metadata.name = Some(federated.qualified_name());
        crd.spec.group.clone_from(&federated.group);
        crd.spec.scope = self.config.spec.federated_scope().to_string();
        for version in &mut crd.spec.versions {
            version.name.clone_from(&federated.version);
        }

        let names = &mut crd.spec.names;
        names.kind.clone_from(&federated.kind);
        names.list_kind = Some(format!("{}List", federated.kind));
        names.plural.clone_from(&federated.plural_name);
        names.singular = Some(federated.kind.to_lowercase());
        let short_names: Vec<_> = self.target_short_names.iter().map(|name| format!("f{name}")).collect();
        names.short_names = (!short_names.is_empty()).then_some(short_names);

        if let Some(root) = schema::root_mut(&mut crd) {
            let target = &self.config.spec.target_type.kind;
            root.description = Some(format!("Keeps a copy of one {target} in each of the chosen member clusters."));
            if !self.has_replicas
                && let Some(fields) = schema::property_mut(root, "spec").and_then(|spec| spec.properties.as_mut())
            {
                fields.remove("retainReplicas");
            }
        }
        crd
    }
}

/// The ten types that a new installation federates, sorted by name. Their type configs have no namespace.
pub fn default_types() -> Vec<FederatedType> {
    use Scope::{Cluster, Namespaced};
    let target = |group, kind, scope| FederatedType::for_target(ApiResource::new(group, "v1", kind, scope));
    vec![
        target("rbac.authorization.k8s.io", "ClusterRole", Cluster),
        target("", "ConfigMap", Namespaced).with_target_short_names(["cm"]),
        target("apps", "Deployment", Namespaced).with_target_short_names(["deploy"]).with_replicas(),
        target("networking.k8s.io", "Ingress", Namespaced).with_target_short_names(["ing"]),
        target("batch", "Job", Namespaced),
        target("", "Namespace", Cluster).with_target_short_names(["ns"]),
        target("apps", "ReplicaSet", Namespaced).with_target_short_names(["rs"]).with_replicas(),
        target("", "Secret", Namespaced),
        target("", "ServiceAccount", Namespaced).with_target_short_names(["sa"]),
        target("", "Service", Namespaced).with_target_short_names(["svc"]),
    ]
}
