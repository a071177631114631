//! Decides which unknown fields are a mistake, and which a template has synced with before and may keep.
//!
//! A field is compared by its path without list positions, so that an edit elsewhere in a list does not make it new.

use std::collections::BTreeSet;

use federation_crds::marks::UNKNOWN_FIELDS_ANNOTATION;

use super::{
    flaws::{FLAWS_IN_WARNING, Flaws, LONGEST_PATH},
    ownership::Change,
    record::{CopyRecord, Origin, may_be_kubefeds},
};
use crate::{
    common::{Problem, Reason, nearest},
    kinds::{Shape, Target},
    render::{Manifest, SourceMark},
    source::IGNORE_UNKNOWN_FIELDS,
};

impl Flaws {
    /// The unknown fields for which a write is refused. `copy` is the object in the member, if there is one.
    ///
    /// A copy of ours goes by its own record alone, so that what one member ignores can never empty another's copy.
    pub fn new_fields(&self, manifest: &Manifest, source: &SourceMark, copy: Option<&CopyRecord>) -> Vec<String> {
        match copy {
            Some(copy) if copy.digest == Some(manifest.digest()) => Vec::new(),
            // KubeFed left no record, so `misspelt_at_takeover` decides.
            Some(copy) if may_be_kubefeds(copy) => Vec::new(),
            Some(copy) if matches!(copy.origin, Origin::Ours { .. }) => {
                self.unknown_besides(copy.flaws.iter().flat_map(|record| &record.unknown))
            }
            _ => self.unknown_besides(source.ignored_fields()),
        }
    }

    /// The unknown fields beside which the first write to KubeFed's copy would remove a value. Had KubeFed synced this
    /// template, that value would be gone already, so the field has been misspelt since.
    pub fn misspelt_at_takeover(&self, changes: &[Change]) -> Vec<String> {
        let removed: Vec<_> =
            changes.iter().filter(|it| it.is_removal).map(|it| without_positions(&it.pointer)).collect();
        let has_lost_neighbour = |field: &&String| {
            let field = without_positions(field);
            let parent = field.split_last().map_or(&[][..], |(_, parent)| parent);
            removed.iter().any(|removed| removed.starts_with(parent))
        };
        self.unknown.iter().filter(has_lost_neighbour).cloned().collect()
    }

    fn unknown_besides<'a>(&self, known: impl IntoIterator<Item = &'a String>) -> Vec<String> {
        let known: BTreeSet<&String> = known.into_iter().collect();
        // Each known field that is no longer at its position excuses one field at another.
        let mut moved: Vec<_> = known
            .iter()
            .filter(|field| !self.unknown.contains(**field))
            .map(|field| without_positions(field))
            .collect();
        let mut is_new = |field: &String| {
            let position = moved.iter().position(|moved| *moved == without_positions(field));
            !known.contains(field) && position.map(|at| moved.swap_remove(at)).is_none()
        };
        self.unknown.iter().filter(|field| is_new(field)).cloned().collect()
    }
}

fn without_positions(pointer: &str) -> Vec<&str> {
    pointer.split('/').map(|segment| if segment.parse::<usize>().is_ok() { "*" } else { segment }).collect()
}

/// The refusal of a write for its unknown `fields`. `shape` is the member's schema, if that could be read.
pub fn unknown_fields_refusal(reason: Reason, target: &Target, fields: &[String], shape: Option<&Shape>) -> Problem {
    let describe = |field: &String| match shape.and_then(|shape| shape.nearest_field(field)) {
        Some(nearest) => format!("{field:.LONGEST_PATH$} (did you mean {nearest}?)"),
        None => format!("{field:.LONGEST_PATH$}"),
    };
    let mut named: Vec<_> = fields.iter().take(FLAWS_IN_WARNING).map(describe).collect();
    named.extend((fields.len() > FLAWS_IN_WARNING).then(|| "and more".into()));
    let message = format!(
        "the member does not know {}, so nothing is written there; correct the template or its overrides, or give \
         the federated object the annotation {UNKNOWN_FIELDS_ANNOTATION}={IGNORE_UNKNOWN_FIELDS}",
        named.join(", ")
    );
    if target.is_built_in() {
        Problem::terminal(reason, message)
    } else {
        // A later version of the CRD may be on its way.
        Problem::transient(reason, format!("{message}, or update the member's CRD"))
    }
}

