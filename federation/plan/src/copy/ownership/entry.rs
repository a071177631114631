//! The entries of `managedFields`.

use federation_crds::marks::FIELD_MANAGER;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::field_set;
use crate::{json::Value, render::Manifest};

/// One item of `managedFields`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct FieldsEntry {
    pub(super) manager: String,
    pub(super) operation: String,
    pub(super) api_version: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) time: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) subresource: Option<String>,
    pub(super) fields_type: String,
    #[serde(rename = "fieldsV1")]
    pub(super) fields: Option<Box<RawValue>>,
    /// The order of our items in each list. It is set only in our own entry, and only if the copy was read whole.
    #[serde(skip)]
    pub(super) orders: Vec<ListOrder>,
}

impl FieldsEntry {
    /// An empty entry with our field manager and the manifest's API version.
    pub(super) fn under_our_name(operation: &str, manifest: &Manifest) -> Self {
        Self {
            manager: FIELD_MANAGER.into(),
            operation: operation.into(),
            api_version: manifest.to_value()["apiVersion"].as_str().unwrap_or_default().into(),
            fields_type: "FieldsV1".into(),
            ..Self::default()
        }
    }

    pub fn manager(&self) -> &str {
        &self.manager
    }

    pub(super) fn is_our_update(&self) -> bool {
        self.manager == FIELD_MANAGER && self.operation == "Update"
    }

    pub(super) fn is_plain_update(&self) -> bool {
        self.operation == "Update" && self.subresource.is_none()
    }

    pub(super) fn is_ours(&self) -> bool {
        self.manager == FIELD_MANAGER && self.operation == "Apply" && self.subresource.is_none()
    }

    /// Whether the entry is another manager's, or that of a plain update of ours, and owns more than status.
    pub(super) fn is_other_writer(&self) -> bool {
        !self.is_ours() && self.subresource.as_deref() != Some("status")
    }

    pub(super) fn json(&self) -> &str {
        self.fields.as_deref().map_or("{}", RawValue::get)
    }

    pub(super) fn tree(&self) -> Value {
        Value::parse(self.json()).unwrap_or_default()
    }

    pub(super) fn set_tree(&mut self, tree: &Value) {
        self.fields = serde_json::value::to_raw_value(tree).ok();
    }

    /// The entry with this field set. `None` if it would own nothing.
    pub(super) fn with_tree(mut self, tree: &Value) -> Option<Self> {
        self.set_tree(tree);
        (!field_set::is_empty(tree)).then_some(self)
    }
}

/// Whether we own the field that a JSON Pointer through maps leads to.
pub fn owns(entries: &[FieldsEntry], pointer: &str) -> bool {
    our_tree(entries).pointer(&pointer.replace('/', "/f:")).is_some()
}

/// Whether we have applied the object, as far as its `managedFields` remember.
pub fn has_our_entry(entries: &[FieldsEntry]) -> bool {
    entries.iter().any(FieldsEntry::is_ours)
}

/// Whether we have applied the object, and no other manager has a part in it.
pub fn is_sole_owner(entries: &[FieldsEntry]) -> bool {
    has_our_entry(entries) && !entries.iter().any(FieldsEntry::is_other_writer)
}

/// The field set of our applies, or null.
pub(super) fn our_tree(entries: &[FieldsEntry]) -> Value {
    entries.iter().find(|entry| entry.is_ours()).map(FieldsEntry::tree).unwrap_or_default()
}

/// The entries, with these fields added to ours.
pub(super) fn with_ours(mut entries: Vec<FieldsEntry>, manifest: &Manifest, fields: Value) -> Vec<FieldsEntry> {
    let position = entries.iter().position(FieldsEntry::is_ours);
    let mut ours = position.map_or_else(|| FieldsEntry::under_our_name("Apply", manifest), |at| entries.remove(at));
    let mut tree = ours.tree();
    field_set::unite(&mut tree, fields);
    ours.set_tree(&tree);
    entries.push(ours);
    entries
}

/// A field manager's name, made safe to store and show. Any client can choose one.
pub fn writer_name(manager: &str) -> Box<str> {
    let plain = |letter: char| if letter.is_ascii_alphanumeric() || " -_./:@".contains(letter) { letter } else { '?' };
    manager.chars().take(128).map(plain).collect::<String>().into()
}

/// One list in which we own several items.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct ListOrder {
    /// The steps that lead to the list.
    pub path: Vec<String>,
    /// A hash of our items' keys, in order.
    pub order: u64,
}
