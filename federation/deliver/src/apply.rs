//! Writes copies, by server-side apply.

use std::sync::atomic::Ordering;

use federation_crds::marks::FIELD_MANAGER;
use federation_plan::{
    CopyRecord, Manifest, Preconditions, Source,
    ownership::{
        FieldsEntry, claim_displaced, claim_hand_edits, owns,
        takeover::{kubefed_owns_fields, may_be_kubefeds, take_over},
        without_our_updates,
    },
};
use federation_runtime::{ApiError, Key, Request, Resource, Version};
use serde_json::{Value, json};

use crate::{
    flawed::{Write, is_flaw},
    push::Copies,
    sighting::Sighting,
    table::Job,
};

/// An apply compares the version only if the object exists, and no object has this one. So it can only create.
const CREATE_ONLY: &str = "1";

/// How API servers and validation rules say that a field cannot be changed.
const IMMUTABLE: [&str; 6] =
    ["immutable", "updates to ", "may not change", "may not be changed", "cannot change", "cannot be changed"];

pub(crate) fn is_immutable(error: &ApiError) -> bool {
    error.code() == Some(422) && IMMUTABLE.iter().any(|words| error.to_string().contains(words))
}

impl Copies {
    /// Creates the copy, and fails with a conflict rather than touch an object that is there already.
    pub(crate) async fn create(
        &self,
        key: &Key,
        job: &Job,
        manifest: &Manifest,
        source: &Source,
    ) -> Result<(), ApiError> {
        if let Some((plural, name)) = self.spec.target.prerequisite(manifest) {
            let path = Resource::new("", "v1", plural).path(&Key::new(key.namespace(), &name));
            self.api.send(Request::get(path).metadata()).await?;
        }
        let resource = self.written_to(job);
        let mut annotated = None;
        if !self.refuses_create_only.load(Ordering::Relaxed) {
            let preconditions = Preconditions { uid: None, resource_version: Some(CREATE_ONLY.into()) };
            let write = Write { path: &resource.path(key), manifest, source, preconditions };
            let mut outcome = self.send(write.apply(manifest)).await;
            if outcome.as_ref().is_err_and(is_flaw) {
                let flaws = self.learn_flaws(&write).await?;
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
                Err(error) => return Err(error),
            }
        }
        // The result has no apply of ours on record, so the next step is an update, which mends that.
        let body = annotated.as_ref().unwrap_or(manifest).body(source, &Preconditions::default());
        let request = Request::create(resource.collection_path(key.namespace()), FIELD_MANAGER, body);
        let created = self.send(request).await?;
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
        let terms = job.order.terms();
        let at = |version: Version| Preconditions {
            uid: Some(copy.uid.to_string()),
            resource_version: version.precondition(),
        };
        let (mut version, mut retaining) = (job.version, None);
        if !manifest.retained().is_empty() || terms.undo_hand_edits || may_be_kubefeds(copy) {
            let (found, live) = self.read_whole(&path).await?;
            if found.meta.resource_version != version {
                self.table.lock().read(key, job, found, Some(&live));
                return Ok(());
            }
            let write = Write { path: &path, manifest, source, preconditions: at(version) };
            let (kept, claimed) = self.prepare_update(&write, job, &found.meta.managed_fields, &live).await?;
            retaining = Some(kept);
            if let Some(entries) = claimed {
                version = self.set_managed_fields(&path, version, &entries).await?.meta.resource_version;
            }
        }
        let apply_at = |version: Version| {
            let manifest = retaining.as_ref().unwrap_or(manifest);
            self.apply(Write { path: &path, manifest, source, preconditions: at(version) }, version, copy)
        };

        let written = match apply_at(version).await {
            Err(refusal) if refusal.code() == Some(422) => {
                let (found, live) = self.read_whole(&path).await?;
                if copy.uid != found.meta.uid.as_str().into() {
                    self.table.lock().read(key, job, found, Some(&live));
                    return Ok(());
                }
                if terms.recreate_if_immutable
                    && is_immutable(&refusal)
                    && copy.is_ours()
                    && self.spec.target.may_be_recreated()
                {
                    return self.propose_replacement(key, job, manifest, source).await;
                }
                let entries = claim_displaced(manifest, &live, &found.meta.managed_fields).ok_or(refusal)?;
                apply_at(self.set_managed_fields(&path, version, &entries).await?.meta.resource_version).await?
            }
            outcome => outcome?,
        };
        self.table.lock().applied(key, job, written, manifest);
        Ok(())
    }

