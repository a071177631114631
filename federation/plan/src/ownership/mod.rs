//! What `managedFields` says of a copy: whether it has drifted, and which fields an apply would remove.
//!
//! Whoever changes or removes a field takes it out of our entry. So metadata alone shows whether a copy still holds what
//! we sent, whatever the server defaulted or a webhook rewrote. The submodules rewrite the entries, so that the next apply
//! removes the right fields.

mod by_hand;
mod changes;
mod coverage;
mod extras;
mod field_set;
#[cfg(test)]
mod fuzz;
mod handover;
mod items;
mod order;
pub(crate) mod repeats;
mod retained;
mod rewritten;
mod sent;
pub mod takeover;
mod versions;

use arcstr::ArcStr;
use federation_crds::marks::FIELD_MANAGER;
use serde::{Deserialize, Serialize};
use serde_json::{Value, value::RawValue};

pub(crate) use self::sent::record_of;
pub use self::{
    by_hand::claim_hand_edits,
    changes::{Change, changed_values, differing_values},
    extras::Extras,
    handover::{without_our_updates, without_shared_fields},
    order::note_order,
    retained::{retaining, with_retained_values},
    rewritten::{has_same_content, infer_created, keep_rewritten, keep_taken},
    versions::{at_version, has_other_version},
};
use self::{coverage::Coverage, order::ListOrder};
use crate::{Manifest, Target, copy::fingerprint};

/// One item of `managedFields`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct FieldsEntry {
    manager: String,
    operation: String,
    api_version: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    time: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    subresource: Option<String>,
    fields_type: String,
    #[serde(rename = "fieldsV1")]
    fields: Option<Box<RawValue>>,
    /// Only in our own entry, and only if the copy was read whole.
    #[serde(skip)]
    orders: Vec<ListOrder>,
}

impl FieldsEntry {
    fn under_our_name(operation: &str, manifest: &Manifest) -> Self {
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

    fn is_our_update(&self) -> bool {
        self.manager == FIELD_MANAGER && self.operation == "Update"
    }

    fn is_plain_update(&self) -> bool {
        self.operation == "Update" && self.subresource.is_none()
    }

    fn is_ours(&self) -> bool {
        self.manager == FIELD_MANAGER && self.operation == "Apply" && self.subresource.is_none()
    }

    fn is_rival(&self) -> bool {
        !self.is_ours() && self.subresource.as_deref() != Some("status")
    }

    fn json(&self) -> &str {
        self.fields.as_deref().map_or("{}", RawValue::get)
    }

    fn tree(&self) -> Value {
        serde_json::from_str(self.json()).unwrap_or_default()
    }

    fn set_tree(&mut self, tree: &Value) {
        self.fields = serde_json::value::to_raw_value(tree).ok();
    }

    /// `None` if it would own nothing.
    fn with_tree(mut self, tree: &Value) -> Option<Self> {
        self.set_tree(tree);
        (!field_set::is_empty(tree)).then_some(self)
    }
}

/// Whether a copy still holds what its digest stands for.
#[derive(Clone, Debug)]
pub enum Integrity {
    /// Not yet compared with a manifest.
    Unchecked(Box<Owners>),
    /// `owned` is a hash of the fields that we own, and of the order of our items.
    Intact { owned: u64 },
    /// Ownership cannot tell for these fields, so their values must be read.
    Doubtful(Box<Doubts>),
    /// `by` is the last other writer, if one left a trace. Its pointer is thin, because each pair has room for it.
    Drifted { by: Option<ArcStr> },
}

#[derive(Clone, Debug)]
pub struct Owners {
    pub(crate) entries: Box<[FieldsEntry]>,
    /// What we owned when the copy was last intact.
    baseline: Option<u64>,
}

#[derive(Clone, Debug)]
pub struct Doubts {
    owned: u64,
    pointers: Vec<String>,
}

impl Integrity {
    /// For an object as a watch or a read shows it. `before` is the last state of the same copy at the same digest.
    pub fn observed(mut entries: Vec<FieldsEntry>, before: Option<&Self>) -> Self {
        entries.retain(|entry| entry.is_ours() || entry.is_rival());
        let baseline = match before {
            Some(Self::Intact { owned }) => Some(*owned),
            Some(Self::Unchecked(owners)) => owners.baseline,
            _ => None,
        };
        Self::Unchecked(Owners { entries: entries.into(), baseline }.into())
    }

    /// For the server's answer to our own write, which is intact by definition.
    pub fn written(entries: &[FieldsEntry], manifest: &Manifest) -> Self {
        Self::Intact { owned: owned(entries, manifest) }
    }

