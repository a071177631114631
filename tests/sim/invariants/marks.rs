//! The labels and annotations that the manual promises.

use crate::{server::Object, setup::FEDERATION_ID};

pub const MANAGED: &str = "kubefed.io/managed";
pub const SOURCE: &str = "kubefed.io/source";
pub const ORPHAN: &str = "kubefed.io/orphan";
pub const PAUSED: &str = "kubefed.io/paused";
pub const PROTECT: &str = "kubefed.io/protect";
pub const PROMOTE: &str = "kubefed.io/promote";
pub const APPROVAL: &str = "kubefed.io/approval";
pub const PROTECT_CONTENTS: &str = "kubefed.io/protect-contents";
pub const KEEP_CONTENTS: &str = "kubefed.io/keep-contents";
/// What `kubectl delete --cascade=orphan` adds.
pub const ORPHAN_FINALIZER: &str = "orphan";

/// Whose an object in a member is.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Owner {
    Us,
    Nobody,
    OptedOut,
    AnotherFederation,
}

/// Each of our switches prevents a loss, so any value but `false` sets it.
pub fn is_set(object: &Object, annotation: &str) -> bool {
    object.annotation(annotation).is_some_and(|value| value != "false")
}

pub fn owner(object: &Object) -> Owner {
    match (object.label(MANAGED), object.annotation(SOURCE).and_then(|source| source.split('/').next())) {
        (Some("false"), _) => Owner::OptedOut,
        (_, Some(FEDERATION_ID)) => Owner::Us,
        (_, Some(_)) => Owner::AnotherFederation,
        (_, None) => Owner::Nobody,
    }
}

/// The state of a federated object from which a copy was written.
pub struct Source<'a> {
    pub uid: &'a str,
    pub generation: i64,
}

/// `None` for an object that is not our copy.
pub fn source(copy: &Object) -> Option<Source<'_>> {
    let mut parts = copy.annotation(SOURCE).filter(|_| owner(copy) == Owner::Us)?.split('/').skip(1);
    Some(Source { uid: parts.next()?, generation: parts.next()?.parse().ok()? })
}

pub fn has_orphan_finalizer(object: &Object) -> bool {
    object.meta("finalizers").as_array().is_some_and(|names| names.iter().any(|name| name == ORPHAN_FINALIZER))
}