    /// The manifest with what it retains of the live copy, and any `managedFields` that must be set before the apply.
    pub(crate) async fn prepare_update(
        &self,
        Write { path, manifest, source, preconditions }: &Write<'_>,
        job: &Job,
        entries: &[FieldsEntry],
        live: &Value,
    ) -> Result<(Manifest, Option<Vec<FieldsEntry>>), ApiError> {
        let mut claimed = None;
        if job.copy.as_ref().is_some_and(may_be_kubefeds) && kubefed_owns_fields(entries, manifest) {
            let keeping = manifest.retaining(|pointer| live.pointer(pointer).cloned());
            let rehearsed = self.rehearse_plain_update(path, keeping.body(source, preconditions)).await?;
            claimed = Some(take_over(entries, manifest, rehearsed.as_ref()));
        }
        let entries = claimed.as_deref().unwrap_or(entries);
        // Leaving out a field that only we own would reset it. Sending one that is not ours would claim it.
        let retaining = manifest.retaining(|pointer| live.pointer(pointer).filter(|_| owns(entries, pointer)).cloned());
        Ok((retaining, claim_hand_edits(manifest, entries).filter(|_| job.order.terms().undo_hand_edits).or(claimed)))
    }

    /// Asks the gate to remove the copy, but only if the new one could be created in its place.
    async fn propose_replacement(
        &self,
        key: &Key,
        job: &Job,
        manifest: &Manifest,
        source: &Source,
    ) -> Result<(), ApiError> {
        if self.only_name_is_taken(key, job, manifest, source).await? {
            self.table.lock().needs_replacing(key, job);
        } else {
            self.table.lock().outdated(key, job);
        }
        Ok(())
    }

    /// Tries a create as a dry run. False if even the name is free.
    pub(crate) async fn only_name_is_taken(
        &self,
        key: &Key,
        job: &Job,
        manifest: &Manifest,
        source: &Source,
    ) -> Result<bool, ApiError> {
        let collection = self.written_to(job).collection_path(key.namespace());
        let trial = Request::create(collection, FIELD_MANAGER, manifest.body(source, &Preconditions::default()));
        match self.api.send(trial.dry_run().metadata()).await {
            // The name is checked last, after validation and admission.
            Err(error) if error.is_conflict() => Ok(true),
            outcome => outcome.map(|_| false),
        }
    }

    async fn apply(&self, write: Write<'_>, at: Version, copy: &CopyRecord) -> Result<Sighting, ApiError> {
        if copy.flaws.is_some() {
            return self.update_flawed(write, at).await;
        }
        let written = match self.send(write.apply(write.manifest)).await {
            Err(error) if is_flaw(&error) => return self.update_flawed(write, at).await,
            outcome => outcome?,
        };
        match without_our_updates(&written.meta.managed_fields) {
            Some(entries) => self.set_managed_fields(write.path, written.meta.resource_version, &entries).await,
            None => Ok(written),
        }
    }

    /// What KubeFed's next write would have stored. `None` if the member would refuse it, as it does for a Job.
    async fn rehearse_plain_update(&self, path: &str, body: Vec<u8>) -> Result<Option<Value>, ApiError> {
        match self.api.send(Request::replace(path.into(), FIELD_MANAGER, body).dry_run()).await {
            Ok(object) => Ok(Some(serde_json::from_slice(&object)?)),
            Err(error) if matches!(error.code(), Some(400 | 403 | 422)) => Ok(None),
            Err(error) => Err(error),
        }
    }

    async fn read_whole(&self, path: &str) -> Result<(Sighting, Value), ApiError> {
        let object = self.api.send(Request::get(path)).await?;
        Ok((Sighting::decode(&self.spec, &object)?, serde_json::from_slice(&object)?))
    }

    pub(crate) async fn set_managed_fields(
        &self,
        path: &str,
        at: Version,
        entries: &[FieldsEntry],
    ) -> Result<Sighting, ApiError> {
        let patch = json!({"metadata": {"resourceVersion": at.to_string(), "managedFields": entries}});
        self.send(Request::merge_patch(path.into(), FIELD_MANAGER, &patch)).await
    }
}
