//! The address of an object in a cluster, and the forms in which an object of any kind is read.

use std::{fmt, sync::Arc};

use anyhow::{Result, ensure};
use federation_crds::{core::ApiResource, marks::FIELD_MANAGER};
use federation_manager::Owned;
use federation_runtime::{Key, Meta, Request, Resource};
use kube::api::ObjectMeta;
use serde::Deserialize;
use serde_json::{Value, json};

/// The type, namespace and name of an object.
#[derive(Clone)]
pub struct ObjectRef {
    pub resource: Resource,
    pub kind: String,
    pub namespace: Option<String>,
    pub name: String,
}

impl ObjectRef {
    /// An object of a type that is known only at run time. A cluster-scoped type ignores `namespace`.
    pub fn new(type_: &ApiResource, namespace: Option<&str>, name: &str) -> Self {
        let namespace = namespace.filter(|_| type_.is_namespaced()).map(str::to_owned);
        Self { resource: resource_of(type_), kind: type_.kind.clone(), namespace, name: name.to_owned() }
    }

    pub fn cluster_scoped<K: kube::Resource<DynamicType = ()>>(name: &str) -> Self {
        Self { resource: Resource::of::<K>(), kind: K::kind(&()).into(), namespace: None, name: name.to_owned() }
    }

    pub fn namespaced<K: kube::Resource<DynamicType = ()>>(namespace: &str, name: &str) -> Self {
        Self { namespace: Some(namespace.to_owned()), ..Self::cluster_scoped::<K>(name) }
    }

    /// The message for an object that the user has named and that does not exist.
    pub fn not_found(&self) -> String {
        let flag = if self.namespace.is_some() { " and --namespace" } else { "" };
        format!("there is no {self}: check the name{flag}")
    }

    /// The path of the object. An empty name is refused, since that path would address the whole collection.
    pub fn path(&self) -> Result<String> {
        ensure!(!self.name.is_empty(), "a {} with an empty name cannot be requested", self.kind);
        Ok(self.resource.path(&Key::new(self.namespace.as_deref(), &self.name)))
    }

    /// `fields`, completed with this object's type and name.
    pub fn manifest(&self, mut fields: Value) -> Value {
        fields["apiVersion"] = json!(self.resource.api_version());
        fields["kind"] = json!(self.kind);
        fields["metadata"]["name"] = json!(self.name);
        if let Some(namespace) = &self.namespace {
            fields["metadata"]["namespace"] = json!(namespace);
        }
        fields
    }

    pub fn with(self, fields: Value) -> NewObject {
        NewObject { object: self, fields }
    }

    pub fn create_request(&self, field_manager: &str, fields: Value) -> Request {
        let collection = self.resource.collection_path(self.namespace.as_deref());
        Request::create(collection, field_manager, self.manifest(fields).to_string().into_bytes())
    }

    pub fn apply_request(&self, fields: Value) -> Result<Request> {
        Ok(Request::apply(self.path()?, FIELD_MANAGER, self.manifest(fields).to_string().into_bytes()))
    }
}

impl From<Owned> for ObjectRef {
    fn from(owned: Owned) -> Self {
        Self { resource: owned.collection(), kind: owned.resource.kind, namespace: owned.namespace, name: owned.name }
    }
}

impl fmt::Display for ObjectRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.namespace {
            Some(namespace) => write!(f, "{} {namespace}/{}", self.kind, self.name),
            None => write!(f, "{} {}", self.kind, self.name),
        }
    }
}

/// An object that is to be written, with all its fields except its type, namespace and name.
pub struct NewObject {
    pub object: ObjectRef,
    pub fields: Value,
}

/// The part of a type that a URL names.
pub fn resource_of(type_: &ApiResource) -> Resource {
    Resource::new(&type_.group, &type_.version, &type_.plural_name)
}

/// The metadata of an object of any kind, as in Kubernetes's `PartialObjectMetadata`.
#[derive(Deserialize)]
pub struct PartialObject {
    pub metadata: ObjectMeta,
}

impl PartialObject {
    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.metadata.annotations.as_ref()?.get(key).map(String::as_str)
    }

    pub fn label(&self, key: &str) -> Option<&str> {
        self.metadata.labels.as_ref()?.get(key).map(String::as_str)
    }

    pub fn name(&self) -> &str {
        self.metadata.name.as_deref().unwrap_or_default()
    }

    pub fn uid(&self) -> &str {
        self.metadata.uid.as_deref().unwrap_or_default()
    }
}

/// An object as the server sent it, with only its metadata decoded.
#[derive(Clone)]
pub struct RawObject {
    pub meta: Meta,
    pub json: Arc<[u8]>,
}

impl RawObject {
    pub fn of(json: &[u8]) -> Option<Self> {
        Some(Self { meta: Meta::of(json).ok()?, json: json.into() })
    }

    pub fn decode<T>(&self, decode: impl FnOnce(Meta, &[u8]) -> T) -> T {
        decode(self.meta.clone(), &self.json)
    }
}
