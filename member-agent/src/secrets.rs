//! The Secrets that the agent writes for itself. The join Secret owns them, so they go with it.

use std::{collections::BTreeMap, time::Duration};

use federation_crds::marks::FIELD_MANAGER;
use federation_link::joining::{AGENT_DATA_LABEL, JOIN_SECRET};
use federation_plan::without_copies;
use federation_runtime::{
    Api, ApiError, Key, Meta, Request, Resource,
    controller::watch::{Event, Query, follow, list},
};
use k8s_openapi::{ByteString, api::core::v1::Secret};
use serde_json::json;

/// The pause before a deleted Secret is written again. If it went with the join Secret, the term has ended by then.
pub const RESTORE_AFTER: Duration = Duration::from_secs(2);

pub type SecretData = BTreeMap<String, ByteString>;

/// The cause is without the server's message, which could quote the Secret's data.
#[derive(Debug, thiserror::Error)]
#[error("cannot write Secret {name:?}: {cause}")]
pub struct WriteError {
    name: String,
    cause: String,
}

pub struct Secrets {
    pub api: Api,
    namespace: String,
    pub owner_uid: String,
}

impl Secrets {
    pub fn new(api: Api, namespace: &str, owner_uid: &str) -> Self {
        Self { api, namespace: namespace.into(), owner_uid: owner_uid.into() }
    }

    /// Reads a Secret's data. A Secret that is left from an earlier join counts as absent.
    pub async fn read(&self, name: &str) -> Result<Option<SecretData>, ApiError> {
        let Some(json) = self.api.find(Request::get(self.path(name))).await? else { return Ok(None) };
        let Secret { metadata, data, .. } = serde_json::from_slice(&json)?;
        Ok(data.filter(|_| metadata.owner_references.iter().flatten().any(|owner| owner.uid == self.owner_uid)))
    }

    /// Writes a Secret. `content` is the value of its label.
    pub async fn write(&self, name: &str, content: &str, data: SecretData) -> Result<(), WriteError> {
        let secret = json!({"apiVersion": "v1", "kind": "Secret", "data": data, "metadata": {
            "name": name,
            "labels": {AGENT_DATA_LABEL: content},
            "ownerReferences": [{"apiVersion": "v1", "kind": "Secret", "name": JOIN_SECRET, "uid": self.owner_uid}],
        }});
        let request = Request::apply(self.path(name), FIELD_MANAGER, secret.to_string().into_bytes());
        let written = self.api.send(request.metadata()).await;
        written.map(drop).map_err(|error| WriteError { name: name.into(), cause: error.without_values() })
    }

    /// Returns the UID of each Secret with this content, by name.
    pub async fn list(&self, content: &str) -> Result<BTreeMap<String, String>, ApiError> {
        let query = self.labelled(format!("{AGENT_DATA_LABEL}={content}"));
        let mut found = BTreeMap::new();
        list(&self.api, &query, |json| found.extend(<Meta>::of(json).map(|meta| (meta.name, meta.uid)))).await?;
        Ok(found)
    }

    /// Calls `deleted` with the name of each of these Secrets that is deleted. It never returns.
    pub async fn follow_deletions(&self, deleted: impl Fn(String)) {
        follow(&self.api, &self.labelled(AGENT_DATA_LABEL.into()), |event| {
            if let Event::Deleted(json) = event
                && let Ok(meta) = <Meta>::of(json)
            {
                deleted(meta.name);
            }
        })
        .await;
    }

    pub async fn delete(&self, name: &str, uid: &str) -> Result<(), ApiError> {
        self.api.find(Request::delete(self.path(name), &json!({"preconditions": {"uid": uid}}))).await.map(drop)
    }

    fn labelled(&self, selector: String) -> Query {
        let all = Query::all(Resource::of::<Secret>(), Some(&self.namespace));
        Query { label_selector: Some(without_copies(&selector)), metadata_only: true, ..all }
    }

    fn path(&self, name: &str) -> String {
        Resource::of::<Secret>().path(&Key::new(Some(&self.namespace), name))
    }
}

pub fn text<'a>(data: &'a SecretData, key: &str) -> &'a str {
    data.get(key).and_then(|value| str::from_utf8(&value.0).ok()).unwrap_or_default()
}
