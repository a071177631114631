//! Rewrites of `managedFields` that let the next apply do what it otherwise could not.

use federation_crds::marks::MANAGED_LABEL;

use super::{
    entry::{FieldsEntry, our_tree},
    field_set::{is_empty, remove, subtract, unite},
};
use crate::{json::Value, render::Manifest};

/// The server's own name for the owner of fields whose writer it does not know.
const UNKNOWN_OWNER: &str = "before-first-apply";

/// The entries with the fields that we own taken from their other owners, or `None` if we share none.
pub fn without_shared_fields(entries: &[FieldsEntry]) -> Option<Vec<FieldsEntry>> {
    let (ours, mut was_shared) = (our_tree(entries), false);
    let take = |entry: &FieldsEntry| {
        let mut tree = entry.tree();
        let shares = entry.is_other_writer() && entry.subresource.is_none() && subtract(&mut tree, &ours);
        was_shared |= shares;
        if shares { entry.clone().with_tree(&tree) } else { Some(entry.clone()) }
    };
    let rest = entries.iter().filter_map(take).collect();
    was_shared.then_some(rest)
}

/// The field sets of the other managers that share a field with us.
pub(super) fn sharing_trees(entries: &[FieldsEntry]) -> Vec<Value> {
    let (ours, other_writers) =
        (our_tree(entries), entries.iter().filter(|it| it.is_other_writer() && it.subresource.is_none()));
    other_writers.map(FieldsEntry::tree).filter(|tree| subtract(&mut tree.clone(), &ours)).collect()
}

/// The entries with an owner for these fields, so that no apply of ours removes them.
pub(super) fn with_unknown_owner(
    mut entries: Vec<FieldsEntry>,
    manifest: &Manifest,
    mut fields: Value,
) -> Vec<FieldsEntry> {
    if is_empty(&fields) {
        return entries;
    }
    let owner = FieldsEntry { manager: UNKNOWN_OWNER.into(), ..FieldsEntry::under_our_name("Update", manifest) };
    let is_same = |entry: &mut FieldsEntry| entry.manager == owner.manager && entry.api_version == owner.api_version;
    entries.extract_if(.., is_same).for_each(|earlier| unite(&mut fields, earlier.tree()));
    entries.extend(owner.with_tree(&fields));
    entries
}

/// Gives up our ownership of our label until the apply. If the apply never comes, the copy then reads as drifted, and
/// the claimed fields do not pass for part of it.
pub(super) fn unfinished(mut entries: Vec<FieldsEntry>) -> Vec<FieldsEntry> {
    let label = ["f:metadata".into(), "f:labels".into(), format!("f:{MANAGED_LABEL}")];
    for ours in entries.iter_mut().filter(|entry| entry.is_ours()) {
        let mut tree = ours.tree();
        remove(&mut tree, &label);
        ours.set_tree(&tree);
    }
    entries
}

/// The entries without the one that a plain create of ours left, or `None` if there is none.
///
/// Its fields would otherwise stay when a later apply drops them.
pub fn without_our_updates(entries: &[FieldsEntry]) -> Option<Vec<FieldsEntry>> {
    let others = || entries.iter().filter(|entry| !entry.is_our_update()).cloned().collect();
    entries.iter().any(FieldsEntry::is_our_update).then(others)
}
