//! Brings an existing copy to its manifest.

use federation_crds::marks::FIELD_MANAGER;
use federation_plan::{
    copy::{
        CopyRecord,
        ownership::{
            UpdateMethod, at_version, contains, has_other_version, has_our_entry, without_our_updates,
            without_shared_fields,
        },
    },
    json::Value,
    render::{Manifest, Preconditions, SourceMark},
};
use federation_runtime::{ApiError, Key, Request, Version};

use super::{
    dry_runner::{DryRunner, addition},
    immutable::{Refused, Remedy},
    prepare::PreparedUpdate,
    write::Write,
};
use crate::{
    cache::{Decision, Observation},
    quirks::{is_immutable, is_invalid, is_rejected, is_shape_error, retired_version},
    syncer::{Failure, Syncer},
};

/// How often one preparation is tried while a controller keeps writing the copy's status.
const TRIES: usize = 4;

impl Syncer {
    /// Updates the copy at the UID and version of the decision, so that an opt-out set a moment ago still wins.
    pub(crate) async fn update(
        &self,
        key: &Key,
        decision: &Decision,
        copy: &CopyRecord,
        manifest: &Manifest,
        source: &SourceMark,
    ) -> Result<(), Failure> {
        if let Some(hold) = self.cache.lock().unchanged_adoption_hold(key, decision) {
            return Err(hold.into());
        }
        let path = self.written_to(decision).path(key);
        let preconditions = Preconditions { uid: Some(copy.uid.to_string()), resource_version: None };
        let options = decision.desired.options();
        let write =
            Write { path: &path, manifest, source, options, copy: Some(copy), preconditions }.at(decision.version);
        let is_plain = copy.is_sole_owner
            && !self.spec.target.has_defaults()
            && manifest.retained().is_empty()
            && !self.needs_first_write_check(copy, options);
        let outcome = match is_plain {
            true => self.try_applies(key, decision, &write, decision.version).await.map(|written| {
                if let Some(written) = written {
                    self.record_apply(key, decision, written, manifest);
                }
            }),
            // The rare steps are boxed, since every request in flight would otherwise have room for them.
            false => Box::pin(self.prepare_and_apply(key, decision, &write)).await,
        };
        match outcome {
            Err(Failure::Api(error)) if let Some(retired) = retired_version(&error) => {
                let live = self.read_whole(key, &path).await?;
                let entries = at_version(live.entries(), &retired, manifest).ok_or(error)?;
                let rewritten =
                    self.set_managed_fields(&path, live.observation.meta.resource_version, &entries).await?;
                self.cache.lock().read(key, decision, rewritten, None);
                Ok(())
            }
            outcome => outcome,
        }
    }

