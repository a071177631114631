//! Reads and writes any cluster's objects as JSON.

use std::collections::HashMap;
use std::sync::Arc;

use bytes::Bytes;
use federation_sandbox::Access;
use http::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE, USER_AGENT};
use http::{Method, Response, Version};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use parking_lot::Mutex;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};
use tokio::time::timeout;

use crate::objects::text;
use crate::transport::{self, Transport};
use crate::{PATIENCE, Watch, WriteCounts, eventually};

const JSON: &str = "application/json";
const MERGE_PATCH: &str = "application/merge-patch+json";

/// What a request is about: a path, or an object whose apiVersion, kind, namespace and name give one.
#[derive(Clone, Copy)]
pub enum Target<'a> {
    Path(&'a str),
    Object(&'a Value),
}

impl<'a> From<&'a str> for Target<'a> {
    fn from(path: &'a str) -> Self {
        Self::Path(path)
    }
}

impl<'a> From<&'a String> for Target<'a> {
    fn from(path: &'a String) -> Self {
        Self::Path(path)
    }
}

impl<'a> From<&'a Value> for Target<'a> {
    fn from(object: &'a Value) -> Self {
        Self::Object(object)
    }
}

/// A server's answer. A body that is not JSON becomes a string.
#[derive(Debug)]
pub struct Reply {
    pub code: u16,
    pub body: Value,
    request: String,
}

impl Reply {
    /// The body of a successful answer.
    #[track_caller]
    pub fn success(self) -> Value {
        assert!((200..300).contains(&self.code), "{} was answered with {}: {}", self.request, self.code, self.body);
        self.body
    }

    /// [`success`](Self::success), with `None` for 404.
    #[track_caller]
    pub fn found(self) -> Option<Value> {
        (self.code != 404).then(|| self.success())
    }
}

/// A cheaply cloned HTTP/2 client for one API server. It belongs to the runtime that first uses it.
#[derive(Clone)]
pub struct Cluster {
    access: Arc<Access>,
    transport: Transport,
    field_manager: String,
    accept: &'static str,
    resources: Arc<Mutex<HashMap<(String, String), Value>>>,
}

impl Cluster {
    pub fn new(access: &Access) -> Self {
        Self {
            access: Arc::new(access.clone()),
            transport: transport::connect(access, Version::HTTP_2),
            field_manager: "test".into(),
            accept: "application/json, */*",
            resources: Arc::default(),
        }
    }

    pub fn name(&self) -> &str {
        &self.access.name
    }

    /// The same client, writing as another field manager than `test`.
    pub fn as_manager(&self, field_manager: &str) -> Self {
        Self { field_manager: field_manager.into(), ..self.clone() }
    }

    /// The same client with another bearer token.
    pub fn with_token(&self, token: &str) -> Self {
        Self { access: Arc::new(Access { token: token.into(), ..Access::clone(&self.access) }), ..self.clone() }
    }

    /// The same client, asking for only the metadata of the single objects that it reads or writes.
    pub fn metadata_only(&self) -> Self {
        self.accepting("application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1, application/json")
    }

    pub(crate) fn accepting(&self, accept: &'static str) -> Self {
        Self { accept, ..self.clone() }
    }

    pub async fn get(&self, target: impl Into<Target<'_>>) -> Option<Value> {
        self.read(&self.path(target).await).await.found()
    }

    /// The items at a path, or those of an object's kind in its namespace (in all, if it has none).
    pub async fn list(&self, target: impl Into<Target<'_>>) -> Vec<Value> {
        let path = self.collection_path(target).await;
        let mut list = self.read(&path).await.success();
        assert!(text(&list["kind"]).ends_with("List"), "{path} is not a list");
        // Kubernetes 1.30 leaves `items` out of an empty list of admission policies.
        serde_json::from_value(list["items"].take()).unwrap_or_default()
    }

    /// The changes, from now on, to what [`list`](Self::list) would return.
    pub async fn watch(&self, target: impl Into<Target<'_>>) -> Watch {
        let path = self.collection_path(target).await;
        let page = self.read(&with_query(&path, "limit=1")).await.success();
        let open = async || self.watch_after(&path, text(&page["metadata"]["resourceVersion"])).await;
        eventually(&format!("{path} can be watched"), open, Option::is_some).await.expect("the wait ended on a watch")
    }

