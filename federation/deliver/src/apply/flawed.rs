//! Writes manifests that an apply refuses and KubeFed's plain update accepted.

use federation_crds::marks::FIELD_MANAGER;
use federation_plan::{
    Reason,
    copy::{flaws::Flaws, misspelling_refusal, ownership::changed_values, unknown_fields_refusal},
    json::Value,
    kinds::{Abridged, Shape},
    render::Manifest,
};
use federation_runtime::{ApiError, Request, Version};

use super::write::Write;
use crate::{
    cache::Observation,
    quirks::{is_invalid, is_shape_error},
    syncer::{Failure, Syncer},
};

impl Syncer {
    /// Finds the manifest's flaws. Declines the write if one is an unknown field that has not synced before, and
    /// that the object does not ask to ignore.
    pub(crate) async fn accepted_flaws(&self, write: &Write<'_>) -> Result<Flaws, Failure> {
        let flaws = self.learn_flaws(write).await?;
        let new_fields = flaws.new_fields(write.manifest, write.source, write.copy);
        if !write.options.ignore_unknown_fields {
            let reason = if write.copy.is_some() { Reason::UpdateFailed } else { Reason::CreationFailed };
            self.refuse_unknown(reason, write.manifest, &new_fields).await?;
        } else if write.copy.is_some() && !new_fields.is_empty() {
            Box::pin(self.refuse_misspelling(write, &flaws, &new_fields)).await?;
        }
        Ok(flaws)
    }

    /// Declines an update in which one of the `new_fields` is a misspelling that would cost the copy a value.
    async fn refuse_misspelling(&self, write: &Write<'_>, flaws: &Flaws, new_fields: &[String]) -> Result<(), Failure> {
        let live =
            self.decode_live(&self.api.send(Request::get(write.path).expecting(write.manifest.size())).await?)?;
        let applied = match self.api.send(write.apply(&flaws.applicable(write.manifest)).dry_run()).await {
            // The write meets the same refusal, and is checked again once that has been remedied.
            Err(error) if is_invalid(&error) => return Ok(()),
            outcome => self.decode_live(&outcome?)?,
        };
        let changes = changed_values(&live.object, &applied.object, applied.entries());
        misspelling_refusal(&self.spec.target, new_fields, &changes).map_or(Ok(()), |refusal| Err(refusal.into()))
    }

    /// Declines the write, unless `fields` is empty.
    pub(crate) async fn refuse_unknown(
        &self,
        reason: Reason,
        manifest: &Manifest,
        fields: &[String],
    ) -> Result<(), Failure> {
        if fields.is_empty() {
            return Ok(());
        }
        let (resource, target) = (&self.spec.resource, &self.spec.target);
        let read = async || {
            let (path, mut document) =
                (format!("/openapi/v3{}/{}", resource.group_path(), resource.version), Abridged::default());
            self.api.download(path, |piece| document.push(piece)).await.map(|()| Shape::of(document.json(), target))
        };
        // Without the schema, the refusal only lacks the nearest name.
        let shape = self.shape.get_or_try_init(read).await.ok().and_then(Option::as_ref);
        let shape = shape.filter(|_| manifest.version() == resource.version);
        Err(unknown_fields_refusal(reason, target, fields, shape).into())
    }

    /// Repeats the dry run of the apply until the member names no further flaw. It names one unknown field for each map
    /// at a time.
    async fn learn_flaws(&self, write: &Write<'_>) -> Result<Flaws, ApiError> {
        let mut flaws = Flaws::default();
        loop {
            match self.api.send(write.apply(&flaws.applicable(write.manifest)).dry_run().metadata()).await {
                Err(error) if is_shape_error(&error) && flaws.learn(write.manifest, &error.to_string()) => {}
                // Validation comes after the shape, and may only be missing the repeated items.
                Err(error) if error.code() != Some(422) => return Err(error),
                _ => return Ok(flaws),
            }
        }
    }

    /// Updates a copy whose manifest has flaws, or had them until now.
    pub(crate) async fn update_flawed(&self, mut write: Write<'_>, at: Version) -> Result<Observation, Failure> {
        let flaws = self.accepted_flaws(&write).await?;
        let before = self.send(Request::get(write.path)).await?;
        if let Some(entries) = flaws.set_repeats_apart(write.manifest, &before.meta.managed_fields) {
            let arranged = self.set_managed_fields(write.path, at, &entries).await?;
            write.preconditions.resource_version = arranged.meta.resource_version.precondition();
        }
        let apply = write.apply(&flaws.applicable(write.manifest));
        if !flaws.has_repeats() {
            return Ok(self.send(apply).await?);
        }

        // The server merges, and one plain update stores the result, so no pod ever sees half of a change.
        let mut object: Value = serde_json::from_slice(&self.api.send(apply.dry_run()).await?)?;
        flaws.restore_repeats(write.manifest, &mut object);
        let written = self.send(Request::replace(write.path.into(), FIELD_MANAGER, object.to_string().into())).await?;
        // Until this patch succeeds the copy reads as drifted, so after a crash the update is simply repeated.
        match flaws.set_repeats_apart(write.manifest, &written.meta.managed_fields) {
            Some(entries) => Ok(self.set_managed_fields(write.path, written.meta.resource_version, &entries).await?),
            None => Ok(written),
        }
    }
}
