//! A federated object as it was read from the host, in the form that the planner takes.

use std::sync::Arc;

use federation_crds::{federated::FederatedStatus, marks::SYNC_FINALIZER};
use federation_plan::{
    inventory::{Inventory, decode_status},
    kinds::Target,
    planner::Source,
    rollout::TombstoneState,
    source::{Deletion, Options},
};
use federation_runtime::{Key, Meta, Priority, Version, controller::reflector::Parts};
use serde::Deserialize;
use serde_json::json;

/// A federated object. Its spec and status stay JSON, which takes a fraction of the memory of their decoded forms. It
/// has no `Debug`, because the spec may hold a Secret.
pub struct HostObject {
    pub version: Version,
    pub finalizers: Vec<String>,
    /// When its deletion was asked for, as Unix time.
    pub deleted_at: Option<i64>,
    pub declared: Declared,
    pub status: Box<str>,
}

/// All of an object that a plan or a removal depends on.
#[derive(PartialEq)]
pub struct Declared {
    pub uid: Box<str>,
    pub generation: i64,
    pub deleting: bool,
    pub deletion: Deletion,
    /// Set if the host has let the object go, and it was read from its tombstone.
    pub tombstone: Option<TombstoneState>,
    pub options: Options,
    /// The labels as JSON, or empty for none.
    pub labels: Box<str>,
    pub spec: Arc<str>,
}

impl HostObject {
    pub fn decode(meta: Meta, object: &[u8]) -> Self {
        let parts = Parts::of(object);
        Self::of_parts(meta, parts.spec(), parts.status())
    }

    /// The object with this spec and status, as JSON.
    pub fn of_parts(meta: Meta, spec: &str, status: Option<&str>) -> Self {
        let declared = Declared {
            uid: meta.uid.as_str().into(),
            generation: meta.generation,
            deleting: meta.is_deleting(),
            deletion: deletion_of(&meta),
            tombstone: None,
            options: options_of(&meta),
            labels: if meta.labels.is_empty() { "".into() } else { json!(meta.labels).to_string().into() },
            spec: spec.into(),
        };
        let (status, deleted_at) = (status.unwrap_or_default().into(), deleted_at(&meta));
        Self { version: meta.resource_version, finalizers: meta.finalizers, deleted_at, declared, status }
    }

    pub fn has_finalizer(&self) -> bool {
        self.finalizers.iter().any(|finalizer| finalizer == SYNC_FINALIZER)
    }

    pub fn status(&self) -> FederatedStatus {
        decode_status(&self.status)
    }

    /// The object as the planner's source. `kind` is the object's own, and `target` is the type of its copies.
    pub fn source<'a>(&'a self, key: &'a Key, kind: &'a str, target: &'a Target) -> Source<'a> {
        let Declared { uid, spec, options, .. } = &self.declared;
        Source {
            target,
            kind,
            namespace: key.namespace(),
            name: key.name(),
            uid,
            deleted_at: self.deleted_at,
            tombstone: self.declared.tombstone,
            spec,
            options,
        }
    }

    /// The members that may have a copy. `status` is the object's own, decoded.
    pub fn inventory<'a>(&self, status: &'a FederatedStatus) -> Inventory<'a> {
        let Declared { generation, deleting, .. } = self.declared;
        Inventory { status, generation, deleting, has_finalizer: self.has_finalizer() }
    }

    /// An object whose status is behind goes ahead of those that only need checking.
    pub fn priority(&self) -> Priority {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Progress {
            observed_generation: i64,
        }
        let observed = serde_json::from_str::<Progress>(&self.status).ok().map(|status| status.observed_generation);
        if observed == Some(self.declared.generation) { Priority::Low } else { Priority::High }
    }
}

pub(crate) fn options_of(meta: &Meta) -> Options {
    Options::of(&meta.labels, &meta.annotations, &meta.finalizers)
}

pub(crate) fn deletion_of(meta: &Meta) -> Deletion {
    Deletion::of(meta.is_deleting(), &meta.annotations, &meta.finalizers)
}

/// When the deletion of an object was asked for, as Unix time. A time that cannot be read counts as long ago.
pub(crate) fn deleted_at(meta: &Meta) -> Option<i64> {
    meta.deletion_timestamp.as_ref().map(|at| at.parse::<jiff::Timestamp>().map_or(0, |at| at.as_second()))
}