    /// The changes to a collection after a resource version. `None` while the server fills its cache.
    pub async fn watch_after(&self, path: &str, version: &str) -> Option<Watch> {
        let path = with_query(path, &format!("watch=true&resourceVersion={version}"));
        let response = self.send(Method::GET, &path, JSON, &Value::Null).await;
        let code = response.status();
        assert!(code.is_success() || code == 429, "{path} was answered with {code}");
        code.is_success().then(|| Watch::new(response.into_body()))
    }

    pub async fn create(&self, object: &Value) -> Value {
        self.try_create(object).await.success()
    }

    pub async fn try_create(&self, object: &Value) -> Reply {
        self.request(Method::POST, &self.collection_path(object).await, JSON, object).await
    }

    /// Server-side apply, forced.
    pub async fn apply(&self, object: &Value) -> Value {
        self.try_apply(object).await.success()
    }

    pub async fn try_apply(&self, object: &Value) -> Reply {
        let query = format!("force=true&fieldManager={}", utf8_percent_encode(&self.field_manager, NON_ALPHANUMERIC));
        let path = with_query(&self.path(object).await, &query);
        self.request(Method::PATCH, &path, "application/apply-patch+yaml", object).await
    }

    /// A PUT of the whole object.
    pub async fn replace(&self, object: &Value) -> Value {
        self.request(Method::PUT, &self.path(object).await, JSON, object).await.success()
    }

    /// A merge patch, or a JSON patch if `patch` is an array.
    pub async fn patch(&self, target: impl Into<Target<'_>>, patch: Value) -> Value {
        self.try_patch(target, patch).await.success()
    }

    pub async fn try_patch(&self, target: impl Into<Target<'_>>, patch: Value) -> Reply {
        let content_type = if patch.is_array() { "application/json-patch+json" } else { MERGE_PATCH };
        self.request(Method::PATCH, &self.path(target).await, content_type, &patch).await
    }

    /// [`patch`](Self::patch) through `status`, `scale` or the like.
    pub async fn patch_subresource(&self, target: impl Into<Target<'_>>, subresource: &str, patch: Value) -> Value {
        self.patch(&format!("{}/{subresource}", self.path(target).await), patch).await
    }

    /// Asks for a cascading deletion, without waiting for finalizers. Returns whether the target existed.
    pub async fn delete(&self, target: impl Into<Target<'_>>) -> bool {
        let options = json!({"propagationPolicy": "Background"});
        self.request(Method::DELETE, &self.path(target).await, JSON, &options).await.found().is_some()
    }

    /// Waits until the target exists and `holds`, and returns it.
    pub async fn wait_for(&self, target: impl Into<Target<'_>>, holds: impl Fn(&Value) -> bool) -> Value {
        let seen = self.wait(target.into(), "is as expected", |seen| seen.is_some_and(&holds)).await;
        seen.expect("the wait ended on an object")
    }

    pub async fn wait_until_gone(&self, target: impl Into<Target<'_>>) {
        self.wait(target.into(), "is gone", |seen| seen.is_none()).await;
    }

    async fn wait(&self, target: Target<'_>, state: &str, holds: impl Fn(Option<&Value>) -> bool) -> Option<Value> {
        let path = self.path(target).await;
        let what = format!("{path} on {} {state}", self.name());
        eventually(&what, async || Seen(self.get(&path).await), |seen| holds(seen.0.as_ref())).await.0
    }

    /// The writes that this API server has counted since it started, from every client.
    pub async fn write_counts(&self) -> WriteCounts {
        WriteCounts::parse(text(&self.get("/metrics").await.expect("the server has metrics")))
    }

    /// The path of an object.
    pub async fn path(&self, target: impl Into<Target<'_>>) -> String {
        match target.into() {
            Target::Path(path) => path.to_owned(),
            Target::Object(object) => {
                let name = object["metadata"]["name"].as_str().unwrap_or_else(|| panic!("{object} has no name"));
                format!("{}/{name}", self.collection_path(object).await)
            }
        }
    }

