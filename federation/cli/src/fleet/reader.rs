//! Reads the host's objects as bytes, as the controllers do.

use std::{sync::Arc, time::Duration};

use anyhow::Result;
use federation_runtime::{Api, ApiError, Key, Meta, Request, Resource};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::value::RawValue;

use crate::client::{Cluster, explain};

/// A list is taken in one piece, which a server answers from its cache.
const LIST_DEADLINE: Duration = Duration::from_secs(120);

#[derive(Clone)]
pub struct Reader {
    pub api: Api,
    place: Arc<str>,
}

/// An object with its metadata decoded.
#[derive(Clone)]
pub struct Raw {
    pub meta: Meta,
    pub json: Arc<[u8]>,
}

impl Raw {
    pub fn of(json: &[u8]) -> Option<Self> {
        Some(Self { meta: Meta::of(json).ok()?, json: json.into() })
    }

    pub fn decode<T>(&self, decode: impl FnOnce(Meta, &[u8]) -> T) -> T {
        decode(self.meta.clone(), &self.json)
    }
}

impl Reader {
    pub fn new(cluster: &Cluster<'_>) -> Self {
        Self { api: cluster.api(), place: cluster.place().into() }
    }

    pub fn explain(&self, attempt: &str, error: &ApiError) -> anyhow::Error {
        explain(&self.place, attempt, error, false)
    }

    /// Reads something that is no object, such as an OpenAPI document.
    pub async fn fetch<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        self.read(path, Request::get(path)).await
    }

    /// Reads the aggregated discovery document at `/api` or `/apis`.
    pub async fn discover<T: DeserializeOwned>(&self, root: &str) -> Result<T> {
        self.read(root, Request::aggregated_discovery_at(root)).await
    }

    async fn read<T: DeserializeOwned>(&self, path: &str, request: Request) -> Result<T> {
        let decoded = self.api.send(request).await.and_then(|body| Ok(serde_json::from_slice(&body)?));
        decoded.map_err(|error| self.explain(&format!("read {path}"), &error))
    }

    /// A type that is not served has no objects.
    pub async fn each(&self, resource: &Resource, namespace: Option<&str>, handle: impl FnMut(&[u8])) -> Result<()> {
        #[derive(Deserialize)]
        struct List<'a> {
            #[serde(borrow)]
            items: Option<Vec<&'a RawValue>>,
        }
        let path = resource.collection_path(namespace);
        let listed = match self.api.send_within(Request::get(&path), LIST_DEADLINE).await {
            Err(error) => Err(self.api.diagnose(&path, error).await),
            listed => listed,
        };
        let handled = listed.and_then(|body| {
            let items = serde_json::from_slice::<List<'_>>(&body)?.items.unwrap_or_default();
            items.into_iter().map(|item| item.get().as_bytes()).for_each(handle);
            Ok(())
        });
        match handled {
            Err(error) if !error.is_not_served() => Err(self.explain(&format!("list {}", resource.plural), &error)),
            _ => Ok(()),
        }
    }

    pub async fn list(&self, resource: &Resource, namespace: Option<&str>) -> Result<Vec<Raw>> {
        let mut all = Vec::new();
        self.each(resource, namespace, |json| all.extend(Raw::of(json))).await?;
        Ok(all)
    }

    /// An object of a type that is not served is absent.
    pub async fn get(&self, resource: &Resource, key: &Key) -> Result<Option<Raw>> {
        match self.api.send(Request::get(resource.path(key))).await {
            Ok(json) => Ok(Raw::of(&json)),
            Err(error) if error.is_missing() => Ok(None),
            Err(error) => Err(self.explain(&format!("read {} {key}", resource.plural), &error)),
        }
    }
}
