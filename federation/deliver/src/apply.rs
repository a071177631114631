//! Writes copies, by server-side apply.

use std::sync::atomic::Ordering;

use federation_crds::marks::FIELD_MANAGER;
use federation_plan::{
    CopyRecord, Manifest, Preconditions, Source,
    ownership::{FieldsEntry, claim_displaced, owns, without_our_updates},
};
use federation_runtime::{ApiError, Key, Request, Version};
use serde_json::{Value, json};

use crate::{
    push::Copies,
    table::{CopyMeta, Job},
};

/// An apply compares the version only if the object exists, and no object has this one. So it can only create.
const CREATE_ONLY: &str = "1";

impl Copies {
    /// Creates the copy, and fails with a conflict rather than touch an object that is there already.
    pub(crate) async fn create(
        &self,
        key: &Key,
        job: &Job,
        manifest: &Manifest,
        source: &Source,
    ) -> Result<(), ApiError> {
        let resource = self.written_to(job);
        if !self.refuses_create_only.load(Ordering::Relaxed) {
            let preconditions = Preconditions { uid: None, resource_version: Some(CREATE_ONLY.into()) };
            match self.apply(resource.path(key), manifest.body(source, &preconditions)).await {
                Ok(created) => {
                    self.table.lock().applied(key, job, created, manifest);
                    return Ok(());
                }
                Err(error)
                    if !error.is_conflict() && error.to_string().contains("resourceVersion should not be set") =>
                {
                    self.refuses_create_only.store(true, Ordering::Relaxed);
                }
                Err(error) => return Err(error),
            }
        }
        // The result has no apply of ours on record, so the next step is an update, which mends that.
        let body = manifest.body(source, &Preconditions::default());
        let request = Request::create(resource.collection_path(key.namespace()), FIELD_MANAGER, body);
        let created = CopyMeta::of(&self.api.send(request.metadata()).await?)?;
        self.table.lock().read(key, job, created, None);
        Ok(())
    }

    /// Updates the very object and version that were judged, so that an opt-out set a moment ago still wins.
    pub(crate) async fn update(
        &self,
        key: &Key,
        job: &Job,
        copy: &CopyRecord,
        manifest: &Manifest,
        source: &Source,
    ) -> Result<(), ApiError> {
        let path = self.written_to(job).path(key);
        let mut retaining = None;
        if !manifest.retained().is_empty() {
            let (meta, live) = self.read_whole(&path).await?;
            if meta.resource_version != job.version {
                self.table.lock().read(key, job, meta, Some(&live));
                return Ok(());
            }
            // Leaving out a field that only we own would reset it. Sending one that is not ours would claim it.
            let current =
                |pointer: &str| live.pointer(pointer).filter(|_| owns(&meta.managed_fields, pointer)).cloned();
            retaining = Some(manifest.retaining(current));
        }
        let apply_at = |version: Version| {
            let preconditions =
                Preconditions { uid: Some(copy.uid.to_string()), resource_version: version.precondition() };
            self.apply(path.clone(), retaining.as_ref().unwrap_or(manifest).body(source, &preconditions))
        };

        let mut written = match apply_at(job.version).await {
            Err(refusal) if refusal.code() == Some(422) => {
                let (meta, live) = self.read_whole(&path).await?;
                if *meta.uid != *copy.uid {
                    self.table.lock().read(key, job, meta, Some(&live));
                    return Ok(());
                }
                let entries = claim_displaced(manifest, &live, &meta.managed_fields).ok_or(refusal)?;
                apply_at(self.set_managed_fields(&path, job.version, &entries).await?.resource_version).await?
            }
            outcome => outcome?,
        };
        if let Some(entries) = without_our_updates(&written.managed_fields) {
            written = self.set_managed_fields(&path, written.resource_version, &entries).await?;
        }
        self.table.lock().applied(key, job, written, manifest);
        Ok(())
    }

    async fn apply(&self, path: String, body: Vec<u8>) -> Result<CopyMeta, ApiError> {
        Ok(CopyMeta::of(&self.api.send(Request::apply(path, FIELD_MANAGER, body).metadata()).await?)?)
    }

    async fn read_whole(&self, path: &str) -> Result<(CopyMeta, Value), ApiError> {
        let object = self.api.send(Request::get(path)).await?;
        Ok((CopyMeta::of(&object)?, serde_json::from_slice(&object)?))
    }

    async fn set_managed_fields(&self, path: &str, at: Version, entries: &[FieldsEntry]) -> Result<CopyMeta, ApiError> {
        let patch = json!({"metadata": {"resourceVersion": at.to_string(), "managedFields": entries}});
        Ok(CopyMeta::of(&self.api.send(Request::merge_patch(path.into(), FIELD_MANAGER, &patch).metadata()).await?)?)
    }
}
