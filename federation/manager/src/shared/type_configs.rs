//! Whether a FederatedTypeConfig gets a sync controller, and why not.

use std::{collections::BTreeMap, sync::Arc};

use federation_crds::{
    core::{ApiResource, FederatedTypeConfig, FederatedTypeConfigSpec, FederatedTypeConfigStatus, Scope},
    federated::FederatedType,
};
use federation_runtime::{Key, Meta, Resource, controller::reflector::Object};

use super::{namespaces::Namespaces, preferences::WorkloadType};
use crate::host::resource_of;

pub type TypeConfig = Object<FederatedTypeConfigSpec, FederatedTypeConfigStatus>;

#[derive(Clone, Debug, PartialEq)]
pub enum Enablement {
    Run,
    /// The type is switched off or being deleted, so its objects must be able to go without a controller.
    Off,
    /// The type would run, but the type `namespaces` is missing.
    Waiting,
    /// The config is invalid. It never ran as it stands, and affects no object.
    Refused {
        reason: &'static str,
        message: String,
    },
}

/// Decodes a config and fills in its defaults. A wrong name makes the spec an error.
pub fn decode_type_config(meta: Meta, object: &[u8]) -> TypeConfig {
    let mut config = TypeConfig::decode(meta, object);
    config.spec = config.spec.and_then(|spec| {
        let filled = FederatedTypeConfig::new(&config.meta.name, spec).with_defaults();
        filled.check_name().map_err(|mismatch| mismatch.to_string())?;
        Ok(filled.spec)
    });
    config
}

pub(crate) fn federated_resource(spec: &FederatedTypeConfigSpec) -> Resource {
    resource_of(&spec.federated_type)
}

/// The type of FederatedNamespaces. Scope Cluster takes it from a usable `namespaces` config, which may be disabled. Scope
/// Namespaced needs no such config, and then has the default type.
pub(crate) fn namespace_resource(all: &BTreeMap<Key, Arc<TypeConfig>>, scope: Scope) -> Option<Resource> {
    namespace_type(all, scope).as_ref().map(federated_resource)
}

/// The spec behind [`namespace_resource`].
pub fn namespace_type(all: &BTreeMap<Key, Arc<TypeConfig>>, scope: Scope) -> Option<FederatedTypeConfigSpec> {
    let config = all.values().find(|config| config.meta.name == FederatedTypeConfig::NAMESPACES);
    let configured = config.filter(|config| !config.meta.is_deleting()).and_then(|config| config.spec.clone().ok());
    configured.or_else(|| (scope == Scope::Namespaced).then(default_namespace_type))
}

fn default_namespace_type() -> FederatedTypeConfigSpec {
    FederatedType::for_target(ApiResource::new("", "v1", "Namespace", Scope::Cluster)).config.spec
}

/// The type of FederatedNamespaces that needs no config, on which the controllers that read them need rights all the same.
pub(crate) fn default_namespace_resource() -> Resource {
    federated_resource(&default_namespace_type())
}

pub fn enablement(config: &TypeConfig, all: &BTreeMap<Key, Arc<TypeConfig>>, scope: Scope) -> Enablement {
    let refused = |reason, message| Enablement::Refused { reason, message };
    let spec = match &config.spec {
        Ok(spec) => spec,
        Err(cause) => return refused("InvalidSpec", cause.clone()),
    };
    let name = spec.federated_type.qualified_name();
    let rivals =
        all.values().filter(|other| other.spec.as_ref().is_ok_and(|spec| spec.federated_type.qualified_name() == name));
    let owner = rivals.min_by_key(|other| (&other.meta.creation_timestamp, &other.meta.name));
    if let Some(owner) = owner.filter(|owner| owner.meta.name != config.meta.name) {
        let message = format!("{name} already stands for the type {}; choose another federated group", owner.meta.name);
        return refused("FederatedTypeInUse", message);
    }
    if scope == Scope::Namespaced && !spec.target_type.is_namespaced() {
        return refused("ClusterScoped", "an installation of scope Namespaced syncs no cluster-scoped type".into());
    }
    if config.meta.is_deleting() || !spec.propagation.is_enabled() {
        Enablement::Off
    } else if scope == Scope::Cluster
        && spec.target_type.is_namespaced()
        && namespace_resource(all, Scope::Cluster).is_none()
    {
        Enablement::Waiting
    } else {
        Enablement::Run
    }
}

/// The types that a ReplicaSchedulingPreference can name, and a RolloutPolicy select.
pub(crate) fn workload_types(
    all: &BTreeMap<Key, Arc<TypeConfig>>,
    scope: Scope,
    namespaces: Option<&Namespaces>,
) -> Vec<WorkloadType> {
    let running = all.values().filter(|config| enablement(config, all, scope) == Enablement::Run);
    let specs = running.filter_map(|config| config.spec.as_ref().ok()).filter(|spec| spec.target_type.is_namespaced());
    let workload_type = |spec: &FederatedTypeConfigSpec| WorkloadType {
        federated_kind: spec.federated_type.kind.clone(),
        federated: federated_resource(spec),
        target: resource_of(&spec.target_type),
        namespaces: namespaces.cloned(),
    };
    specs.map(workload_type).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn config(name: &str, plural: &str, scope: &str, federated: &str, propagation: &str) -> Arc<TypeConfig> {
        let resource =
            |group, plural| json!({"group": group, "version": "v1", "kind": "K", "pluralName": plural, "scope": scope});
        let spec = json!({
            "targetType": resource("", plural), "federatedType": resource("types.example.com", federated), "propagation": propagation,
        });
        let object = json!({"metadata": {"name": name}, "spec": spec}).to_string();
        Arc::new(decode_type_config(Meta::of(object.as_bytes()).unwrap(), object.as_bytes()))
    }

    #[test]
    fn a_type_runs_only_when_it_is_valid_enabled_and_gated() {
        let namespaces = config("namespaces", "namespaces", "Cluster", "fns", "Disabled");
        let pods = config("pods", "pods", "Namespaced", "fpods", "Enabled");
        let nodes = config("nodes", "nodes", "Cluster", "fnodes", "Enabled");
        for (subject, others, scope, expected) in [
            (pods.clone(), vec![namespaces.clone()], Scope::Cluster, "Run"),
            (pods.clone(), vec![], Scope::Cluster, "Waiting"),
            (pods.clone(), vec![], Scope::Namespaced, "Run"),
            (nodes.clone(), vec![], Scope::Cluster, "Run"),
            (nodes, vec![], Scope::Namespaced, "ClusterScoped"),
            (namespaces, vec![], Scope::Cluster, "Off"),
            (config("pod", "pods", "Namespaced", "fpods", "Enabled"), vec![], Scope::Cluster, "InvalidSpec"),
            (config("pods", "pods", "Namespaced", "fpods", "Maybe"), vec![], Scope::Cluster, "InvalidSpec"),
            (
                config("secrets", "secrets", "Namespaced", "fpods", "Disabled"),
                vec![pods],
                Scope::Cluster,
                "FederatedTypeInUse",
            ),
        ] {
            let all = others.into_iter().chain([subject.clone()]).map(|config| (config.meta.key(), config)).collect();
            let found = match enablement(&subject, &all, scope) {
                Enablement::Refused { reason, .. } => reason.into(),
                enablement => format!("{enablement:?}"),
            };
            assert_eq!(found, expected, "{}", subject.meta.name);
        }
    }
}
