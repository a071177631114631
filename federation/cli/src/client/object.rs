//! The address of one object in a cluster.

use std::fmt;

use kube::{
    Resource,
    core::{ApiResource, DynamicObject, Request},
};
use serde_json::{Value, json};

#[derive(Clone)]
pub struct ObjectRef {
    pub resource: ApiResource,
    pub namespace: Option<String>,
    pub name: String,
}

impl ObjectRef {
    pub fn cluster_scoped<K: Resource<DynamicType = ()>>(name: &str) -> Self {
        Self { resource: ApiResource::erase::<K>(&()), namespace: None, name: name.to_owned() }
    }

    pub fn namespaced<K: Resource<DynamicType = ()>>(namespace: &str, name: &str) -> Self {
        Self { namespace: Some(namespace.to_owned()), ..Self::cluster_scoped::<K>(name) }
    }

    /// Builds requests for the collection that holds the object.
    pub fn requests(&self) -> Request {
        Request::new(DynamicObject::url_path(&self.resource, self.namespace.as_deref()))
    }

    /// `fields`, completed with this object's type and name.
    pub fn manifest(&self, mut fields: Value) -> Value {
        fields["apiVersion"] = json!(self.resource.api_version);
        fields["kind"] = json!(self.resource.kind);
        fields["metadata"]["name"] = json!(self.name);
        if let Some(namespace) = &self.namespace {
            fields["metadata"]["namespace"] = json!(namespace);
        }
        fields
    }
}

impl fmt::Display for ObjectRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.namespace {
            Some(namespace) => write!(f, "{} {namespace}/{}", self.resource.kind, self.name),
            None => write!(f, "{} {}", self.resource.kind, self.name),
        }
    }
}
