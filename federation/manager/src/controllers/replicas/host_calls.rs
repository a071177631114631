//! The scheduler's reads and writes on the host.

use bytes::Bytes;
use federation_crds::{federated::FederatedStatus, scheduling::ReplicaSchedulingPreferenceStatus};
use federation_plan::{
    json::Value,
    schedule::{Split, overlay},
    source::Spec,
};
use federation_runtime::{ApiError, Key, Meta, Resource, Version};
use serde_json::json;

use super::Controller;
use crate::shared::preferences::{Preference, StoredPreference};

/// A federated workload, as it was read.
pub(super) struct Workload {
    pub path: String,
    pub version: Version,
    pub spec: Spec,
    pub status: FederatedStatus,
}

impl Controller {
    pub(super) async fn read(&self, resource: &Resource, key: &Key) -> Result<Option<(Meta, Bytes)>, ApiError> {
        let _slot = self.host_calls.acquire().await;
        self.host.find(resource, key).await
    }

    /// Writes the status if it has changed, and returns whether it has. The write succeeds only for the preference as
    /// it was read.
    pub(super) async fn write_status(
        &self,
        stored: &mut StoredPreference,
        status: &ReplicaSchedulingPreferenceStatus,
    ) -> Result<bool, ApiError> {
        if stored.status.as_ref() == Some(status) {
            return Ok(false);
        }
        let path = Preference::resource().status_path(&stored.meta.key());
        stored.meta.resource_version =
            self.patch(path, stored.meta.resource_version, "status", Value::of(status)?).await?;
        stored.status = Some(status.clone());
        Ok(true)
    }

    /// Writes the split into the workload's placement and overrides. Those are written whole, so the write succeeds
    /// only for the workload as it was read.
    pub(super) async fn mirror(&self, workload: Workload, split: &Split) -> Result<(), ApiError> {
        let mut spec = workload.spec.clone();
        overlay(&mut spec, split);
        if spec != workload.spec {
            let clusters = spec.placement.and_then(|placement| placement.clusters);
            let placement = Value::of(&json!({"clusters": clusters}))?;
            let change = Value::from_iter([("placement", placement), ("overrides", Value::of(&spec.overrides)?)]);
            self.patch(workload.path, workload.version, "spec", change).await?;
        }
        Ok(())
    }

    async fn patch(&self, path: String, version: Version, part: &str, change: Value) -> Result<Version, ApiError> {
        let _slot = self.host_calls.acquire().await;
        let patch = Value::from_iter([
            ("metadata", Value::from_iter([("resourceVersion", version.to_string())])),
            (part, change),
        ]);
        Ok(self.host.patch(path, &patch).await?.resource_version)
    }
}
