//! Writes copies, by server-side apply.

use std::sync::atomic::Ordering;

use federation_crds::marks::FIELD_MANAGER;
use federation_plan::{
    copy::ownership::{FieldsEntry, without_our_updates},
    render::{Manifest, Preconditions, SourceMark},
};
use federation_runtime::{ApiError, Key, Request, Resource, Version};
use serde_json::{Value, json};

use crate::{
    failure::Failure,
    flawed::{Write, is_flaw},
    push::Copies,
    sighting::Observation,
    table::Job,
};

/// An apply compares the version only if the object exists, and no object has this one. So it can only create.
const CREATE_ONLY: &str = "1";

/// An object as a read has just shown it.
pub(crate) struct Live {
    pub sighting: Observation,
    pub object: Value,
}

impl Live {
    pub fn entries(&self) -> &[FieldsEntry] {
        &self.sighting.meta.managed_fields
    }
}

impl Copies {
    /// Creates the copy, and fails with a conflict rather than touch an object that is there already.
    pub(crate) async fn create(
        &self,
        key: &Key,
        job: &Job,
        manifest: &Manifest,
        source: &SourceMark,
    ) -> Result<(), Failure> {
        if let Some((plural, name)) = self.spec.target.prerequisite(manifest.json()) {
            let path = Resource::new("", "v1", plural).path(&Key::new(key.namespace(), &name));
            self.api.send(Request::get(path).metadata()).await?;
        }
        let resource = self.written_to(job);
        let mut annotated = None;
        let write =
            Write { path: &resource.path(key), manifest, source, copy: None, preconditions: Preconditions::default() };
        if self.refuses_create_only.load(Ordering::Relaxed) {
            // A plain create would drop an unknown field without a word.
            annotated = Some(self.accepted_flaws(&write).await?.annotated(manifest));
        } else {
            let preconditions = Preconditions { uid: None, resource_version: Some(CREATE_ONLY.into()) };
            let write = Write { preconditions, ..write };
            let mut outcome = self.send(write.apply(manifest)).await;
            if outcome.as_ref().is_err_and(is_flaw) {
                let flaws = self.accepted_flaws(&write).await?;
                if flaws.has_repeats() {
                    annotated = Some(flaws.annotated(manifest));
                } else {
                    outcome = self.send(write.apply(&flaws.applicable(manifest))).await;
                }
            }
            match outcome {
                Ok(created) => {
                    self.table.lock().applied(key, job, created, manifest);
                    return Ok(());
                }
                Err(_) if annotated.is_some() => {}
                Err(error)
                    if !error.is_conflict() && error.to_string().contains("resourceVersion should not be set") =>
                {
                    self.refuses_create_only.store(true, Ordering::Relaxed);
                }
                Err(error) => return Err(error.into()),
            }
        }
        // The result has no apply of ours on record, so the next step is an update, which mends that.
        let body = annotated.as_ref().unwrap_or(manifest).body(source, &Preconditions::default());
        let request = Request::create(resource.collection_path(key.namespace()), FIELD_MANAGER, body);
        let created = self.send(request).await?;
        self.table.lock().read(key, job, created, None);
        Ok(())
    }

    pub(crate) async fn apply(&self, write: &Write<'_>, at: Version) -> Result<Observation, Failure> {
        if write.copy.is_some_and(|copy| copy.flaws.is_some()) {
            return self.update_flawed(write.clone(), at).await;
        }
        let written = match self.send(write.apply(write.manifest)).await {
            Err(error) if is_flaw(&error) => return self.update_flawed(write.clone(), at).await,
            outcome => outcome?,
        };
        match without_our_updates(&written.meta.managed_fields) {
            Some(entries) => Ok(self.set_managed_fields(write.path, written.meta.resource_version, &entries).await?),
            None => Ok(written),
        }
    }

    /// The copy, if it is still at the version that the job was decided on. If not, the table takes what was read.
    pub(crate) async fn read_as_judged(&self, key: &Key, job: &Job, path: &str) -> Result<Option<Live>, ApiError> {
        let live = self.read_whole(path).await?;
        if live.sighting.meta.resource_version == job.version {
            return Ok(Some(live));
        }
        self.table.lock().read(key, job, live.sighting, Some(&live.object));
        Ok(None)
    }

    pub(crate) async fn read_whole(&self, path: &str) -> Result<Live, ApiError> {
        self.decode_live(&self.api.send(Request::get(path)).await?)
    }

    pub(crate) fn decode_live(&self, json: &[u8]) -> Result<Live, ApiError> {
        Ok(Live { sighting: Observation::decode(&self.spec, json)?, object: serde_json::from_slice(json)? })
    }

    pub(crate) async fn set_managed_fields(
        &self,
        path: &str,
        at: Version,
        entries: &[FieldsEntry],
    ) -> Result<Observation, ApiError> {
        let patch = json!({"metadata": {"resourceVersion": at.to_string(), "managedFields": entries}});
        self.send(Request::merge_patch(path.into(), FIELD_MANAGER, &patch)).await
    }
}