    /// Reads the copy, claims what the apply would wrongly leave, and applies.
    async fn prepare_and_apply(&self, key: &Key, decision: &Decision, write: &Write<'_>) -> Result<(), Failure> {
        let Some(live) = &self.read_if_unchanged(key, decision, write.path).await? else { return Ok(()) };
        let dry_runner = &DryRunner { syncer: self, key, decision, write, live };
        let mut prepared = self.prepare(dry_runner).await?;
        self.check_first_write(dry_runner, &mut prepared).await?;
        let manifest = &prepared.manifest;
        let mut is_claimed = !prepared.needs_earlier_write();
        // The member has changed only a retained part of an atomic value, so the apply counts as no repair.
        let undoes_nothing =
            is_claimed && !manifest.retained().is_empty() && contains(&live.object, &manifest.to_value());
        let decision = &Decision {
            is_repair: decision.is_repair && !undoes_nothing,
            copy: decision.copy.clone().filter(|_| !undoes_nothing),
            ..decision.clone()
        };
        let (mut version, mut tries) = (decision.version, 1);
        let written = loop {
            let attempt = async {
                if !is_claimed {
                    (version, is_claimed) = (self.write_claims(dry_runner, &prepared, version).await?, true);
                }
                self.try_applies(key, decision, &Write { manifest, ..write.at(version) }, version).await
            };
            match attempt.await {
                Err(Failure::Api(error)) if error.is_conflict() && tries < TRIES => {
                    let now = self.read_whole(key, write.path).await?;
                    if !differs_only_in_status(&live.object, &now.object) {
                        return Err(error.into());
                    }
                    (version, tries) = (now.observation.meta.resource_version, tries + 1);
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
        self.record_apply(key, decision, written, manifest);
        Ok(())
    }

    /// Makes the write that has to come before the apply, and returns the copy's new version.
    ///
    /// That is a patch of `managedFields`. Where it would not do, or admission refuses it for what the copy still has,
    /// a plain update stores the result of the apply, which then only takes the fields over.
    async fn write_claims(
        &self,
        dry_runner: &DryRunner<'_>,
        prepared: &PreparedUpdate<'_>,
        at: Version,
    ) -> Result<Version, Failure> {
        let PreparedUpdate { manifest, extras, method, claims, .. } = prepared;
        let needs_plain_update = *method == UpdateMethod::PlainUpdateFirst;
        let (write, entries) = (dry_runner.write, claims.as_deref().unwrap_or(dry_runner.live.entries()));
        // A plain update would drop an unknown field, and any patch would lose `managedFields` over a retired version.
        let check_shape = async || match self.dry_run_apply(&Write { manifest, ..write.at(at) }).await {
            Err(Failure::Api(error)) if is_rejected(&error) => Ok(()),
            outcome => outcome.map(drop),
        };
        if has_other_version(entries, manifest) {
            check_shape().await?;
        }
        if !needs_plain_update {
            match self.set_managed_fields(write.path, at, entries).await {
                Err(error) if is_rejected(&error) => {}
                outcome => return Ok(outcome?.meta.resource_version),
            }
        }
        check_shape().await?;
        let mut operations = dry_runner.replacement(&extras.with_kept_fields(dry_runner.body(manifest)?));
        for (name, value) in [
            ("resourceVersion", at.to_string().into()),
            ("managedFields", Value::of(&extras.disowned(entries.to_vec()))?),
        ] {
            operations.push(addition(format!("/metadata/{name}"), value));
        }
        match self.send(Request::json_patch(write.path.into(), FIELD_MANAGER, &Value::from(operations))).await {
            // The apply meets the same refusal, and knows its remedies.
            Err(error) if is_invalid(&error) && needs_plain_update => {
                Ok(self.set_managed_fields(write.path, at, entries).await?.meta.resource_version)
            }
            outcome => Ok(outcome?.meta.resource_version),
        }
    }

    /// Sends the apply, by way of [`Self::update_flawed`] if the manifest has or had flaws.
    pub(crate) async fn apply(&self, write: &Write<'_>, at: Version) -> Result<Observation, Failure> {
        if write.copy.is_some_and(|copy| copy.flaws.is_some()) {
            return self.update_flawed(write.clone(), at).await;
        }
        let written = match self.send(write.apply(write.manifest)).await {
            Err(error) if is_shape_error(&error) => return self.update_flawed(write.clone(), at).await,
            outcome => outcome?,
        };
        match without_our_updates(&written.meta.managed_fields) {
            Some(entries) => Ok(self.set_managed_fields(write.path, written.meta.resource_version, &entries).await?),
            None => Ok(written),
        }
    }

    /// Applies, and once more if the member's refusal has a remedy. `None` if the cache has been told of another step.
    async fn try_applies(
        &self,
        key: &Key,
        decision: &Decision,
        write: &Write<'_>,
        at: Version,
    ) -> Result<Option<Observation>, Failure> {
        match self.apply(write, at).await {
            Err(Failure::Api(error)) if is_invalid(&error) => {
                Box::pin(self.remedy(key, decision, write, at, error)).await
            }
            outcome => outcome.map(Some),
        }
    }

    /// Handles an apply that the member has refused as invalid: an immutable field, or a foreign field that is in the
    /// way.
    async fn remedy(
        &self,
        key: &Key,
        decision: &Decision,
        write: &Write<'_>,
        at: Version,
        error: ApiError,
    ) -> Result<Option<Observation>, Failure> {
        let live = self.read_whole(key, write.path).await?;
        if live.observation.meta.resource_version != at {
            self.cache.lock().read(key, decision, live.observation, Some(&live.object));
            return Ok(None);
        }
        if is_immutable(&error) {
            let refused = Refused { write, error, live: &live.object, entries: live.entries() };
            let Remedy::Apply(kept) = self.find_remedy(key, decision, refused).await? else {
                self.cache.lock().needs_replacing(key, decision);
                return Ok(None);
            };
            return self.apply(&Write { manifest: &kept, ..write.clone() }, at).await.map(Some);
        }
        let dry_runner = DryRunner { syncer: self, key, decision, write, live: &live };
        let mut prepared = self.prepare(&dry_runner).await?;
        let can_remove = prepared.claims.is_some() || !prepared.extras.foreign_fields().is_empty();
        if !can_remove || dry_runner.resolve_conflicts(&mut prepared).await?.is_err() || prepared.claims.is_none() {
            return Err(error.into());
        }
        let version = self.write_claims(&dry_runner, &prepared, at).await?;
        self.apply(&Write { manifest: &prepared.manifest, ..write.at(version) }, version).await.map(Some)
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
