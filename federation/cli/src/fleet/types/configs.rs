//! Reads the FederatedTypeConfigs on the host, and recognises the CRDs of federated types.

use anyhow::Result;
use federation_crds::core::{FederatedTypeConfig, FederatedTypeConfigSpec, KubeFedConfig, Scope};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::ResourceExt;
use serde_json::json;

use crate::client::{Client, ObjectRef, if_allowed};

pub fn config_ref(namespace: &str, name: &str) -> ObjectRef {
    ObjectRef::namespaced::<FederatedTypeConfig>(namespace, name)
}

pub fn crd_ref(name: &str) -> ObjectRef {
    ObjectRef::cluster_scoped::<CustomResourceDefinition>(name)
}

/// Whether a CRD is that of a federated type. A config can name any CRD, and unrelated ones often have one or two of
/// these fields.
pub fn is_federated(definition: &CustomResourceDefinition) -> bool {
    ["template", "placement", "overrides"].iter().all(|field| has_spec_field(definition, field))
}

pub const NOT_FEDERATED: &str = "its spec lacks a federated type's template, placement or overrides";

pub fn has_spec_field(definition: &CustomResourceDefinition, field: &str) -> bool {
    let pointer = format!("/openAPIV3Schema/properties/spec/properties/{field}");
    definition.spec.versions.iter().any(|version| json!(version.schema).pointer(&pointer).is_some())
}

pub fn settings_ref(namespace: &str) -> ObjectRef {
    ObjectRef::namespaced::<KubeFedConfig>(namespace, KubeFedConfig::NAME)
}

/// The type configs of one installation or, without a namespace, of all.
pub async fn configs(host: &Client, namespace: Option<&str>) -> Result<Vec<FederatedTypeConfig>> {
    Ok(host.list_valid(namespace).await?.into_iter().map(FederatedTypeConfig::with_defaults).collect())
}

/// The type configs of every installation, this one's first, or only this one's if the user may not list the others.
pub async fn visible_configs(host: &Client, namespace: &str) -> Result<Vec<FederatedTypeConfig>> {
    match if_allowed(configs(host, None).await)? {
        Some(mut all) => {
            all.sort_by_key(|config| config.metadata.namespace.as_deref() != Some(namespace));
            Ok(all)
        }
        None => configs(host, Some(namespace)).await,
    }
}

/// Whether an installation of this scope syncs the type. One of scope Namespaced has the same default configs, and uses
/// none that is cluster-scoped.
pub fn is_in_use(spec: &FederatedTypeConfigSpec, scope: Scope) -> bool {
    spec.propagation.is_enabled() && (scope == Scope::Cluster || spec.target_type.is_namespaced())
}

/// `namespace/name`, as KubeFed prints it.
pub fn full_name(config: &FederatedTypeConfig) -> String {
    format!("{}/{}", config.namespace().unwrap_or_default(), config.name_any())
}
