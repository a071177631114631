//! Entries that name another API version than the manifest's. Once a CRD has lost that version, every apply fails.

use super::entry::FieldsEntry;
use crate::render::Manifest;

/// Whether somebody has written the object at another version than the manifest's.
pub fn has_other_version(entries: &[FieldsEntry], manifest: &Manifest) -> bool {
    entries.iter().any(|entry| entry.api_version.rsplit('/').next() != Some(manifest.version()))
}

/// The entries with the manifest's version in place of one that the member no longer has. `None` if none has that.
pub fn at_version(entries: &[FieldsEntry], retired: &str, manifest: &Manifest) -> Option<Vec<FieldsEntry>> {
    let current = FieldsEntry::under_our_name("Apply", manifest).api_version;
    let mut entries = entries.to_vec();
    let outdated = entries.iter_mut().filter(|entry| entry.api_version == retired && entry.api_version != current);
    let count = outdated.map(|entry| entry.api_version.clone_from(&current)).count();
    (count > 0).then_some(entries)
}
