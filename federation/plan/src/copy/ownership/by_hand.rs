//! Fields that people added to a copy, for objects that ask to have them removed.

use super::{
    entry::{FieldsEntry, with_ours},
    field_set::unite,
    handover::unfinished,
    retained::split_off,
};
use crate::{
    json::{FieldPaths, Value},
    render::Manifest,
};

/// How the field managers of interactive tools begin. Listing tools, and not controllers, errs towards keeping a field.
const TOOLS: [&str; 8] =
    ["curl", "dashboard", "headlamp", "k9s", "kubectl", "Mozilla", "node-fetch", "OpenAPI-Generator"];
/// The fields that stay even if a person added them. KubeFed kept the first two, and removing the third would change
/// what is garbage-collected. The last is the trace of `kubectl rollout restart`, and removing it would restart the
/// pods a second time.
const KEPT: [&str; 4] = [
    "/metadata/annotations",
    "/metadata/finalizers",
    "/metadata/ownerReferences",
    "/spec/template/metadata/annotations/kubectl.kubernetes.io~1restartedAt",
];

/// The `managedFields` in which we own what people added, so that the next apply drops it. `None` if they added
/// nothing.
pub fn claim_hand_edits(manifest: &Manifest, entries: &[FieldsEntry]) -> Option<Vec<FieldsEntry>> {
    let is_a_persons = |entry: &&mut FieldsEntry| {
        entry.subresource.is_none() && TOOLS.iter().any(|tool| entry.manager.starts_with(tool))
    };
    let kept_paths = FieldPaths::new(KEPT.into_iter().chain(manifest.retained().iter().map(AsRef::as_ref)));
    let (mut entries, mut claimed) = (entries.to_vec(), Value::empty_map());
    for entry in entries.iter_mut().filter(is_a_persons) {
        let mut theirs = entry.tree();
        entry.set_tree(&split_off(&mut theirs, &manifest.to_value(), &kept_paths));
        unite(&mut claimed, theirs);
    }
    (claimed != Value::empty_map()).then(|| unfinished(with_ours(entries, manifest, claimed)))
}