/// The refusal of an edit whose new unknown `fields` would be ignored, if one of them takes the place of a field with a
/// like name. Ignoring `stringdata` would empty every copy of a Secret. `changes` are those of the write without them.
pub fn misspelling_refusal(target: &Target, fields: &[String], changes: &[Change]) -> Option<Problem> {
    fields.iter().find_map(|field| {
        let path = without_positions(field);
        let (typed, parent) = path.split_last()?;
        let mut replaced = Vec::new();
        for change in changes {
            match without_positions(&change.pointer).strip_prefix(parent) {
                Some([name]) => replaced.push(*name),
                Some([name, ..]) if change.is_removal => replaced.push(*name),
                _ => {}
            }
        }
        // A Secret's `stringData` is stored as `data`.
        if target.has_secret_values() && replaced.contains(&"data") {
            replaced.push("stringData");
        }
        let meant = nearest(typed, replaced.into_iter().map(|name| (name, name)))?;
        let message = format!(
            "the member does not know {field:.LONGEST_PATH$} (did you mean {meant:.LONGEST_PATH$}?), and the same edit \
             takes that value away, so nothing is written there; correct the template or its overrides, or make two edits"
        );
        Some(Problem::terminal(Reason::UpdateFailed, message))
    })
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;
    use crate::{
        copy::{ownership::Integrity, record::CopyMetadata},
        json::json,
        testing::{manifest, target},
    };

    fn flaws(unknown: &str) -> Flaws {
        let mut flaws = Flaws::default();
        flaws.unknown.extend(unknown.split(' ').map(String::from));
        flaws
    }

    fn copy(source: Option<&str>, recorded: &[&str]) -> Option<CopyRecord> {
        let mut annotations = BTreeMap::from([("kubefed.io/flaws".into(), json!({"unknown": recorded}).to_string())]);
        annotations.extend(source.map(|source| ("kubefed.io/source".into(), source.into())));
        let labels = [("kubefed.io/managed".into(), "true".into())].into();
        Some(CopyRecord::read(
            "us",
            CopyMetadata { uid: "uid", labels: &labels, annotations: &annotations, terminating: false },
            Integrity::Drifted { by: None },
        ))
    }

    #[test]
    fn only_a_field_that_has_synced_before_is_let_through() {
        let (manifest, ours) = (manifest("", "Secret", json!({})), Some("us/uid/1"));
        let source = SourceMark::new("us".into(), "uid", 2).ignoring(vec!["/old".into()]);
        for (unknown, copy, expected) in [
            ("/typo", None, "/typo"),
            ("/old", None, ""),
            ("/old /typo", None, "/typo"),
            ("/old", copy(ours, &[]), "/old"),
            ("/old /typo", copy(ours, &["/old"]), "/typo"),
            ("/list/1/old", copy(ours, &["/list/0/old"]), ""),
            ("/list/0/old /list/1/old", copy(ours, &["/list/1/old"]), "/list/0/old"),
            ("/typo", copy(None, &[]), ""),
        ] {
            assert_eq!(flaws(unknown).new_fields(&manifest, &source, copy.as_ref()).join(" "), expected, "{copy:?}");
        }
    }

    #[test]
    fn an_ignored_field_is_a_misspelling_only_if_it_replaces_a_value_of_a_like_name() {
        for (kind, unknown, pointer, is_removal, is_refused) in [
            ("Secret", "/stringdata", "/data", true, true),
            ("ConfigMap", "/dta", "/data/mode", true, true),
            ("ConfigMap", "/dta", "/data/mode", false, false),
            ("Pod", "/spec/containers/0/envv", "/spec/containers/0/env", true, true),
            ("Pod", "/spec/dnsPolcy", "/spec/dnsPolicy", false, true),
            ("Pod", "/spec/resources", "/spec/containers/0/resources", true, false),
            ("Pod", "/spec/hostnameOverride", "/spec/volumes", true, false),
        ] {
            let changes = [Change { pointer: pointer.into(), is_removal }];
            let refusal = misspelling_refusal(&target("", kind), &[unknown.into()], &changes);
            assert_eq!(refusal.is_some(), is_refused, "{unknown} {pointer}");
        }
    }

    #[test]
    fn a_takeover_refuses_a_field_only_if_a_value_beside_it_would_go() {
        for (unknown, pointer, is_removal, is_refused) in [
            ("/stringdata", "/data", true, true),
            ("/stringdata", "/data/user", false, false),
            ("/spec/containers/0/envv", "/spec/containers/1/env", true, true),
            ("/spec/containers/0/tyy", "/spec/volumes", true, false),
        ] {
            let refused = flaws(unknown).misspelt_at_takeover(&[Change { pointer: pointer.into(), is_removal }]);
            assert_eq!(!refused.is_empty(), is_refused, "{unknown} {pointer}");
        }
    }
}
