//! The part of a spec that is staged: all but its placement and the counts of a ReplicaSchedulingPreference.

use std::collections::HashMap;

use crate::source::{Override, PatchOperation, Spec, decode_spec};

/// Whether two specs, as JSON, would be the same revision of an object.
pub(super) fn is_same(one: &str, other: &str, count_path: Option<&str>) -> bool {
    let staged = |json| decode_spec(json).ok().map(|spec| staged_part(spec, count_path));
    one == other || staged(one).is_some_and(|one| Some(one) == staged(other))
}

fn staged_part(mut spec: Spec, count_path: Option<&str>) -> Spec {
    spec.placement = None;
    let entries = spec.overrides.get_or_insert_default();
    take_counts(entries, count_path);
    entries.retain(|entry| entry.cluster_overrides.as_ref().is_some_and(|operations| !operations.is_empty()));
    spec
}

/// `earlier` with the counts that `live` has.
pub(super) fn with_counts(mut earlier: Spec, live: &Spec, count_path: Option<&str>) -> Spec {
    let entries = earlier.overrides.get_or_insert_default();
    take_counts(entries, count_path);
    // From the end, so that the first of two entries for one member wins.
    let mut places: HashMap<String, usize> =
        entries.iter().enumerate().rev().filter_map(|(at, entry)| Some((entry.cluster_name.clone()?, at))).collect();
    for (name, counts) in take_counts(&mut live.overrides.clone().unwrap_or_default(), count_path) {
        let at = *places.entry(name).or_insert_with_key(|name| {
            entries.push(Override { cluster_name: Some(name.clone()), ..Override::default() });
            entries.len() - 1
        });
        entries[at].cluster_overrides.get_or_insert_default().extend(counts);
    }
    earlier
}

/// The part of a spec that no revision has: its placement and its counts.
pub(super) fn unstaged_part(spec: &Spec, count_path: Option<&str>) -> Spec {
    let mut part = Spec::default();
    part.placement.clone_from(&spec.placement);
    with_counts(part, spec, count_path)
}

/// Whether a spec sets any member's count.
pub(super) fn has_counts(spec: &Spec, count_path: &str) -> bool {
    let named = spec.overrides.iter().flatten().filter(|entry| entry.cluster_name.is_some());
    named.flat_map(|entry| entry.cluster_overrides.iter().flatten()).any(|operation| operation.path == count_path)
}

fn take_counts(entries: &mut [Override], count_path: Option<&str>) -> Vec<(String, Vec<PatchOperation>)> {
    let take = |entry: &mut Override| {
        let (path, name) = (count_path?, entry.cluster_name.clone().filter(|name| !name.is_empty())?);
        let counts: Vec<_> = entry.cluster_overrides.as_mut()?.extract_if(.., |each| each.path == path).collect();
        (!counts.is_empty()).then_some((name, counts))
    };
    entries.iter_mut().filter_map(take).collect()
}
