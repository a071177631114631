//! Writes manifests that an apply refuses and KubeFed's plain update accepted.

use federation_crds::marks::FIELD_MANAGER;
use federation_plan::{
    Manifest, Preconditions, Source,
    flaws::{Flaws, is_shape_refusal},
};
use federation_runtime::{ApiError, Request, Version};
use serde_json::Value;

use crate::{push::Copies, sighting::Sighting};

/// One manifest on its way to one copy.
pub(crate) struct Write<'a> {
    pub path: &'a str,
    pub manifest: &'a Manifest,
    pub source: &'a Source,
    pub preconditions: Preconditions,
}

impl Write<'_> {
    pub fn apply(&self, manifest: &Manifest) -> Request {
        Request::apply(self.path.into(), FIELD_MANAGER, manifest.body(self.source, &self.preconditions))
    }
}

pub(crate) fn is_flaw(error: &ApiError) -> bool {
    error.code() == Some(500) && is_shape_refusal(&error.to_string())
}

impl Copies {
    /// Rehearses the apply until the member has no more to say about its shape. It names one unknown field a map.
    pub(crate) async fn learn_flaws(&self, write: &Write<'_>) -> Result<Flaws, ApiError> {
        let mut flaws = Flaws::default();
        loop {
            match self.api.send(write.apply(&flaws.applicable(write.manifest)).dry_run().metadata()).await {
                Err(error) if is_flaw(&error) && flaws.learn(write.manifest, &error.to_string()) => {}
                // Validation comes after the shape, and may only be missing the repeated items.
                Err(error) if error.code() != Some(422) => return Err(error),
                _ => return Ok(flaws),
            }
        }
    }

    /// Updates a copy whose manifest has flaws, or had them until now.
    pub(crate) async fn update_flawed(&self, mut write: Write<'_>, at: Version) -> Result<Sighting, ApiError> {
        let flaws = self.learn_flaws(&write).await?;
        let before = self.send(Request::get(write.path)).await?;
        if let Some(entries) = flaws.set_repeats_apart(write.manifest, &before.meta.managed_fields) {
            let arranged = self.set_managed_fields(write.path, at, &entries).await?;
            write.preconditions.resource_version = arranged.meta.resource_version.precondition();
        }
        let apply = write.apply(&flaws.applicable(write.manifest));
        if !flaws.has_repeats() {
            return self.send(apply).await;
        }

        // The server merges, and one plain update stores the result, so no pod ever sees half of a change.
        let mut object: Value = serde_json::from_slice(&self.api.send(apply.dry_run()).await?)?;
        flaws.restore_repeats(write.manifest, &mut object);
        let written = self.send(Request::replace(write.path.into(), FIELD_MANAGER, object.to_string().into())).await?;
        // Until this is done the copy reads as drifted, so a crash here only brings us back.
        match flaws.set_repeats_apart(write.manifest, &written.meta.managed_fields) {
            Some(entries) => self.set_managed_fields(write.path, written.meta.resource_version, &entries).await,
            None => Ok(written),
        }
    }
}
