//! The `managedFields` with which an apply removes the extras that go, and no others.

use std::collections::HashSet;

use super::fields::{Extra, Extras, Fate, Owner};
use crate::{
    copy::ownership::{
        entry::{FieldsEntry, our_tree, with_ours},
        field_set::{has, is_empty, only, remove, unite},
        handover::{unfinished, with_unknown_owner},
    },
    json::Value,
    render::Manifest,
};

impl Extras<'_> {
    /// The entries for a plain update that removes the extras itself. We own none afterwards, or the apply would remove
    /// again those that the server has put back as defaults.
    pub fn disowned(&self, mut entries: Vec<FieldsEntry>) -> Vec<FieldsEntry> {
        for ours in entries.iter_mut().filter(|entry| entry.is_ours()) {
            let mut tree = ours.tree();
            self.fields.iter().for_each(|extra| remove(&mut tree, extra.outermost_steps()));
            ours.set_tree(&tree);
        }
        unfinished(entries)
    }

    /// The entries to set before the apply, or `None` if these will do.
    pub fn claims(&self, manifest: &Manifest, entries: &[FieldsEntry]) -> Option<Vec<FieldsEntry>> {
        let mut ours = our_tree(entries);
        let (other_writers, others): (Vec<_>, Vec<_>) = entries.iter().cloned().partition(FieldsEntry::is_other_writer);
        let mut trees: Vec<Value> = other_writers.iter().map(FieldsEntry::tree).collect();

        // An apply removes what we own, and what nobody owns inside a map that we drop.
        let going = self.fields.iter().filter(|extra| extra.fate.goes());
        let going: HashSet<_> = going.map(Extra::outermost_steps).collect();
        let is_dropped = |parent: &[String]| has(&ours, parent) || going.contains(parent);
        let is_at_risk = |extra: &&Extra<'_>| match extra.fate {
            Fate::Protected | Fate::Foreign if extra.owner == Owner::Nobody => is_dropped(extra.outermost_steps()),
            Fate::Protected | Fate::Foreign => has(&ours, &extra.steps),
            _ => false,
        };
        let at_risk: Vec<_> = self.fields.iter().filter(is_at_risk).collect();
        let mut handed_over = Value::empty_map();
        for extra in &at_risk {
            remove(&mut ours, &extra.steps);
            unite(&mut handed_over, only(&extra.steps));
        }

        let staying = self.fields.iter().filter(|extra| !extra.fate.goes());
        let staying: HashSet<_> = staying.flat_map(Extra::paths_from_outermost).collect();
        let mut claimed = Value::empty_map();
        for extra in self.fields.iter().filter(|extra| extra.fate.goes()) {
            // The outermost field in which nothing stays goes whole, so that no empty map is left.
            let Some(path) = extra.paths_from_outermost().find(|path| !staying.contains(path)) else { continue };
            let is_ours_alone =
                |path: &[String]| has(&ours, path) && !trees.iter().chain([&handed_over]).any(|tree| has(tree, path));
            if !extra.paths_from_outermost().take_while(|outer| outer.len() <= path.len()).any(is_ours_alone) {
                trees.iter_mut().for_each(|tree| remove(tree, path));
                unite(&mut claimed, only(path));
            }
        }
        if is_empty(&claimed) && at_risk.is_empty() {
            return None;
        }
        let mut entries: Vec<_> = others.into_iter().filter(|entry| !entry.is_ours()).collect();
        entries.extend(other_writers.into_iter().zip(&trees).filter_map(|(entry, tree)| entry.with_tree(tree)));
        unite(&mut claimed, ours);
        Some(unfinished(with_ours(with_unknown_owner(entries, manifest, handed_over), manifest, claimed)))
    }
}

impl Extra<'_> {
    /// The paths of the outermost field that the manifest lacks, and of each field from there down to this one.
    fn paths_from_outermost(&self) -> impl Iterator<Item = &[String]> {
        (self.outermost..=self.steps.len()).map(|length| &self.steps[..length])
    }
}
