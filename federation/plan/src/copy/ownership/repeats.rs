//! Who owns list items that share a key.
//!
//! An apply cannot send such items, and would remove them if it owned them. So the entry of our plain updates owns them
//! and nothing else. The server counts all items of one key as one field, and takes it from us when any of them
//! changes.

use super::{
    entry::{FieldsEntry, our_tree, with_ours},
    field_set::{count_leaves, is_empty, only, remove, unite},
};
use crate::{json::Value, render::Manifest};

/// Entries in which our updates own exactly the items at `paths`, and our applies all else that we wrote. `None` if
/// that is so already.
pub(crate) fn set_apart(entries: &[FieldsEntry], manifest: &Manifest, paths: &[&[String]]) -> Option<Vec<FieldsEntry>> {
    let (mut applied, mut updated, mut repeated) = (our_tree(entries), Value::empty_map(), Value::empty_map());
    if applied.is_null() {
        applied = Value::empty_map();
    }
    entries.iter().filter(|entry| entry.is_our_update()).for_each(|entry| unite(&mut updated, entry.tree()));
    let mut rest = applied.clone();
    unite(&mut rest, updated.clone());
    for path in paths {
        remove(&mut rest, path);
        unite(&mut repeated, only(path));
    }
    if (&rest, &repeated) == (&applied, &updated) {
        return None;
    }
    let others = entries.iter().filter(|entry| !entry.is_ours() && !entry.is_our_update());
    let mut entries = with_ours(others.cloned().collect(), manifest, rest);
    if !is_empty(&repeated) {
        let mut updates = FieldsEntry::under_our_name("Update", manifest);
        updates.set_tree(&repeated);
        entries.push(updates);
    }
    Some(entries)
}

/// How many repeated keys still stand as we wrote them.
pub(crate) fn count_owned(entries: &[FieldsEntry]) -> usize {
    let trees: Vec<Value> = entries.iter().filter(|entry| entry.is_our_update()).map(FieldsEntry::tree).collect();
    trees.iter().map(count_leaves).sum()
}
