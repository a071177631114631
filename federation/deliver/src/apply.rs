//! Writes copies, by server-side apply.

use std::sync::atomic::Ordering;

use federation_crds::marks::FIELD_MANAGER;
use federation_plan::{
    CopyRecord, Manifest, Preconditions, SourceMark,
    ownership::{
        FieldsEntry, claim_displaced, claim_hand_edits, owns,
        takeover::{kubefed_owns_fields, may_be_kubefeds, take_over},
        without_our_updates,
    },
};
use federation_runtime::{ApiError, Key, Request, Resource, Version};
use serde_json::{Value, json};

use crate::{
    failure::Failure,
    flawed::{Write, is_flaw},
    immutable::{Refused, Remedy, is_immutable},
    push::Copies,
    sighting::Sighting,
    table::Job,
};

/// An apply compares the version only if the object exists, and no object has this one. So it can only create.
const CREATE_ONLY: &str = "1";

/// An object as a read has just shown it.
pub(crate) struct Live {
    pub sighting: Sighting,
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
        if let Some((plural, name)) = self.spec.target.prerequisite(manifest) {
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

    /// Updates the very object and version that were judged, so that an opt-out set a moment ago still wins.
    pub(crate) async fn update(
        &self,
        key: &Key,
        job: &Job,
        copy: &CopyRecord,
        manifest: &Manifest,
        source: &SourceMark,
    ) -> Result<(), Failure> {
        if let Some(hold) = self.table.lock().standing_hold(key, job) {
            return Err(hold.into());
        }
        let path = self.written_to(job).path(key);
        let terms = job.order.terms();
        let write = Write { path: &path, manifest, source, copy: Some(copy), preconditions: Preconditions::default() };
        let at = |version: Version| Preconditions {
            uid: Some(copy.uid.to_string()),
            resource_version: version.precondition(),
        };
        let (mut version, mut retaining) = (job.version, None);
        if !manifest.retained().is_empty() || terms.undo_hand_edits || self.needs_first_check(copy, terms) {
            let Some(live) = self.read_as_judged(key, job, &path).await? else { return Ok(()) };
            let (kept, claimed) =
                self.prepare_update(&Write { preconditions: at(version), ..write }, job, &live).await?;
            if let Some(entries) = claimed {
                version = self.set_managed_fields(&path, version, &entries).await?.meta.resource_version;
            }
            retaining = Some(kept);
        }
        let write = Write { manifest: retaining.as_ref().unwrap_or(manifest), preconditions: at(version), ..write };

        let written = match self.apply(&write, version).await {
            Err(Failure::Api(error)) if error.code() == Some(422) => {
                let live = self.read_whole(&path).await?;
                if copy.uid != live.sighting.meta.uid.as_str().into() {
                    self.table.lock().read(key, job, live.sighting, Some(&live.object));
                    return Ok(());
                }
                if is_immutable(&error) {
                    let refused = Refused { write: &write, error, live: &live.object, entries: live.entries() };
                    let Remedy::Apply(kept) = self.find_remedy(key, job, refused).await? else {
                        self.table.lock().needs_replacing(key, job);
                        return Ok(());
                    };
                    self.apply(&Write { manifest: &kept, ..write }, version).await?
                } else {
                    let entries = claim_displaced(manifest, &live.object, live.entries()).ok_or(error)?;
                    let version = self.set_managed_fields(&path, version, &entries).await?.meta.resource_version;
                    self.apply(&Write { preconditions: at(version), ..write }, version).await?
                }
            }
            outcome => outcome?,
        };
        self.table.lock().applied(key, job, written, manifest);
        Ok(())
    }

    /// The manifest with what it retains of the live copy, and any `managedFields` that must be set before the apply.
    /// Makes only dry runs, and declines a first write that would lose a value.
    pub(crate) async fn prepare_update(
        &self,
        write: &Write<'_>,
        job: &Job,
        live: &Live,
    ) -> Result<(Manifest, Option<Vec<FieldsEntry>>), Failure> {
        let Write { path, manifest, source, copy, preconditions } = write;
        let (terms, mut claimed) = (job.order.terms(), None);
        let current = |pointer: &str| live.object.pointer(pointer).cloned();
        if copy.is_some_and(may_be_kubefeds) && kubefed_owns_fields(live.entries(), manifest) {
            let body = manifest.retaining(current).body(source, preconditions);
            claimed = Some(take_over(live.entries(), manifest, self.rehearse_plain_update(path, body).await?.as_ref()));
        }
        let entries = claimed.as_deref().unwrap_or(live.entries());
        // Leaving out a field that only we own would reset it. Sending one that is not ours would claim it.
        let retaining = manifest.retaining(|pointer| current(pointer).filter(|_| owns(entries, pointer)));
        let claimed = claim_hand_edits(manifest, entries).filter(|_| terms.undo_hand_edits).or(claimed);
        let trial = Write { manifest: &retaining, preconditions: preconditions.clone(), ..*write };
        self.check_first_write(&trial, terms, live, claimed.as_deref()).await?;
        Ok((retaining, claimed))
    }

    async fn apply(&self, write: &Write<'_>, at: Version) -> Result<Sighting, Failure> {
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

    /// What KubeFed's next write would have stored. `None` if the member would refuse it, as it does for a Job.
    async fn rehearse_plain_update(&self, path: &str, body: Vec<u8>) -> Result<Option<Value>, ApiError> {
        match self.api.send(Request::replace(path.into(), FIELD_MANAGER, body).dry_run()).await {
            Ok(object) => Ok(Some(serde_json::from_slice(&object)?)),
            Err(error) if matches!(error.code(), Some(400 | 403 | 422)) => Ok(None),
            Err(error) => Err(error),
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

    async fn read_whole(&self, path: &str) -> Result<Live, ApiError> {
        self.decode_live(&self.api.send(Request::get(path)).await?)
    }

    pub(crate) fn decode_live(&self, json: &[u8]) -> Result<Live, ApiError> {
        Ok(Live { sighting: Sighting::decode(&self.spec, json)?, object: serde_json::from_slice(json)? })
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
