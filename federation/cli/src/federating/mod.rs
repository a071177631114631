//! Turns ordinary objects into federated ones.

pub mod contents;
pub mod files;
pub mod placement;
mod template;

use anyhow::{Result, bail};
use federation_crds::core::{ApiResource, FederatedTypeConfigSpec};
use serde_json::{Value, json};

use crate::{object::ObjectRef, options::dns_subdomain, types::object_ref};

/// A federated object that is yet to be created or printed.
pub struct Draft {
    pub address: ObjectRef,
    pub source_kind: String,
    pub spec: Value,
}

impl Draft {
    pub fn new(source: Value, types: &FederatedTypeConfigSpec, placement: &Value) -> Result<Self> {
        let (name, kind) = (name_of(&source), &types.target_type.kind);
        if let Err(remedy) = dns_subdomain(name) {
            bail!("the name of {kind} {name:?} is not one that a federated object can have: {remedy}");
        }
        let own_namespace = source["metadata"]["namespace"].as_str().filter(|namespace| !namespace.is_empty());
        let namespace = if types.targets_namespaces() { Some(name) } else { own_namespace };
        let address = object_ref(&types.federated_type, namespace, name);
        let mut spec = json!({"placement": placement});
        spec["template"] = template::of(source, &types.target_type);
        Ok(Self { address, source_kind: kind.clone(), spec })
    }

    pub fn manifest(&self) -> Value {
        self.address.manifest(json!({"spec": self.spec}))
    }
}

fn name_of(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap_or_default()
}

/// Whether a type is part of the federation's own API, and so has no federated form.
fn is_ours(resource: &ApiResource) -> bool {
    resource.group.ends_with(".kubefed.io") || resource.kind.starts_with("Federated")
}
