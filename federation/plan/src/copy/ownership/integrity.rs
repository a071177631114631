//! Detects drift from the `managedFields` of a copy.

use arcstr::ArcStr;

use super::{
    by_hand::claim_hand_edits,
    changes::contains,
    coverage::Coverage,
    entry::{FieldsEntry, ListOrder, writer_name},
    field_set,
    retained::{unretained_tree, with_retained_values},
};
use crate::{common::fingerprint, json::Value, kinds::Target, render::Manifest, source::ApplyOptions};

/// Whether a copy still has the content that its digest stands for.
#[derive(Clone, Debug)]
pub enum Integrity {
    /// The copy has not been compared with a manifest yet.
    Unchecked(Box<Owners>),
    /// The copy has not drifted. `owned` is a hash of the fields that we own, and of the order of our items.
    Intact { owned: u64 },
    /// Ownership cannot tell for these fields, so their values must be read.
    Doubtful(Box<Doubts>),
    /// The copy has drifted. `by` is the last other writer, if one left a trace. Its pointer is thin, because every
    /// copy's slot has room for it.
    Drifted { by: Option<ArcStr> },
}

/// The `managedFields` of an unchecked copy.
#[derive(Clone, Debug)]
pub struct Owners {
    pub(crate) entries: Box<[FieldsEntry]>,
    /// What we owned when the copy was last intact.
    baseline: Option<u64>,
}

/// The fields of a copy whose values have to be compared.
#[derive(Clone, Debug)]
pub struct Doubts {
    owned: u64,
    pointers: Vec<String>,
}

impl Integrity {
    /// The state of an object as a watch or a read shows it. `before` is the last state of the same copy at the same
    /// digest.
    pub fn observed(mut entries: Vec<FieldsEntry>, before: Option<&Self>) -> Self {
        entries.retain(|entry| entry.is_ours() || entry.is_other_writer());
        let baseline = match before {
            Some(Self::Intact { owned }) => Some(*owned),
            Some(Self::Unchecked(owners)) => owners.baseline,
            _ => None,
        };
        Self::Unchecked(Owners { entries: entries.into(), baseline }.into())
    }

    /// The state of the server's answer to our own write, which is intact by definition.
    pub fn written(entries: &[FieldsEntry], manifest: &Manifest) -> Self {
        Self::Intact { owned: owned(entries, manifest) }
    }

    /// Resolves `Unchecked`, given the manifest that has the copy's digest.
    pub fn check(&mut self, target: &Target, manifest: &Manifest, options: ApplyOptions) {
        let Self::Unchecked(owners) = self else { return };
        let Owners { entries, baseline } = &**owners;
        let other_writers = || entries.iter().filter(|entry| entry.is_other_writer());
        let owned = owned(entries, manifest);
        let doubts = match baseline {
            Some(baseline) => (*baseline == owned).then(Vec::new),
            None => {
                let coverage = Coverage::of(target, manifest, entries);
                coverage.complete.then_some(coverage.doubts)
            }
        };
        let write_only = target.rules.write_only.filter(|field| {
            other_writers().any(|other_writer| other_writer.tree().get(format!("f:{}", field.name)).is_some())
        });
        *self = match doubts.filter(|_| !options.undo_hand_edits || claim_hand_edits(manifest, entries).is_none()) {
            None => Self::Drifted { by: last_writer(entries, manifest) },
            Some(mut pointers) => {
                pointers.extend(write_only.map(|field| format!("/{}", field.stored_in)));
                if pointers.is_empty() {
                    Self::Intact { owned }
                } else {
                    Self::Doubtful(Doubts { owned, pointers }.into())
                }
            }
        };
    }

    /// Resolves `Doubtful`, given the whole copy.
    pub fn compare(&mut self, manifest: &Manifest, live: &Value) {
        if let Self::Doubtful(doubts) = self {
            let Doubts { owned, pointers } = &**doubts;
            let sent = with_retained_values(manifest, live).to_value();
            let is_equal = |pointer: &String| {
                sent.pointer(pointer).is_none_or(|sent| contains(live.pointer(pointer).unwrap_or(&Value::Null), sent))
            };
            *self =
                if pointers.iter().all(is_equal) { Self::Intact { owned: *owned } } else { Self::Drifted { by: None } };
        }
    }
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

/// The other field manager that has written last.
fn last_writer(entries: &[FieldsEntry], manifest: &Manifest) -> Option<ArcStr> {
    let other_writers = entries.iter().filter(|entry| entry.is_other_writer());
    // A write to the scale subresource leaves no time.
    let has_scaled = |entry: &FieldsEntry| entry.subresource.as_deref() == Some("scale") && manifest.sets_replicas();
    other_writers.max_by_key(|entry| (has_scaled(entry), &entry.time)).map(|entry| writer_name(&entry.manager).into())
}