    /// The path of the collection that an object is in.
    pub async fn collection_path(&self, target: impl Into<Target<'_>>) -> String {
        let object = match target.into() {
            Target::Path(path) => return path.to_owned(),
            Target::Object(object) => object,
        };
        let api = api_path(text(&object["apiVersion"]));
        let resource = self.resource(&api, text(&object["kind"])).await;
        let plural = text(&resource["name"]);
        match object["metadata"]["namespace"].as_str() {
            Some(namespace) if resource["namespaced"] == true => format!("{api}/namespaces/{namespace}/{plural}"),
            _ => format!("{api}/{plural}"),
        }
    }

    /// The kind's entry in discovery. Waits for it, since its CRD may have just been created.
    async fn resource(&self, api: &str, kind: &str) -> Value {
        let key = (api.to_owned(), kind.to_owned());
        if let Some(known) = self.resources.lock().get(&key) {
            return known.clone();
        }
        let discover = async || {
            let listing = self.read(api).await.found()?;
            let is_it = |resource: &&Value| resource["kind"] == kind && !text(&resource["name"]).contains('/');
            listing["resources"].as_array()?.iter().find(is_it).cloned()
        };
        let what = format!("{} serves {kind} at {api}", self.name());
        let resource = eventually(&what, discover, Option::is_some).await.expect("the wait ended on a resource");
        self.resources.lock().insert(key, resource.clone());
        resource
    }

    /// A GET. A server answers 429 until it has filled its cache for a type.
    async fn read(&self, path: &str) -> Reply {
        let get = async || self.request(Method::GET, path, JSON, &Value::Null).await;
        eventually(&format!("{} answers GET {path}", self.name()), get, |reply| reply.code != 429).await
    }

    /// Any request. A null `body` is not sent.
    pub async fn request(&self, method: Method, path: &str, content_type: &str, body: &Value) -> Reply {
        let request = format!("{method} {path} on {}", self.name());
        let (head, body) = self.send(method, path, content_type, body).await.into_parts();
        let bytes = match timeout(PATIENCE, body.collect()).await {
            Ok(Ok(body)) => body.to_bytes(),
            failure => panic!("the answer to {request} broke off: {failure:?}"),
        };
        let body = serde_json::from_slice(&bytes).unwrap_or_else(|_| String::from_utf8_lossy(&bytes).into());
        Reply { code: head.status.as_u16(), body, request }
    }

    async fn send(&self, method: Method, path: &str, content_type: &str, body: &Value) -> Response<Incoming> {
        let request = http::Request::builder()
            .method(&method)
            .uri(format!("{}{path}", self.access.url))
            .header(AUTHORIZATION, format!("Bearer {}", self.access.token))
            .header(ACCEPT, self.accept)
            .header(CONTENT_TYPE, content_type)
            // The server takes the field manager from here when the query names none.
            .header(USER_AGENT, &self.field_manager)
            .body(Full::new(if body.is_null() { Bytes::new() } else { body.to_string().into() }))
            .unwrap_or_else(|cause| panic!("{method} {path} is not a valid request: {cause}"));
        match timeout(PATIENCE, self.transport.request(request)).await {
            Ok(Ok(response)) => response,
            failure => panic!("{method} {path} on {} got no answer: {failure:?}", self.name()),
        }
    }
}

/// Shows an object in a failure message as JSON.
struct Seen(Option<Value>);

impl std::fmt::Debug for Seen {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        let Some(mut object) = self.0.clone() else { return formatter.write_str("no such object") };
        if let Some(metadata) = object.get_mut("metadata").and_then(Value::as_object_mut) {
            metadata.remove("managedFields");
        }
        write!(formatter, "{object:#}")
    }
}

pub(crate) fn api_path(api_version: &str) -> String {
    if api_version.contains('/') { format!("/apis/{api_version}") } else { format!("/api/{api_version}") }
}

fn with_query(path: &str, query: &str) -> String {
    format!("{path}{}{query}", if path.contains('?') { '&' } else { '?' })
}
