//! Whether a federated object's deletion was asked for with `--cascade=orphan`.
//!
//! The only trace of that is a finalizer, which the host's garbage collector removes at once. The manager therefore
//! records it as the orphan annotation, and an admission policy keeps the finalizer in place until it has.

use std::collections::BTreeMap;

use federation_crds::marks::{ORPHAN_ANNOTATION, is_set};

use super::options::ORPHAN_FINALIZER;

/// By this age of a deletion, the garbage collector has orphaned the object's dependents on the host, even if it had to
/// elect a new leader first.
const COLLECTOR_SECONDS: i64 = 20;

/// Whether a federated object is being deleted, and whether its copies are to stay.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Deletion {
    NotRequested,
    /// Nothing on the object asks for its copies to stay.
    Cascading,
    /// Only the finalizer asks for the copies to stay, or did so in an earlier state of the object.
    OrphanUnrecorded,
    /// The orphan annotation is set.
    OrphanRecorded,
}

impl Deletion {
    pub fn of(is_deleting: bool, annotations: &BTreeMap<String, String>, finalizers: &[String]) -> Self {
        if !is_deleting {
            Self::NotRequested
        } else if is_set(annotations.get(ORPHAN_ANNOTATION).map(String::as_str)) {
            Self::OrphanRecorded
        } else if finalizers.iter().any(|name| name == ORPHAN_FINALIZER) {
            Self::OrphanUnrecorded
        } else {
            Self::Cascading
        }
    }

    /// Keeps what an `earlier` state of the same object asked for, until the annotation says it too.
    #[must_use]
    pub fn after(self, earlier: Self) -> Self {
        if self == Self::Cascading && earlier == Self::OrphanUnrecorded { earlier } else { self }
    }
}

/// The finalizers less `orphan`, if that one has been kept from the garbage collector for long. Times are Unix times.
///
/// The collector doubles its pause after each refusal, up to 1000 s, and no change to the object brings it back sooner.
/// So whoever ends the refusals after a long time also removes the finalizer, in the same write.
pub fn without_overdue_orphan(finalizers: &[String], deleted_at: Option<i64>, now: i64) -> Vec<String> {
    let is_overdue = deleted_at.is_some_and(|at| now.saturating_sub(at) >= COLLECTOR_SECONDS);
    finalizers.iter().filter(|name| !(is_overdue && *name == ORPHAN_FINALIZER)).cloned().collect()
}

#[cfg(test)]
mod tests {
    use super::{Deletion::*, *};

    #[test]
    fn a_request_to_orphan_is_remembered_until_it_is_recorded() {
        for (earlier, is_deleting, annotation, finalizer, expected) in [
            (NotRequested, false, None, "orphan", NotRequested),
            (NotRequested, true, None, "foregroundDeletion", Cascading),
            (NotRequested, true, None, "orphan", OrphanUnrecorded),
            (Cascading, true, Some("false"), "orphan", OrphanUnrecorded),
            (OrphanUnrecorded, true, None, "other", OrphanUnrecorded),
            (OrphanUnrecorded, true, Some("true"), "orphan", OrphanRecorded),
            (OrphanUnrecorded, false, None, "other", NotRequested),
            (OrphanRecorded, true, None, "other", Cascading),
        ] {
            let annotations = annotation.map(|value| (ORPHAN_ANNOTATION.into(), value.into())).into_iter().collect();
            let found = Deletion::of(is_deleting, &annotations, &[finalizer.into()]).after(earlier);
            assert_eq!(found, expected, "{earlier:?}, then {annotation:?} and {finalizer}");
        }
    }

    #[test]
    fn the_orphan_finalizer_is_left_to_the_collector_unless_the_deletion_is_old() {
        let finalizers = ["other".to_owned(), "orphan".to_owned()];
        for (deleted_at, kept) in [(None, 2), (Some(200), 2), (Some(81), 2), (Some(80), 1)] {
            assert_eq!(without_overdue_orphan(&finalizers, deleted_at, 100), finalizers[..kept], "{deleted_at:?}");
        }
    }
}
