//! Reads and lists objects.

use std::time::Duration;

use anyhow::Result;
use federation_runtime::{Key, REQUEST_DEADLINE, Request, Resource};
use k8s_openapi::{api::core::v1::Pod, apimachinery::pkg::apis::meta::v1::ListMeta};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, value::RawValue};

use super::{
    connection::Client,
    object::{ObjectRef, PartialObject, RawObject},
};

const PAGE_SIZE: &str = "500";
/// The deadline of a list that is taken in one piece.
const WHOLE_LIST_DEADLINE: Duration = Duration::from_secs(120);

/// What the items of a list are decoded as.
pub trait ListItem: DeserializeOwned {
    /// Whether to ask the server for metadata only.
    const METADATA_ONLY: bool = false;
}

impl ListItem for PartialObject {
    const METADATA_ONLY: bool = true;
}

impl ListItem for Value {}

impl ListItem for Box<RawValue> {}

/// Which objects of a namespace to list.
#[derive(Clone, Copy)]
pub enum ListFilter<'a> {
    All,
    /// A label selector.
    Labels(&'a str),
    /// A field selector.
    Fields(&'a str),
}

#[derive(Deserialize)]
struct List<T> {
    metadata: ListMeta,
    items: Option<Vec<T>>,
}

impl Client {
    /// Reads one object. `None` means that the object, or its whole type, is proved not to be there.
    pub async fn get<T: DeserializeOwned>(&self, object: &ObjectRef) -> Result<Option<T>> {
        match self.send(Request::get(object.path()?)).await {
            Ok(found) => Ok(Some(found)),
            Err(error) if error.is_missing() => Ok(None),
            Err(error) => Err(self.error(&format!("read {object}"), &error)),
        }
    }

    /// Like [`Self::get`], but leaves the object as bytes, for the controllers' decoders.
    pub async fn get_raw(&self, resource: &Resource, key: &Key) -> Result<Option<RawObject>> {
        match self.send_within(Request::get(resource.path(key)), REQUEST_DEADLINE).await {
            Ok(json) => Ok(RawObject::of(&json)),
            Err(error) if error.is_missing() => Ok(None),
            Err(error) => Err(self.error(&format!("read {} {key}", resource.plural), &error)),
        }
    }

    /// Lists a namespace or, without one, the cluster, page by page. A type that is not served has no objects.
    pub async fn list<T: ListItem>(&self, resource: &Resource, namespace: Option<&str>) -> Result<Vec<T>> {
        let first = list_request::<T>(resource, namespace).query("limit", PAGE_SIZE);
        let (mut all, mut request) = (Vec::new(), first.clone());
        loop {
            let page: List<T> = match self.send(request).await {
                Ok(page) => page,
                Err(error) if error.is_not_served() => return Ok(Vec::new()),
                Err(error) => return Err(self.error(&format!("list {}", resource.plural), &error)),
            };
            all.extend(page.items.into_iter().flatten());
            match page.metadata.continue_.filter(|token| !token.is_empty()) {
                Some(token) => request = first.clone().query("continue", &token),
                None => return Ok(all),
            }
        }
    }

    /// Lists a few objects of a namespace in one request. It is an error if the type is not served.
    pub async fn select<T: ListItem>(
        &self,
        resource: &Resource,
        namespace: &str,
        filter: ListFilter<'_>,
    ) -> Result<Vec<T>> {
        let request = list_request::<T>(resource, Some(namespace));
        let request = match filter {
            ListFilter::All => request,
            ListFilter::Labels(selector) => request.query("labelSelector", selector),
            ListFilter::Fields(selector) => request.query("fieldSelector", selector),
        };
        match self.send::<List<T>>(request).await {
            Ok(list) => Ok(list.items.unwrap_or_default()),
            Err(error) => Err(self.error(&format!("list {} in {namespace}", resource.plural), &error)),
        }
    }

    /// Like [`Self::list`], but leaves out the objects that do not decode, on which the manager does not act either.
    pub async fn list_valid<K>(&self, namespace: Option<&str>) -> Result<Vec<K>>
    where
        K: kube::Resource<DynamicType = ()> + DeserializeOwned,
    {
        self.list(&Resource::of::<K>(), namespace).await.map(decodable)
    }

    /// Like [`Self::select`], but leaves out the objects that do not decode.
    pub async fn select_valid<K>(&self, namespace: &str, filter: ListFilter<'_>) -> Result<Vec<K>>
    where
        K: kube::Resource<DynamicType = ()> + DeserializeOwned,
    {
        self.select(&Resource::of::<K>(), namespace, filter).await.map(decodable)
    }

    /// Passes each object to `handle` as bytes. A type that is not served has no objects.
    ///
    /// The list is taken in one piece, which a server answers from its cache.
    pub async fn for_each_raw(
        &self,
        resource: &Resource,
        namespace: Option<&str>,
        handle: impl FnMut(&[u8]),
    ) -> Result<()> {
        let body = self.send_within(Request::get(resource.collection_path(namespace)), WHOLE_LIST_DEADLINE).await;
        let handled = body.and_then(|body| {
            let items = serde_json::from_slice::<List<&RawValue>>(&body)?.items.unwrap_or_default();
            items.into_iter().map(|item| item.get().as_bytes()).for_each(handle);
            Ok(())
        });
        match handled {
            Err(error) if !error.is_not_served() => Err(self.error(&format!("list {}", resource.plural), &error)),
            _ => Ok(()),
        }
    }

    /// Collects the objects of [`Self::for_each_raw`].
    pub async fn list_raw(&self, resource: &Resource, namespace: Option<&str>) -> Result<Vec<RawObject>> {
        let mut all = Vec::new();
        self.for_each_raw(resource, namespace, |json| all.extend(RawObject::of(json))).await?;
        Ok(all)
    }

    /// Reads a JSON document that is no object, such as one of discovery or OpenAPI.
    pub async fn get_document<T: DeserializeOwned>(&self, request: Request) -> Result<T> {
        let attempt = format!("read {}", request.path());
        self.send(request).await.map_err(|error| self.error(&attempt, &error))
    }

    /// Reads plain text, such as metrics or a pod's log.
    pub async fn get_text(&self, request: Request) -> Result<String> {
        let attempt = format!("read {}", request.path());
        let body = self.send_within(request, REQUEST_DEADLINE).await.map_err(|error| self.error(&attempt, &error))?;
        Ok(String::from_utf8_lossy(&body).into_owned())
    }

    /// The last lines of a pod's log, if it can be read.
    pub async fn pod_log(&self, namespace: &str, pod: &str, lines: u32) -> Option<String> {
        let path = ObjectRef::namespaced::<Pod>(namespace, pod).path().ok()? + "/log";
        self.get_text(Request::get(path).query("tailLines", &lines.to_string())).await.ok()
    }
}

fn list_request<T: ListItem>(resource: &Resource, namespace: Option<&str>) -> Request {
    let request = Request::get(resource.collection_path(namespace));
    if T::METADATA_ONLY { request.metadata_list() } else { request }
}

fn decodable<K: DeserializeOwned>(items: Vec<Value>) -> Vec<K> {
    items.into_iter().filter_map(|item| serde_json::from_value(item).ok()).collect()
}