    /// Settles `Unchecked`, given the manifest that has the copy's digest.
    pub fn check(&mut self, target: &Target, manifest: &Manifest, undo_hand_edits: bool) {
        let Self::Unchecked(owners) = self else { return };
        let Owners { entries, baseline } = &**owners;
        let rivals = || entries.iter().filter(|entry| entry.is_rival());
        let owned = owned(entries, manifest);
        let doubts = match baseline {
            Some(baseline) => (*baseline == owned).then(Vec::new),
            None => {
                let coverage = Coverage::of(target, manifest, entries);
                coverage.complete.then_some(coverage.doubts)
            }
        };
        let side_door = target
            .rules
            .side_door
            .filter(|(door, _)| rivals().any(|rival| rival.tree().get(format!("f:{door}")).is_some()));
        *self = match doubts.filter(|_| !undo_hand_edits || claim_hand_edits(manifest, entries).is_none()) {
            None => Self::Drifted { by: last_writer(entries, manifest) },
            Some(mut pointers) => {
                pointers.extend(side_door.map(|(_, field)| format!("/{field}")));
                if pointers.is_empty() {
                    Self::Intact { owned }
                } else {
                    Self::Doubtful(Doubts { owned, pointers }.into())
                }
            }
        };
    }

    /// Settles `Doubtful`, given the whole copy.
    pub fn compare(&mut self, manifest: &Manifest, live: &Value) {
        if let Self::Doubtful(doubts) = self {
            let Doubts { owned, pointers } = &**doubts;
            let sent = with_retained_values(manifest, live).to_value();
            let holds = |pointer: &String| {
                sent.pointer(pointer).is_none_or(|sent| contains(live.pointer(pointer).unwrap_or(&Value::Null), sent))
            };
            *self =
                if pointers.iter().all(holds) { Self::Intact { owned: *owned } } else { Self::Drifted { by: None } };
        }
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
    has_our_entry(entries) && !entries.iter().any(FieldsEntry::is_rival)
}

/// Whether we or KubeFed have written the object, whatever has become of its label since.
pub fn was_federated(entries: &[FieldsEntry]) -> bool {
    entries.iter().any(|entry| entry.manager == FIELD_MANAGER || takeover::is_kubefeds(entry))
}

fn our_tree(entries: &[FieldsEntry]) -> Value {
    entries.iter().find(|entry| entry.is_ours()).map(FieldsEntry::tree).unwrap_or_default()
}

/// The entries, with these fields added to ours.
fn with_ours(mut entries: Vec<FieldsEntry>, manifest: &Manifest, fields: Value) -> Vec<FieldsEntry> {
    let position = entries.iter().position(FieldsEntry::is_ours);
    let mut ours = position.map_or_else(|| FieldsEntry::under_our_name("Apply", manifest), |at| entries.remove(at));
    let mut tree = ours.tree();
    field_set::unite(&mut tree, fields);
    ours.set_tree(&tree);
    entries.push(ours);
    entries
}

fn owned(entries: &[FieldsEntry], manifest: &Manifest) -> u64 {
    let Some(ours) = entries.iter().find(|entry| entry.is_ours()) else { return 0 };
    let with_order = |hash: u64, list: &ListOrder| hash.rotate_left(1) ^ list.order;
    if manifest.retained().is_empty() {
        return ours.orders.iter().fold(fingerprint(ours.json().as_bytes()), with_order);
    }
    // Losing a retained field is no drift.
    let tree = unretained_tree(ours, manifest);
    let orders = ours.orders.iter().filter(|list| field_set::has(&tree, &list.path));
    orders.fold(fingerprint(tree.to_string().as_bytes()), with_order)
}

fn unretained_tree(entry: &FieldsEntry, manifest: &Manifest) -> Value {
    let mut tree = entry.tree();
    retained::split_off(&mut tree, &manifest.to_value(), &manifest.retained_paths());
    tree
}

/// A field manager's name as it is kept. Any client can choose one.
pub fn writer_name(manager: &str) -> Box<str> {
    let plain = |letter: char| if letter.is_ascii_alphanumeric() || " -_./:@".contains(letter) { letter } else { '?' };
    manager.chars().take(128).map(plain).collect::<String>().into()
}

fn last_writer(entries: &[FieldsEntry], manifest: &Manifest) -> Option<ArcStr> {
    let rivals = entries.iter().filter(|entry| entry.is_rival());
    // A write to the scale subresource leaves no time.
    let has_scaled = |entry: &FieldsEntry| entry.subresource.as_deref() == Some("scale") && manifest.sets_replicas();
    rivals.max_by_key(|entry| (has_scaled(entry), &entry.time)).map(|entry| writer_name(&entry.manager).into())
}

/// Whether `live` holds all of `sent`, and perhaps defaults beside it.
pub fn contains(live: &Value, sent: &Value) -> bool {
    match (sent, live) {
        (Value::Null, _) => true,
        (Value::Object(fields), _) => fields.iter().all(|(name, sent)| contains(&live[name], sent)),
        (Value::Array(sent), Value::Array(live)) => {
            sent.len() == live.len() && live.iter().zip(sent).all(|(live, sent)| contains(live, sent))
        }
        _ => sent == live,
    }
}

#[cfg(test)]
mod tests;
