//! A *flaw* is what a plain update accepts in a manifest and an apply refuses: an unknown field, or list items that
//! share a key.
//!
//! Only the member knows its schema, so flaws are learnt from its refusals. An unknown field is a mistake, and the
//! write is refused, unless the template has synced with that field before or the object has
//! `kubefed.io/unknown-fields`. Otherwise the apply goes without the flaws, and repeated items are put back by a plain
//! update.

mod place;
mod repeated;

use std::collections::BTreeSet;

use federation_crds::marks::FLAWS_ANNOTATION;
use serde::{Deserialize, Serialize};

use self::{place::Place, repeated::Repeated};
use super::ownership::{FieldsEntry, repeats};
use crate::{
    json::{Value, unescape},
    render::Manifest,
};

const REFUSAL: &str = "failed to create typed patch object";
const UNKNOWN: &str = ": field not declared in schema";
const REPEATED: &str = ": duplicate entries for key ";
/// Bounds the dry runs that find flaws, and the annotation. A manifest with more is of the wrong kind altogether.
const MOST_FLAWS: usize = 50;
/// How the message about a copy's flaws begins.
pub const WARNING_LEAD: &str = "warning: ";
pub(super) const FLAWS_IN_WARNING: usize = 3;

/// The flaws of one manifest in one member, as far as they have been learnt.
#[derive(Debug, Default)]
pub struct Flaws {
    pub(super) unknown: BTreeSet<String>,
    repeated: Vec<Repeated>,
}

/// The annotation `kubefed.io/flaws`, with which a restart needs no request to know a copy's flaws. It has JSON
/// Pointers into the manifest, and no values.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct FlawRecord {
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub(super) unknown: BTreeSet<String>,
    /// The items of each repeated key.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    repeated: Vec<Vec<String>>,
}

/// Whether a server's message is an apply's complaint about the shape of a manifest.
pub fn is_shape_refusal(message: &str) -> bool {
    message.contains(REFUSAL)
}

impl Flaws {
    /// Adds the flaws that a refusal names. Returns whether another try can get further.
    pub fn learn(&mut self, manifest: &Manifest, refusal: &str) -> bool {
        let (sent, before) = (manifest.to_value(), self.count());
        // One complaint follows the object's description; several have a line each.
        let complaints = refusal.split_once(REFUSAL).and_then(|(_, rest)| rest.split_once("): ")).unwrap_or_default().1;
        for complaint in complaints.lines().map(str::trim) {
            if let Some(path) = complaint.strip_suffix(UNKNOWN) {
                self.unknown.extend(Place::find(&sent, path).into_iter().map(|place| place.pointer));
            } else if let Some((path, key)) = complaint.split_once(REPEATED) {
                for found in Place::find(&sent, path).iter().filter_map(|list| Repeated::find(&sent, list, key)) {
                    if !self.repeated.contains(&found) {
                        self.repeated.push(found);
                    }
                }
            }
        }
        (before + 1..=MOST_FLAWS).contains(&self.count())
    }

    pub fn has_repeats(&self) -> bool {
        !self.repeated.is_empty()
    }

    /// The manifest that an apply accepts.
    pub fn applicable(&self, manifest: &Manifest) -> Manifest {
        self.record().applicable(manifest)
    }

    /// The manifest for a plain create, which accepts its flaws.
    pub fn annotated(&self, manifest: &Manifest) -> Manifest {
        self.record().annotate(manifest, manifest.to_value())
    }

    /// Puts the repeated items of `manifest` into an object that an apply without them gave.
    pub fn restore_repeats(&self, manifest: &Manifest, object: &mut Value) {
        repeated::restore(&self.repeated, &manifest.to_value(), object);
    }

    /// The `managedFields` with which an apply leaves the repeated items alone, and removes those that are no longer
    /// repeated. `None` if `entries` will do.
    pub fn set_repeats_apart(&self, manifest: &Manifest, entries: &[FieldsEntry]) -> Option<Vec<FieldsEntry>> {
        let paths: Vec<_> = self.repeated.iter().map(|repeated| repeated.steps.as_slice()).collect();
        repeats::set_apart(entries, manifest, &paths)
    }

