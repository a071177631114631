//! The requests that several steps have in common.

use federation_crds::marks::FIELD_MANAGER;
use federation_plan::{
    copy::{Desired, ownership::FieldsEntry},
    json::Value,
    render::Manifest,
};
use federation_runtime::{ApiError, Key, Request, Resource, Version};

use super::{log::log_in_span, state::Syncer};
use crate::cache::{Decision, Observation};

/// An object as a read has just shown it.
pub(crate) struct LiveObject {
    pub observation: Observation,
    pub object: Value,
}

impl LiveObject {
    pub fn entries(&self) -> &[FieldsEntry] {
        &self.observation.meta.managed_fields
    }
}

impl Syncer {
    /// Narrows the request to metadata, unless an [`Observation`] of this type needs more.
    pub(crate) fn metadata_if_enough(&self, request: Request) -> Request {
        if self.spec.reads_bodies() { request } else { request.metadata() }
    }

    /// Makes a request that is answered with the copy.
    pub(crate) async fn send(&self, request: Request) -> Result<Observation, ApiError> {
        Observation::decode(&self.spec, &self.api.send(self.metadata_if_enough(request)).await?)
    }

    /// Reads the copy, and returns it if it is still at the decision's version. If not, the cache is updated instead.
    pub(crate) async fn read_if_unchanged(
        &self,
        key: &Key,
        decision: &Decision,
        path: &str,
    ) -> Result<Option<LiveObject>, ApiError> {
        let live = self.read_whole(key, path).await?;
        if live.observation.meta.resource_version == decision.version {
            return Ok(Some(live));
        }
        self.cache.lock().read(key, decision, live.observation, Some(&live.object));
        Ok(None)
    }

    pub(crate) async fn read_whole(&self, key: &Key, path: &str) -> Result<LiveObject, ApiError> {
        self.decode_live(&self.api.send(self.get_whole(key, path)).await?)
    }

    /// Makes the request for a whole copy, which is about as large as its manifest.
    pub(crate) fn get_whole(&self, key: &Key, path: impl Into<String>) -> Request {
        Request::get(path).expecting(self.cache.lock().size(key))
    }

    pub(crate) fn decode_live(&self, json: &[u8]) -> Result<LiveObject, ApiError> {
        Ok(LiveObject { observation: Observation::decode(&self.spec, json)?, object: Value::parse(json)? })
    }

    /// Gives the cache the answer to an apply of `manifest`.
    pub(crate) fn record_apply(&self, key: &Key, decision: &Decision, copy: Observation, manifest: &Manifest) {
        if decision.is_repair {
            log_in_span!(DEBUG, self, Some(key), writer = decision.other_writer(), "undid a change to a copy");
        }
        self.cache.lock().applied(key, decision, copy, manifest);
    }

    /// Replaces the `managedFields` of the copy at version `at`.
    pub(crate) async fn set_managed_fields(
        &self,
        path: &str,
        at: Version,
        entries: &[FieldsEntry],
    ) -> Result<Observation, ApiError> {
        let metadata = [("resourceVersion", at.to_string().into()), ("managedFields", Value::of(&entries)?)];
        let patch = Value::from_iter([("metadata", Value::from_iter(metadata))]);
        self.send(Request::merge_patch(path.into(), FIELD_MANAGER, &patch)).await
    }

    /// The type at the API version of the decision's manifest.
    pub(crate) fn written_to(&self, decision: &Decision) -> Resource {
        match &decision.desired {
            Desired::Present { manifest, .. } => self.spec.resource.at_version(manifest.version()),
            _ => self.spec.resource.clone(),
        }
    }
}
