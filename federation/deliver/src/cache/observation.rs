//! The parts of a member's JSON that the cache uses. The rest is dropped at once.

use std::sync::Arc;

use federation_crds::marks::{DIGEST_ANNOTATION, FLAWS_ANNOTATION};
use federation_plan::{
    Digest,
    copy::{
        Contents, CopyMetadata, CopyRecord, Observed,
        flaws::FlawRecord,
        has_inherited_marks, namespace_obstacle,
        ownership::{FieldsEntry, Integrity, is_sole_owner, note_order},
    },
};
use federation_runtime::{ApiError, Meta, controller::reflector::Parts};

use crate::interface::TypeSyncSpec;

/// One object in a member, as a watch event or the answer to a request shows it.
pub(crate) struct Observation {
    pub meta: Meta<Vec<FieldsEntry>>,
    pub observed: Option<Arc<Observed>>,
    pub is_sole_owner: bool,
}

impl Observation {
    pub fn record(&self, federation: &str, integrity: Integrity) -> CopyRecord {
        let meta = &self.meta;
        let record = CopyRecord::read(
            federation,
            CopyMetadata {
                uid: &meta.uid,
                labels: &meta.labels,
                annotations: &meta.annotations,
                terminating: meta.is_deleting(),
            },
            integrity,
        );
        CopyRecord { is_sole_owner: self.is_sole_owner, ..record }
    }

    pub fn has_inherited_marks(&self) -> bool {
        has_inherited_marks(self.meta.owner_references.len(), self.meta.managed_fields.iter().map(FieldsEntry::manager))
    }

    pub fn decode(spec: &TypeSyncSpec, object: &[u8]) -> Result<Self, ApiError> {
        let mut meta: Meta<Vec<FieldsEntry>> = Meta::of(object)?;
        if spec.observes_only {
            meta.managed_fields.clear();
        }
        if spec.reads_bodies() {
            note_order(&mut meta.managed_fields, object);
        }
        let mut observed = spec.reads_bodies().then(|| {
            let parts = Parts::of(object);
            let digest = meta.annotation(DIGEST_ANNOTATION).and_then(Digest::parse);
            let (generation, annotations) = (meta.generation, &meta.annotations);
            let copy = Contents {
                generation,
                digest,
                annotations,
                spec: parts.spec(),
                status: parts.status(),
                collects_status: spec.collects_status,
            };
            Observed::of(&spec.target, &copy)
        });
        if let Some(flaws) = meta.annotation(FLAWS_ANNOTATION).and_then(FlawRecord::parse) {
            let observed = observed.get_or_insert_default();
            observed.warn(flaws.warning());
            observed.ignored_fields = flaws.unknown_fields().into();
        }
        if spec.target.is_namespace() && meta.is_deleting() {
            let obstacle = Parts::of(object).status().and_then(namespace_obstacle);
            observed.get_or_insert_default().message = obstacle.map(Into::into);
        }
        let observed = observed.filter(|observed| *observed != Observed::default()).map(Arc::new);
        Ok(Self { is_sole_owner: is_sole_owner(&meta.managed_fields), meta, observed })
    }
}
