//! Writes copies, by server-side apply.

use std::sync::atomic::Ordering;

use federation_crds::marks::FIELD_MANAGER;
use federation_plan::{
    CopyRecord, Manifest, Preconditions, SourceMark,
    ownership::{
        FieldsEntry, at_version, contains, has_other_version, has_our_entry, without_our_updates, without_shared_fields,
    },
};
use federation_runtime::{ApiError, Key, Request, Resource, Version};
use serde_json::{Value, json};

use crate::{
    dry_run::Trial,
    failure::Failure,
    flawed::{Write, is_flaw},
    immutable::{Refused, Remedy, is_immutable},
    push::Copies,
    sighting::Sighting,
    table::Job,
};

/// An apply compares the version only if the object exists, and no object has this one. So it can only create.
const CREATE_ONLY: &str = "1";

/// How a server says that `managedFields` names a version which the type's CRD no longer has.
const RETIRED_VERSION: &str = "request to convert CR to an invalid group/version: ";

/// The version that an apply has failed over, if it has failed in that way.
pub(crate) fn retired_version(error: &ApiError) -> Option<String> {
    let message = error.to_string();
    let is_part = |letter: char| letter.is_ascii_alphanumeric() || "-./".contains(letter);
    message.split_once(RETIRED_VERSION)?.1.split(|letter| !is_part(letter)).next().map(Into::into)
}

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
        let preconditions = Preconditions { uid: Some(copy.uid.to_string()), resource_version: None };
        let write = Write { path: &path, manifest, source, copy: Some(copy), preconditions }.at(job.version);
        let terms = job.order.terms();
        let is_plain = copy.is_sole_owner
            && !self.spec.target.has_defaults()
            && manifest.retained().is_empty()
            && !self.needs_first_check(copy, terms);
        let outcome = match is_plain {
            true => self.apply_or_remedy(key, job, &write, job.version).await,
            false => self.prepare_and_apply(key, job, &write).await,
        };
        match outcome {
            Err(Failure::Api(error)) if let Some(retired) = retired_version(&error) => {
                let live = self.read_whole(&path).await?;
                let entries = at_version(live.entries(), &retired, manifest).ok_or(error)?;
                let rewritten = self.set_managed_fields(&path, live.sighting.meta.resource_version, &entries).await?;
                self.table.lock().read(key, job, rewritten, None);
                Ok(())
            }
            outcome => outcome,
        }
    }

    /// Reads the copy, claims what the apply would wrongly leave, and applies.
    async fn prepare_and_apply(&self, key: &Key, job: &Job, write: &Write<'_>) -> Result<(), Failure> {
        let Some(live) = &self.read_as_judged(key, job, write.path).await? else { return Ok(()) };
        let trial = &Trial { copies: self, key, job, write, live };
        let mut preparation = self.prepare(trial).await?;
        self.check_first_write(trial, &mut preparation).await?;
        let (claims, manifest) = (preparation.claims(), &preparation.manifest);
        // A patch that names a retired version would have the server discard all `managedFields`.
        if claims.as_ref().is_some_and(|entries| has_other_version(entries, manifest))
            && let Err(Failure::Api(error)) = self.dry_run(&Write { manifest, ..write.clone() }).await
            && retired_version(&error).is_some()
        {
            return Err(error.into());
        }
        let version = match &claims {
            Some(entries) => self.set_managed_fields(write.path, job.version, entries).await?.meta.resource_version,
            None => job.version,
        };
        // The member has changed only a retained part of an atomic value, so the apply counts as no repair.
        let undoes_nothing =
            claims.is_none() && !manifest.retained().is_empty() && contains(&live.object, &manifest.to_value());
        let job = &Job {
            repairs: job.repairs && !undoes_nothing,
            copy: job.copy.clone().filter(|_| !undoes_nothing),
            ..job.clone()
        };
        let write = Write { manifest, ..write.at(version) };
        if has_our_entry(live.entries()) {
            return self.apply_or_remedy(key, job, &write, version).await;
        }
        let Some(mut written) = self.try_applies(key, job, &write, version).await? else { return Ok(()) };
        if let Some(entries) = without_shared_fields(&written.meta.managed_fields) {
            // A controller may have written since. The copy's record then still tells which fields are ours.
            match self.set_managed_fields(write.path, written.meta.resource_version, &entries).await {
                Err(error) if error.is_conflict() => {}
                outcome => written = outcome?,
            }
        }
        self.table.lock().applied(key, job, written, manifest);
        Ok(())
    }

    async fn apply_or_remedy(&self, key: &Key, job: &Job, write: &Write<'_>, at: Version) -> Result<(), Failure> {
        if let Some(written) = self.try_applies(key, job, write, at).await? {
            self.table.lock().applied(key, job, written, write.manifest);
        }
        Ok(())
    }

    /// Applies, and once more if the member's refusal has a remedy. `None` if the table has been told of another step.
    async fn try_applies(
        &self,
        key: &Key,
        job: &Job,
        write: &Write<'_>,
        at: Version,
    ) -> Result<Option<Sighting>, Failure> {
        let error = match self.apply(write, at).await {
            Err(Failure::Api(error)) if error.code() == Some(422) => error,
            outcome => return outcome.map(Some),
        };
        let live = self.read_whole(write.path).await?;
        if live.sighting.meta.resource_version != at {
            self.table.lock().read(key, job, live.sighting, Some(&live.object));
            return Ok(None);
        }
        if is_immutable(&error) {
            let refused = Refused { write, error, live: &live.object, entries: live.entries() };
            let Remedy::Apply(kept) = self.find_remedy(key, job, refused).await? else {
                self.table.lock().needs_replacing(key, job);
                return Ok(None);
            };
            return self.apply(&Write { manifest: &kept, ..write.clone() }, at).await.map(Some);
        }
        let trial = Trial { copies: self, key, job, write, live: &live };
        let mut preparation = self.prepare(&trial).await?;
        let is_valid = trial.resolve_conflicts(&mut preparation).await?.is_ok();
        let claims = preparation.claims().filter(|_| is_valid).ok_or(error)?;
        let version = self.set_managed_fields(write.path, at, &claims).await?.meta.resource_version;
        self.apply(&Write { manifest: &preparation.manifest, ..write.at(version) }, version).await.map(Some)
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
