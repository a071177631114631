//! Requests for any resource, with bodies and answers as bytes.

use std::{
    fmt::{Display, Write},
    sync::Arc,
};

use http::{Method, header};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;

use super::{bulk::Transfer, error::ApiError, key::Key};

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');
const JSON: &str = "application/json";
const METADATA: &str = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json";
const METADATA_LIST: &str = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";
const DISCOVERY: &str = "application/json;as=APIGroupDiscoveryList;g=apidiscovery.k8s.io;v=v2,application/json";

/// A kind of object, as it is named in a URL.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Resource {
    pub group: String,
    pub version: String,
    pub plural: String,
}

impl Resource {
    pub fn new(group: &str, version: &str, plural: &str) -> Self {
        Self { group: group.into(), version: version.into(), plural: plural.into() }
    }

    /// The resource of a Rust type.
    pub fn of<K: kube::Resource<DynamicType = ()>>() -> Self {
        Self::new(&K::group(&()), &K::version(&()), &K::plural(&()))
    }

    pub fn at_version(&self, version: &str) -> Self {
        Self::new(&self.group, version, &self.plural)
    }

    pub fn api_version(&self) -> String {
        if self.group.is_empty() { self.version.clone() } else { format!("{}/{}", self.group, self.version) }
    }

    /// `plural.group`, as kubectl and CRD names have it.
    pub fn qualified_name(&self) -> String {
        if self.group.is_empty() { self.plural.clone() } else { format!("{}.{}", self.plural, self.group) }
    }

    /// Returns the path of the group's discovery document.
    pub fn group_path(&self) -> String {
        if self.group.is_empty() { "/api".into() } else { format!("/apis/{}", escape(&self.group)) }
    }

    /// Returns the path of all objects in a namespace or, without one, in the cluster.
    pub fn collection_path(&self, namespace: Option<&str>) -> String {
        let scope = namespace.map(|namespace| format!("/namespaces/{}", escape(namespace))).unwrap_or_default();
        format!("{}/{}{scope}/{}", self.group_path(), escape(&self.version), escape(&self.plural))
    }

    pub fn path(&self, key: &Key) -> String {
        format!("{}/{}", self.collection_path(key.namespace()), escape(key.name()))
    }

    pub fn status_path(&self, key: &Key) -> String {
        self.path(key) + "/status"
    }
}

fn escape(text: &str) -> impl std::fmt::Display {
    utf8_percent_encode(text, ESCAPED)
}

/// One call to an API server. It has no `Debug`, because its body may be a secret.
#[derive(Clone)]
pub struct Request {
    method: Method,
    uri: String,
    accept: &'static str,
    content_type: &'static str,
    body: Vec<u8>,
    /// About how many bytes the call carries, in its body or in its answer.
    pub(super) bytes: usize,
    /// What is told of the progress of a large call.
    pub(super) transfer: Option<Arc<Transfer>>,
}

impl Request {
    fn new(method: Method, uri: impl Into<String>, content_type: &'static str, body: Vec<u8>) -> Self {
        Self { method, uri: uri.into(), accept: JSON, content_type, bytes: body.len(), body, transfer: None }
    }

    pub fn get(path: impl Into<String>) -> Self {
        Self::new(Method::GET, path, JSON, Vec::new())
    }

    pub fn create(collection: String, manager: &str, object: Vec<u8>) -> Self {
        Self::new(Method::POST, collection, JSON, object).query("fieldManager", manager)
    }

    pub fn replace(path: String, manager: &str, object: Vec<u8>) -> Self {
        Self::new(Method::PUT, path, JSON, object).query("fieldManager", manager)
    }

    /// Makes a server-side apply that takes over fields from other managers.
    pub fn apply(path: String, manager: &str, object: Vec<u8>) -> Self {
        Self::new(Method::PATCH, path, "application/apply-patch+yaml", object)
            .query("fieldManager", manager)
            .query("force", "true")
    }

    pub fn merge_patch(path: String, manager: &str, patch: &impl Display) -> Self {
        Self::new(Method::PATCH, path, "application/merge-patch+json", patch.to_string().into_bytes())
            .query("fieldManager", manager)
    }

    pub fn json_patch(path: String, manager: &str, operations: &impl Display) -> Self {
        Self::new(Method::PATCH, path, "application/json-patch+json", operations.to_string().into_bytes())
            .query("fieldManager", manager)
    }

    pub fn delete(path: String, options: &Value) -> Self {
        Self::new(Method::DELETE, path, JSON, options.to_string().into_bytes())
    }

    pub fn query(mut self, name: &str, value: &str) -> Self {
        let separator = if self.uri.contains('?') { '&' } else { '?' };
        // Writing to a string cannot fail.
        let _ = write!(self.uri, "{separator}{name}={}", escape(value));
        self
    }

    /// Has the server go through a write without storing the result.
    pub fn dry_run(self) -> Self {
        self.query("dryRun", "All")
    }

    /// Says about how large the answer to a read will be, so that a large one holds up no small call.
    pub fn expecting(self, bytes: usize) -> Self {
        Self { bytes, ..self }
    }

    /// Asks for the object's metadata only.
    pub fn metadata(mut self) -> Self {
        self.accept = METADATA;
        self
    }

    /// Asks for every API group with its resources and freshness. A server before 1.30 lists only the names.
    pub fn aggregated_discovery() -> Self {
        Self { accept: DISCOVERY, ..Self::get("/apis") }
    }

    /// Asks for the answer in another media type, such as a table.
    pub fn accept(self, media_type: &'static str) -> Self {
        Self { accept: media_type, ..self }
    }

    pub fn method(&self) -> &Method {
        &self.method
    }

    /// The path, without the query.
    pub fn path(&self) -> &str {
        self.uri.split_once('?').map_or(&self.uri, |(path, _)| path)
    }

    /// Asks a list for the metadata of its items only.
    pub fn metadata_list(mut self) -> Self {
        self.accept = METADATA_LIST;
        self
    }

    /// Whether the fence applies. An access review is a POST but changes nothing, so a standby may send one too.
    pub(crate) fn is_write(&self) -> bool {
        self.method != Method::GET && !self.uri.starts_with("/apis/authorization.k8s.io/")
    }

    pub(crate) fn into_http(self) -> Result<http::Request<kube::client::Body>, ApiError> {
        let mut request =
            http::Request::builder().method(self.method).uri(self.uri).header(header::ACCEPT, self.accept);
        if !self.body.is_empty() {
            request = request.header(header::CONTENT_TYPE, self.content_type);
        }
        if let Some(transfer) = self.transfer {
            request = request.extension(transfer);
        }
        request.body(self.body.into()).map_err(|error| ApiError::Transport(error.to_string()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_cannot_leave_their_place_in_a_path() {
        let deployments = Resource::new("apps", "v1/../v2", "deployments");
        assert_eq!(
            deployments.path(&Key::new(Some("shop"), "web?watch=1")),
            "/apis/apps/v1%2F..%2Fv2/namespaces/shop/deployments/web%3Fwatch%3D1"
        );
        assert_eq!(Resource::new("", "v1", "namespaces").path(&Key::new(None, "shop")), "/api/v1/namespaces/shop");
    }
}
