//! Brings an existing copy to its manifest.

use federation_crds::marks::FIELD_MANAGER;
use federation_plan::{
    copy::{
        CopyRecord,
        ownership::{at_version, contains, has_other_version, has_our_entry, without_shared_fields},
    },
    render::{Manifest, Preconditions, SourceMark},
};
use federation_runtime::{ApiError, Key, Request, Version};
use serde_json::{Value, json};

use crate::{
    failure::Failure,
    flawed::Write,
    immutable::{Refused, Remedy, is_immutable},
    preparation::Preparation,
    push::Copies,
    refusal::{is_invalid, is_rejected},
    sighting::Observation,
    table::Job,
    trial::Trial,
};

/// How often one preparation is tried while a controller keeps writing the copy's status.
const TRIES: usize = 4;
/// How a server says that `managedFields` names a version which the type's CRD no longer has.
const RETIRED_VERSION: &str = "request to convert CR to an invalid group/version: ";

/// The version that an apply has failed over, if it has failed in that way.
pub(crate) fn retired_version(error: &ApiError) -> Option<String> {
    let message = error.to_string();
    let is_part = |letter: char| letter.is_ascii_alphanumeric() || "-./".contains(letter);
    message.split_once(RETIRED_VERSION)?.1.split(|letter| !is_part(letter)).next().map(Into::into)
}

impl Copies {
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
        let terms = job.order.options();
        let is_plain = copy.is_sole_owner
            && !self.spec.target.has_defaults()
            && manifest.retained().is_empty()
            && !self.needs_first_check(copy, terms);
        let outcome = match is_plain {
            true => self.try_applies(key, job, &write, job.version).await.map(|written| {
                written.into_iter().for_each(|written| self.table.lock().applied(key, job, written, manifest));
            }),
            // The rare steps are boxed, since every request in flight would otherwise have room for them.
            false => Box::pin(self.prepare_and_apply(key, job, &write)).await,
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
        let manifest = &preparation.manifest;
        let mut is_claimed = preparation.claims().is_none() && !preparation.needs_plain_update;
        // The member has changed only a retained part of an atomic value, so the apply counts as no repair.
        let undoes_nothing =
            is_claimed && !manifest.retained().is_empty() && contains(&live.object, &manifest.to_value());
        let job = &Job {
            repairs: job.repairs && !undoes_nothing,
            copy: job.copy.clone().filter(|_| !undoes_nothing),
            ..job.clone()
        };
        let (mut version, mut tries) = (job.version, 1);
        let written = loop {
            let attempt = async {
                if !is_claimed {
                    (version, is_claimed) = (self.write_claims(trial, &preparation, version).await?, true);
                }
                self.try_applies(key, job, &Write { manifest, ..write.at(version) }, version).await
            };
            match attempt.await {
                Err(Failure::Api(error)) if error.is_conflict() && tries < TRIES => {
                    let now = self.read_whole(write.path).await?;
                    if !differs_only_in_status(&live.object, &now.object) {
                        return Err(error.into());
                    }
                    (version, tries) = (now.sighting.meta.resource_version, tries + 1);
                }
                outcome => break outcome?,
            }
        };
        let Some(mut written) = written else { return Ok(()) };
        if let Some(entries) =
            without_shared_fields(&written.meta.managed_fields).filter(|_| !has_our_entry(live.entries()))
        {
            // A controller may have written since. The copy's record then still tells which fields are ours.
            match self.set_managed_fields(write.path, written.meta.resource_version, &entries).await {
                Err(error) if error.is_conflict() => {}
                outcome => written = outcome?,
            }
        }
        self.table.lock().applied(key, job, written, manifest);
        Ok(())
    }

    /// Makes the write that has to come before the apply, and returns the copy's new version.
    ///
    /// That is a patch of `managedFields`. Where it would not do, or admission refuses it for what the copy still has,
    /// a plain update stores the result of the apply, which then only takes the fields over.
    async fn write_claims(
        &self,
        trial: &Trial<'_>,
        preparation: &Preparation<'_>,
        at: Version,
    ) -> Result<Version, Failure> {
        let Preparation { manifest, extras, needs_plain_update, .. } = preparation;
        let (write, entries) = (trial.write, preparation.claims().unwrap_or_else(|| trial.live.entries().into()));
        // A plain update would drop an unknown field, and any patch would lose `managedFields` over a retired version.
        let check_shape = async || match self.dry_run(&Write { manifest, ..write.at(at) }).await {
            Err(Failure::Api(error)) if is_rejected(&error) => Ok(()),
            outcome => outcome.map(drop),
        };
        if has_other_version(&entries, manifest) {
            check_shape().await?;
        }
        if !needs_plain_update {
            match self.set_managed_fields(write.path, at, &entries).await {
                Err(error) if is_rejected(&error) => {}
                outcome => return Ok(outcome?.meta.resource_version),
            }
        }
        check_shape().await?;
        let mut operations = trial.replacement(&extras.with_kept_fields(trial.body(manifest)?));
        for (name, value) in
            [("resourceVersion", json!(at.to_string())), ("managedFields", json!(extras.disowned(entries.clone())))]
        {
            operations.push(json!({"op": "add", "path": format!("/metadata/{name}"), "value": value}));
        }
        match self.send(Request::json_patch(write.path.into(), FIELD_MANAGER, &operations.into())).await {
            // The apply meets the same refusal, and knows its remedies.
            Err(error) if is_invalid(&error) && *needs_plain_update => {
                Ok(self.set_managed_fields(write.path, at, &entries).await?.meta.resource_version)
            }
            outcome => Ok(outcome?.meta.resource_version),
        }
    }

    /// Applies, and once more if the member's refusal has a remedy. `None` if the table has been told of another step.
    async fn try_applies(
        &self,
        key: &Key,
        job: &Job,
        write: &Write<'_>,
        at: Version,
    ) -> Result<Option<Observation>, Failure> {
        match self.apply(write, at).await {
            Err(Failure::Api(error)) if is_invalid(&error) => Box::pin(self.remedy(key, job, write, at, error)).await,
            outcome => outcome.map(Some),
        }
    }

    async fn remedy(
        &self,
        key: &Key,
        job: &Job,
        write: &Write<'_>,
        at: Version,
        error: ApiError,
    ) -> Result<Option<Observation>, Failure> {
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
        let can_remove = preparation.claims().is_some() || !preparation.extras.foreign_fields().is_empty();
        if !can_remove || trial.resolve_conflicts(&mut preparation).await?.is_err() || preparation.claims().is_none() {
            return Err(error.into());
        }
        let version = self.write_claims(&trial, &preparation, at).await?;
        self.apply(&Write { manifest: &preparation.manifest, ..write.at(version) }, version).await.map(Some)
    }
}

/// Whether two states of an object differ in nothing that an update was decided on.
fn differs_only_in_status(one: &Value, other: &Value) -> bool {
    let decided_on = |object: &Value| {
        let mut object = object.clone();
        for (parent, name) in [("", "status"), ("/metadata", "managedFields"), ("/metadata", "resourceVersion")] {
            object.pointer_mut(parent).and_then(Value::as_object_mut).map(|fields| fields.remove(name));
        }
        object
    };
    decided_on(one) == decided_on(other)
}
