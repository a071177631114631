//! The host cluster, and the reads and writes that all controllers make there.

use std::{fmt::Display, sync::Arc};

use bytes::Bytes;
use federation_crds::{
    core::{ApiResource, KubeFedConfig, KubeFedConfigSpec, Scope},
    marks::FIELD_MANAGER,
};
use federation_runtime::{Api, ApiError, Key, Meta, Request, Resource, Version, client::ClientOptions};
use k8s_openapi::{api::authorization::v1::SelfSubjectAccessReview, apimachinery::pkg::apis::meta::v1::Time};
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

pub(crate) struct Host {
    pub api: Api,
    pub system_namespace: String,
    /// The UID of the system namespace. A member with the same one is the host itself.
    pub cluster_id: String,
    pub federation_id: Arc<str>,
    pub config: KubeFedConfigSpec,
    /// The options for clients of members, whose writes are fenced too.
    pub member_options: ClientOptions,
    /// To be cancelled on finding that the host has gone back in time. That ends the term, since any cache may show
    /// what the host has forgotten.
    pub restored: CancellationToken,
}

impl Host {
    /// The only namespace that this installation may look at, if it is confined to one.
    pub fn confined_to(&self) -> Option<&str> {
        (self.config.scope == Scope::Namespaced).then_some(&self.system_namespace)
    }

    /// Whether the manager may use a cluster-scoped resource. A confined installation asks and does not try, since a
    /// refused request looks like an intrusion in the host's audit log.
    pub async fn may_access(&self, verb: &str, resource: &Resource, name: Option<&str>) -> Result<bool, ApiError> {
        if self.confined_to().is_none() {
            return Ok(true);
        }
        let action = json!({"verb": verb, "group": resource.group, "resource": resource.plural, "name": name});
        let review = json!({"spec": {"resourceAttributes": action}}).to_string().into_bytes();
        let path = Resource::of::<SelfSubjectAccessReview>().collection_path(None);
        let answer = self.api.send(Request::create(path, FIELD_MANAGER, review)).await?;
        Ok(serde_json::from_slice::<SelfSubjectAccessReview>(&answer)?.status.is_some_and(|status| status.allowed))
    }

    /// Whether this replica may write. A standby only keeps its caches of the host warm.
    pub fn leads(&self) -> bool {
        self.member_options.fence.is_open()
    }

    /// Waits until this replica leads. When it no longer does, every controller is stopped.
    pub async fn leading(&self) {
        self.member_options.fence.opened().await;
    }

    /// An object's metadata and its JSON, read afresh. `None` means that the host confirmed its absence.
    pub async fn find(&self, resource: &Resource, key: &Key) -> Result<Option<(Meta, Bytes)>, ApiError> {
        let Some(json) = self.api.find(Request::get(resource.path(key))).await? else { return Ok(None) };
        Ok(Some((Meta::of(&json)?, json)))
    }

    pub async fn find_meta(&self, resource: &Resource, key: &Key) -> Result<Option<Meta>, ApiError> {
        let found = self.api.find(Request::get(resource.path(key)).metadata()).await?;
        Ok(found.map(|object| Meta::of(&object)).transpose()?)
    }

    pub async fn add_finalizer(&self, path: String, read: &Finalizers, name: &str) -> Result<Meta, ApiError> {
        self.patch(path, &read.patch(read.without(name).chain([name]))).await
    }

    pub async fn remove_finalizer(&self, path: String, read: &Finalizers, name: &str) -> Result<Meta, ApiError> {
        self.patch(path, &read.patch(read.without(name))).await
    }

    pub async fn patch(&self, path: String, patch: &impl Display) -> Result<Meta, ApiError> {
        Ok(Meta::of(&self.api.send(Request::merge_patch(path, FIELD_MANAGER, patch).metadata()).await?)?)
    }
}

/// One generation of one object. It changes with every edit of the spec, and when the object is made anew.
#[derive(Clone, PartialEq)]
pub(crate) struct Generation {
    uid: String,
    number: i64,
}

impl Generation {
    pub fn of(meta: &Meta) -> Self {
        Self { uid: meta.uid.clone(), number: meta.generation }
    }
}

/// An object's finalizers, with the version at which they were read. The list is written whole, so a write of it succeeds
/// only at that version.
pub(crate) struct Finalizers {
    pub names: Vec<String>,
    pub version: Version,
}

impl Finalizers {
    fn without(&self, name: &str) -> impl Iterator<Item = &str> {
        self.names.iter().map(String::as_str).filter(move |other| *other != name)
    }

    fn patch<'a>(&self, names: impl Iterator<Item = &'a str>) -> Value {
        json!({"metadata": {"resourceVersion": self.version.to_string(), "finalizers": Vec::from_iter(names)}})
    }
}

/// Treats a call as done if the object, or its whole type, is proved not to be there.
pub(crate) fn ignore_missing<T>(outcome: Result<T, ApiError>) -> Result<(), ApiError> {
    match outcome {
        Err(error) if !error.is_missing() => Err(error),
        _ => Ok(()),
    }
}

pub(crate) fn config_key(system_namespace: &str) -> Key {
    Key::new(Some(system_namespace), KubeFedConfig::NAME)
}

pub(crate) fn namespaces() -> Resource {
    Resource::new("", "v1", "namespaces")
}

/// Now, in the whole seconds that Kubernetes stores.
pub(crate) fn now() -> Time {
    let now = federation_runtime::simulation::now();
    Time(jiff::Timestamp::from_second(now.as_second()).unwrap_or(now))
}

pub(crate) fn resource_of(resource: &ApiResource) -> Resource {
    Resource::new(&resource.group, &resource.version, &resource.plural_name)
}
