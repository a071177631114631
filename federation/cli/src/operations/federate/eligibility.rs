//! Which objects are not federated along with the others.

use federation_crds::core::ApiResource;
use federation_plan::kinds::ambient;
use serde_json::Value;

use super::{
    fields::{marks_of, name_of},
    hooks::Hook,
    template,
};

pub fn is_in_our_group(resource: &ApiResource) -> bool {
    resource.group.ends_with(".kubefed.io")
}

/// Whether an object is part of the federation's own API, and so has no federated form.
///
/// A federated type may have any group, and other APIs have kinds such as `FederatedIdentityCredential`.
pub fn is_ours(object: &Value, resource: &ApiResource) -> bool {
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
pub fn reason_to_skip(object: &Value, resource: &ApiResource) -> Option<String> {
    if let Some(hook) = Hook::of(object).filter(|hook| !hook.runs_at_install) {
        return Some(format!("which is {} and must not run at installation", hook.description));
    }
    // Only an object that was exported from a cluster is skipped. One that a person has written is kept, whatever its
    // name.
    let was_stored = object["metadata"]["uid"].is_string();
    (was_stored && is_in_every_namespace(object, resource))
        .then(|| "which a controller puts into every namespace".into())
}
