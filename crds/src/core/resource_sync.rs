//! The entries of a KubeFedConfig's `resourceSync`.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::schema::DNS_SUBDOMAIN;

const NAMESPACE_NAME: &str = "^[a-z0-9]([-a-z0-9]*[a-z0-9])?$";

/// A ConfigMap or Secret of the host's system namespace, and where to keep copies of it under the same name.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "has(self.hostNamespaces) || has(self.memberNamespaces)",
    "message": "name the destinations in hostNamespaces, memberNamespaces or both",
}, {
    "rule": "!has(self.clusterSelector) || has(self.memberNamespaces)",
    "message": "clusterSelector needs memberNamespaces",
}]))]
#[non_exhaustive]
pub struct SyncedResource {
    /// `ConfigMap` or `Secret`. A Secret also needs the annotation `kubefed.io/allow-sync: "true"`.
    pub kind: SyncedKind,
    /// The name of the source, and of every copy.
    #[schemars(length(max = 253), pattern(DNS_SUBDOMAIN))]
    pub name: String,
    /// The namespaces of the host that get a copy.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(min = 1, max = 256), inner(length(max = 63), pattern(NAMESPACE_NAME)))]
    pub host_namespaces: Vec<String>,
    /// The namespaces of each selected member that get a copy.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(min = 1, max = 256), inner(length(max = 63), pattern(NAMESPACE_NAME)))]
    pub member_namespaces: Vec<String>,
    /// The members that get copies, by the labels of their KubeFedCluster. Absent means all.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cluster_selector: Option<LabelSelector>,
}

/// A kind that resource sync copies.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub enum SyncedKind {
    /// A ConfigMap.
    #[default]
    ConfigMap,
    /// A Secret.
    Secret,
}

impl SyncedKind {
    /// The kind, as a manifest has it.
    pub fn name(self) -> &'static str {
        match self {
            Self::ConfigMap => "ConfigMap",
            Self::Secret => "Secret",
        }
    }

    /// The resource, as a URL has it.
    pub fn plural(self) -> &'static str {
        match self {
            Self::ConfigMap => "configmaps",
            Self::Secret => "secrets",
        }
    }
}
