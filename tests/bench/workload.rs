//! The objects, and the requests that their owner makes. Both are the same for the manager and the floor.

use std::sync::atomic::{AtomicU64, Ordering};

use federation_testkit::{Cluster, Federation, config_map, federated};
use http::Method;
use serde_json::{Value, json};

use crate::deployment;

const PAYLOAD_BYTES: usize = 1024;
const REVISION_DIGITS: usize = 10;

/// Stands for one content of an object. None recurs in a run, so an old event cannot pass for a new one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Revision(pub u64);

impl Revision {
    pub fn fresh() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(1);
        Self(NEXT.fetch_add(1, Ordering::Relaxed))
    }

    pub fn data(self) -> Value {
        let number = format!("{:0REVISION_DIGITS$}", self.0);
        json!({"payload": format!("{number:x<PAYLOAD_BYTES$}")})
    }

    pub fn in_data(data: &Value) -> Option<Self> {
        let payload = data["payload"].as_str().filter(|payload| payload.len() == PAYLOAD_BYTES)?;
        payload.get(..REVISION_DIGITS)?.parse().ok().map(Self)
    }
}

/// Object names, in the order in which a server lists them.
pub fn names(count: usize) -> Vec<String> {
    (0..count).map(|number| format!("object-{number:06}")).collect()
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    ConfigMap,
    Deployment,
}

impl Kind {
    /// The members' controllers make ten more writes for each copy of a Deployment.
    pub fn share_of(self, objects: usize) -> usize {
        if self == Self::Deployment { objects.div_ceil(10) } else { objects }
    }

    /// In a copy or a template.
    pub fn revision_in(self, object: &Value) -> Option<Revision> {
        match self {
            Self::ConfigMap => Revision::in_data(&object["data"]),
            Self::Deployment => deployment::revision_in(object),
        }
    }

    /// Its API's path, and its plural.
    fn address(self) -> (&'static str, &'static str) {
        match self {
            Self::ConfigMap => ("/api/v1", "configmaps"),
            Self::Deployment => ("/apis/apps/v1", "deployments"),
        }
    }
}

pub struct Workload {
    pub namespace: String,
    pub kind: Kind,
    host: Cluster,
}

impl Workload {
    pub fn new(federation: &Federation, namespace: String) -> Self {
        Self { namespace, kind: Kind::ConfigMap, host: Cluster::new(federation.host.plane.access()).metadata_only() }
    }

    pub fn federated_objects(&self) -> String {
        format!("/apis/types.kubefed.io/v1beta1/namespaces/{}/federated{}", self.namespace, self.kind.address().1)
    }

    pub fn federated_object(&self, name: &str) -> String {
        format!("{}/{name}", self.federated_objects())
    }

    pub fn copies(&self) -> String {
        let (api, plural) = self.kind.address();
        format!("{api}/namespaces/{}/{plural}", self.namespace)
    }

    pub fn copy(&self, name: &str) -> String {
        format!("{}/{name}", self.copies())
    }

    /// The template or, with `member`, what that member is to hold.
    pub fn manifest(&self, name: &str, revision: Revision, member: Option<&str>) -> Value {
        match self.kind {
            Kind::ConfigMap => config_map(&self.namespace, name, revision.data()),
            Kind::Deployment => deployment::manifest(&self.namespace, name, revision, member),
        }
    }

    /// Creates a federated object that is placed everywhere, and returns its metadata.
    pub async fn create(&self, name: &str, revision: Revision) -> Value {
        let mut object = federated(&self.manifest(name, revision, None), &["*"]);
        if self.kind == Kind::Deployment {
            object["spec"]["overrides"] = deployment::overrides();
        }
        let reply = self.host.request(Method::POST, &self.federated_objects(), "application/json", &object).await;
        reply.success()["metadata"].take()
    }

    /// Edits a federated object, and returns its metadata.
    pub async fn edit(&self, name: &str, revision: Revision) -> Value {
        let template = match self.kind {
            Kind::ConfigMap => json!({"data": revision.data()}),
            Kind::Deployment => deployment::edit(revision),
        };
        self.host.patch(&self.federated_object(name), json!({"spec": {"template": template}})).await["metadata"].take()
    }
}