    fn count(&self) -> usize {
        self.unknown.len() + self.repeated.len()
    }

    pub fn record(&self) -> FlawRecord {
        let mut repeated: Vec<_> = self.repeated.iter().map(Repeated::pointers).collect();
        // The server names flaws in no fixed order.
        repeated.sort();
        FlawRecord { unknown: self.unknown.clone(), repeated }
    }
}

impl FlawRecord {
    /// Decodes the annotation. One that cannot be decoded counts as missing, and the copy then reads as drifted.
    pub fn parse(annotation: &str) -> Option<Self> {
        serde_json::from_str(annotation).ok().filter(|record| *record != Self::default())
    }

    /// The JSON Pointers of all unknown fields.
    pub fn unknown(&self) -> &BTreeSet<String> {
        &self.unknown
    }

    pub fn unknown_fields(&self) -> Vec<String> {
        for_status(self.unknown.iter())
    }

    pub fn warning(&self) -> String {
        let unknown = self.unknown.iter().map(|field| format!("the member does not know {field:.200}, and ignores it"));
        let repeated = self.repeated.iter().map(|items| format!("{:.400} have the same key", items.join(" and ")));
        let mut flaws: Vec<_> = unknown.chain(repeated).collect();
        if flaws.len() > FLAWS_IN_WARNING {
            let more = flaws.split_off(FLAWS_IN_WARNING).len();
            flaws.push(format!("{more} more are in the copy's {FLAWS_ANNOTATION} annotation"));
        }
        let proviso = if self.repeated.is_empty() { ", unless the member is only too old" } else { "" };
        format!("{WARNING_LEAD}{}; correct the template or its overrides{proviso}", flaws.join("; "))
    }

    /// Whether nobody has touched the repeated items.
    pub(crate) fn repeats_are_intact(&self, entries: &[FieldsEntry]) -> bool {
        repeats::count_owned(entries) == self.repeated.len()
    }

    pub(crate) fn applicable(&self, manifest: &Manifest) -> Manifest {
        let mut object = manifest.to_value();
        let mut doomed: Vec<_> = self.unknown.iter().chain(self.repeated.iter().flatten()).collect();
        // Deepest first, and then from the end of each list, so that no removal shifts a later one.
        doomed.sort_by_key(|pointer| std::cmp::Reverse((pointer.matches('/').count(), pointer.len(), *pointer)));
        for (parent, last) in doomed.into_iter().filter_map(|pointer| pointer.rsplit_once('/')) {
            match (object.pointer_mut(parent), last.parse::<usize>()) {
                (Some(Value::Object(fields)), _) => drop(fields.remove(&unescape(last))),
                (Some(Value::Array(items)), Ok(index)) if index < items.len() => drop(items.remove(index)),
                _ => {}
            }
        }
        // The record comes from a member, and may have named what every manifest needs.
        if object["metadata"].as_object().is_none_or(|metadata| metadata.len() < 2) || object.get("kind").is_none() {
            object = manifest.to_value();
        }
        self.annotate(manifest, object)
    }

    fn annotate(&self, manifest: &Manifest, mut object: Value) -> Manifest {
        if *self != Self::default() {
            object["metadata"]["annotations"][FLAWS_ANNOTATION] = serde_json::json!(self).to_string().into();
        }
        manifest.with_content(object)
    }
}

/// A longer path is not recorded in status.
pub(super) const LONGEST_PATH: usize = 200;

/// The fields for `status.ignoredFields`: sorted, and few and short enough for any status.
pub fn for_status<'a>(fields: impl Iterator<Item = &'a String>) -> Vec<String> {
    let fields: BTreeSet<_> = fields.filter(|field| field.len() <= LONGEST_PATH).collect();
    fields.into_iter().take(MOST_FLAWS).cloned().collect()
}

#[cfg(test)]
mod tests;
