//! Turns ordinary objects into federated ones.

pub mod contents;
pub mod files;
pub mod hooks;
mod metadata;
pub mod placement;
mod template;

use std::collections::BTreeMap;

use anyhow::{Result, bail};
use federation_crds::core::{ApiResource, FederatedTypeConfigSpec};
use federation_plan::ambient;
use serde_json::{Value, json};

use crate::{object::ObjectRef, options::dns_subdomain, types::object_ref};

/// A federated object that is yet to be created or printed.
pub struct Draft {
    pub address: ObjectRef,
    pub source_kind: String,
    /// All but the type, name and namespace.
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
        let address = object_ref(&types.federated_type, namespace, name);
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
    fn host_namespace(&self) -> Value {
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

fn name_of(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap_or_default()
}

/// An object's `labels` or `annotations`.
fn marks_of(object: &Value, field: &str) -> BTreeMap<String, String> {
    let marks = object["metadata"][field].as_object().into_iter().flatten();
    marks.map(|(key, value)| (key.clone(), value.as_str().unwrap_or_default().into())).collect()
}

fn is_in_our_group(resource: &ApiResource) -> bool {
    resource.group.ends_with(".kubefed.io")
}

/// Whether an object is part of the federation's own API, and so has no federated form.
///
/// A federated type may have any group, and other APIs have kinds such as `FederatedIdentityCredential`.
fn is_ours(object: &Value, resource: &ApiResource) -> bool {
    let has_our_spec = ["template", "placement", "overrides"].iter().any(|field| !object["spec"][field].is_null());
    is_in_our_group(resource) || (resource.kind.starts_with("Federated") && has_our_spec)
}

/// Whether a controller has put this object here, as it does in each member. A `default` ServiceAccount that somebody
/// has customised is theirs.
fn is_in_every_namespace(object: &Value, resource: &ApiResource) -> bool {
    let (labels, annotations) = (marks_of(object, "labels"), marks_of(object, "annotations"));
    let is_customised = resource.kind == "ServiceAccount"
        && name_of(object) == "default"
        && (["imagePullSecrets", "automountServiceAccountToken"].iter().any(|field| !object[field].is_null())
            || annotations.keys().any(|key| !template::is_tool_annotation(key)));
    !is_customised
        && ambient::is_in_every_namespace(&resource.group, &resource.kind, name_of(object), &labels, &annotations)
}

/// Why an object must not be federated along with others, as words that follow its name.
fn reason_to_skip(object: &Value, resource: &ApiResource) -> Option<String> {
    if let Some(hook) = hooks::Hook::of(object).filter(|hook| !hook.runs_at_install) {
        return Some(format!("which is {} and must not run at installation", hook.description));
    }
    // What a person has written is meant, whatever its name.
    let was_stored = object["metadata"]["uid"].is_string();
    (was_stored && is_in_every_namespace(object, resource))
        .then(|| "which a controller puts into every namespace".into())
}
