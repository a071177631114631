//! The tombstones of deleted objects as the host stores them.

use std::{collections::BTreeMap, sync::Arc};

use federation_crds::{
    federated::FederatedStatus,
    marks::{FIELD_MANAGER, TOMBSTONE_LABEL},
};
use federation_plan::{
    inventory::decode_status,
    rollout::{TOMBSTONE_FORMAT, Tombstone, inherit},
};
use federation_runtime::{
    ApiError, Key, Meta, Request, Resource, Version,
    controller::{
        reflector::{Contents, reflect_into},
        watch::Query,
    },
};
use k8s_openapi::api::core::v1::ConfigMap;
use serde_json::{Value, json};

use super::Rollouts;
use crate::{host::Host, shared::federated::HostObject};

/// A tombstone with the ConfigMap that holds it.
#[derive(PartialEq)]
pub struct StoredTombstone {
    pub data: Tombstone,
    /// The metadata of the deleted object, with the resource version of the ConfigMap.
    pub object: Meta,
    /// The resource version of the object from which the tombstone was made.
    pub made_from: Version,
    config_map: Key,
    config_map_uid: String,
}

/// All tombstones, by the key of their ConfigMap. `None` stands for one that cannot be decoded.
pub(crate) type Tombstones = BTreeMap<Key, Arc<Option<Arc<StoredTombstone>>>>;

impl StoredTombstone {
    pub fn resource() -> Resource {
        Resource::of::<ConfigMap>()
    }

    pub fn query(system_namespace: &str) -> Query {
        let all = Query::all(Self::resource(), Some(system_namespace));
        Query { label_selector: Some(Tombstone::label_selector()), ..all }
    }

    pub fn decode(config_map: Meta, json: &[u8]) -> Option<Arc<Self>> {
        let data = Tombstone::decode(json)?;
        let mut object = <Meta>::of(data.object.as_bytes()).ok()?;
        let made_from = std::mem::replace(&mut object.resource_version, config_map.resource_version);
        Some(Self { data, object, made_from, config_map: config_map.key(), config_map_uid: config_map.uid }.into())
    }

    /// The JSON of the deleted object, with its status.
    pub fn object_json(&self) -> Vec<u8> {
        self.data
            .to_object(&self.object.resource_version.to_string())
            .unwrap_or_else(|| self.data.object.clone().into())
    }

    /// The deleted object, as the planner takes it.
    pub fn host_object(&self) -> HostObject {
        let mut object = HostObject::decode(self.object.clone(), &self.object_json());
        object.declared.tombstone = Some(self.data.state());
        object
    }

    /// The first status of a new object with the type and name of the deleted one, if it has anything to inherit.
    pub fn inheritance(&self) -> Option<FederatedStatus> {
        inherit(&decode_status(&self.data.status), self.object.generation)
    }

    /// The policy that recorded the deletion.
    pub(crate) fn policy(&self) -> Option<Key> {
        Some(Key::new(self.object.namespace.as_deref(), self.data.policy.as_deref()?))
    }
}

impl Host {
    fn tombstone_key(&self, resource: &str, object: &Key) -> Key {
        let name = Tombstone::name(resource, object.namespace().unwrap_or_default(), object.name());
        Key::new(Some(&self.system_namespace), &name)
    }

    pub async fn find_tombstone(&self, resource: &str, object: &Key) -> Result<Option<Arc<StoredTombstone>>, ApiError> {
        let found = self.find(&StoredTombstone::resource(), &self.tombstone_key(resource, object)).await?;
        Ok(found.and_then(|(meta, json)| StoredTombstone::decode(meta, &json)))
    }

    pub async fn create_tombstone(&self, object: &Key, data: &Tombstone) -> Result<(), ApiError> {
        let key = self.tombstone_key(&data.resource, object);
        let metadata = json!({"name": key.name(), "labels": {TOMBSTONE_LABEL: TOMBSTONE_FORMAT}});
        let body = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data});
        let collection = StoredTombstone::resource().collection_path(key.namespace());
        self.api
            .send(Request::create(collection, FIELD_MANAGER, body.to_string().into_bytes()).metadata())
            .await
            .map(drop)
    }

    /// Merges `data` into the tombstone, if that is still at `version`.
    pub async fn patch_tombstone(
        &self,
        stored: &StoredTombstone,
        version: Version,
        data: Value,
    ) -> Result<Meta, ApiError> {
        let patch = json!({"metadata": {"resourceVersion": version.to_string()}, "data": data});
        self.patch(StoredTombstone::resource().path(&stored.config_map), &patch).await
    }

    pub async fn delete_tombstone(&self, stored: &StoredTombstone, version: Version) -> Result<(), ApiError> {
        let options = json!({"preconditions": {"uid": stored.config_map_uid, "resourceVersion": version.to_string()}});
        self.api.find(Request::delete(StoredTombstone::resource().path(&stored.config_map), &options)).await.map(drop)
    }
}

impl Rollouts {
    /// Keeps `tombstones` current, once this replica leads. A standby's cache could lack the last leader's last one.
    pub async fn mirror_tombstones(&self, host: &Host) {
        self.tombstones.send_replace(Contents::Unknown(None));
        host.leading().await;
        let query = StoredTombstone::query(&host.system_namespace);
        reflect_into(self.tombstones.clone(), host.api.clone(), query, StoredTombstone::decode).await;
    }

    /// The tombstones in a namespace, or `None` until they have been listed.
    pub(crate) fn tombstones_in(&self, namespace: Option<&str>) -> Option<Vec<Arc<StoredTombstone>>> {
        let contents = self.tombstones.borrow();
        let all = contents.synced()?.values().flat_map(|decoded| decoded.iter());
        Some(all.filter(|it| it.object.namespace.as_deref() == namespace).cloned().collect())
    }
}
