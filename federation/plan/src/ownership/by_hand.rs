//! Fields that people added to a copy, for objects that ask to have them removed.

use federation_crds::marks::MANAGED_LABEL;
use serde_json::{Value, json, value::to_raw_value};

use super::{FieldsEntry, field_set::unite};
use crate::Manifest;

/// How the field managers of interactive tools begin. A list of these, and not of controllers, errs towards keeping.
const TOOLS: [&str; 8] =
    ["curl", "dashboard", "headlamp", "k9s", "kubectl", "Mozilla", "node-fetch", "OpenAPI-Generator"];
/// KubeFed kept the first two, and removing the third would change what is garbage-collected.
const KEPT: [&str; 3] = ["/metadata/annotations", "/metadata/finalizers", "/metadata/ownerReferences"];

/// Entries in which we own what people added, so that the next apply drops it. `None` if they added nothing.
pub fn claim_hand_edits(manifest: &Manifest, entries: &[FieldsEntry]) -> Option<Vec<FieldsEntry>> {
    let is_a_persons = |entry: &&mut FieldsEntry| {
        entry.subresource.is_none() && TOOLS.iter().any(|tool| entry.manager.starts_with(tool))
    };
    let mut entries = entries.to_vec();
    let mut claimed = json!({});
    for entry in entries.iter_mut().filter(is_a_persons) {
        let (mut theirs, mut kept) = (entry.tree(), json!({}));
        for pointer in KEPT.iter().copied().chain(manifest.retained().iter().map(AsRef::as_ref)) {
            if let Some((parent, name)) = pointer.replace('/', "/f:")[1..].split_once('/')
                && let Some(Value::Object(fields)) = theirs.get_mut(parent)
                && let Some(field) = fields.remove(name)
            {
                unite(&mut kept, json!({parent: {name: field}}));
                if fields.keys().all(|step| step == ".") {
                    theirs.as_object_mut().and_then(|root| root.remove(parent));
                }
            }
        }
        unite(&mut claimed, theirs);
        entry.fields = to_raw_value(&kept).ok();
    }
    (claimed != json!({})).then(|| unfinished(super::with_ours(entries, manifest, claimed)))
}

/// Disowns our label until the apply. If that never comes, the claimed fields must not pass for part of an intact copy.
fn unfinished(mut entries: Vec<FieldsEntry>) -> Vec<FieldsEntry> {
    for ours in entries.iter_mut().filter(|entry| entry.is_ours()) {
        let mut tree = ours.tree();
        if let Some(Value::Object(metadata)) = tree.get_mut("f:metadata")
            && let Some(Value::Object(labels)) = metadata.get_mut("f:labels")
        {
            labels.remove(&format!("f:{MANAGED_LABEL}"));
            // An empty set would stand for all labels.
            if labels.keys().all(|step| step == ".") {
                metadata.remove("f:labels");
            }
        }
        ours.set_tree(&tree);
    }
    entries
}
