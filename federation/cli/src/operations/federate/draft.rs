//! The federated object that is made from an ordinary one.

use anyhow::{Result, bail};
use federation_crds::core::FederatedTypeConfigSpec;
use serde_json::{Value, json};

use super::{
    fields::{marks_of, name_of},
    metadata, template,
};
use crate::{args::names::dns_subdomain, client::ObjectRef};

/// A federated object that is yet to be created or printed.
pub struct Draft {
    pub address: ObjectRef,
    pub source_kind: String,
    /// All fields except the type, name and namespace.
    pub fields: Value,
}

impl Draft {
    pub fn new(source: Value, types: &FederatedTypeConfigSpec, placement: &Value) -> Result<Self> {
        let (name, kind) = (name_of(&source), &types.target_type.kind);
        if let Err(remedy) = dns_subdomain(name) {
            bail!("the name of {kind} {name:?} is not one that a federated object can have: {remedy}");
        }
        let own_namespace = source["metadata"]["namespace"].as_str().filter(|namespace| !namespace.is_empty());
        let namespace = if types.targets_namespaces() { Some(name) } else { own_namespace };
        let address = ObjectRef::new(&types.federated_type, namespace, name);
        let head = json!({"metadata": source["metadata"]});
        let template = template::of(source, &types.target_type);
        let mut fields = json!({"metadata": metadata::of(&head, &template), "spec": {"placement": placement}});
        fields["spec"]["template"] = template;
        Ok(Self { address, source_kind: kind.clone(), fields })
    }

    pub fn manifest(&self) -> Value {
        self.address.manifest(self.fields.clone())
    }

    /// For a FederatedNamespace: the host's Namespace that it lives in. It has the same labels, which a member's
    /// `namespaceSelector` reads, and the annotations by which other tools keep it.
    pub fn host_namespace(&self) -> Value {
        let mut annotations = marks_of(&self.fields, "annotations");
        annotations.retain(|key, _| !key.starts_with(metadata::OUR_PREFIX));
        let mut metadata = json!({"name": self.address.name});
        for (field, marks) in [("labels", marks_of(&self.fields, "labels")), ("annotations", annotations)] {
            if !marks.is_empty() {
                metadata[field] = json!(marks);
            }
        }
        json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata})
    }
}
