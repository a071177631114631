//! The host's types: which it serves, and how one comes to be federated or ceases to be.

use anyhow::Result;
use federation_crds::core::{ApiResource, FederatedTypeConfig, KubeFedConfig};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::{Resource, ResourceExt};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::client::{Cluster, if_allowed, object::ObjectRef};

pub fn config_ref(namespace: &str, name: &str) -> ObjectRef {
    ObjectRef::namespaced::<FederatedTypeConfig>(namespace, name)
}

pub fn definition_ref(name: &str) -> ObjectRef {
    ObjectRef::cluster_scoped::<CustomResourceDefinition>(name)
}

/// A config can name any CRD as its federated type, and strangers' CRDs often have one or two of these fields.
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

pub fn object_ref(resource: &ApiResource, namespace: Option<&str>, name: &str) -> ObjectRef {
    let namespace = namespace.filter(|_| resource.is_namespaced()).map(str::to_owned);
    ObjectRef { resource: resource.into(), namespace, name: name.to_owned() }
}

/// The type configs of one installation or, without a namespace, of all.
pub async fn configs(host: &Cluster<'_>, namespace: Option<&str>) -> Result<Vec<FederatedTypeConfig>> {
    Ok(list(host, namespace).await?.into_iter().map(FederatedTypeConfig::with_defaults).collect())
}

/// The type configs of every installation, or of this one if we may not see the others. This one's come first.
pub async fn visible_configs(host: &Cluster<'_>, namespace: &str) -> Result<Vec<FederatedTypeConfig>> {
    match if_allowed(configs(host, None).await)? {
        Some(mut all) => {
            all.sort_by_key(|config| config.metadata.namespace.as_deref() != Some(namespace));
            Ok(all)
        }
        None => configs(host, Some(namespace)).await,
    }
}

/// `namespace/name`, as KubeFed prints it.
pub fn full_name(config: &FederatedTypeConfig) -> String {
    format!("{}/{}", config.namespace().unwrap_or_default(), config.name_any())
}

/// Leaves out what does not decode, which the manager does not act on either.
pub async fn list<K>(host: &Cluster<'_>, namespace: Option<&str>) -> Result<Vec<K>>
where
    K: Resource<DynamicType = ()> + DeserializeOwned,
{
    let items: Vec<Value> = host.list_all(&kube::core::ApiResource::erase::<K>(&()), namespace).await?;
    Ok(items.into_iter().filter_map(|item| serde_json::from_value(item).ok()).collect())
}
