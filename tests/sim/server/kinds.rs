//! The kinds that the server knows.

use serde_json::{Value, json};

#[derive(Debug)]
pub struct Kind {
    pub api_version: &'static str,
    pub name: &'static str,
    pub plural: &'static str,
    pub namespaced: bool,
    pub family: Family,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Family {
    /// Made of maps of strings, whose owners are tracked. Only these can be applied.
    Maps,
    /// Has a generation and a status subresource.
    Custom,
    /// Stored as it is sent.
    Plain,
}

impl PartialEq for Kind {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self, other)
    }
}

const fn kind(api_version: &'static str, name: &'static str, plural: &'static str, family: Family) -> Kind {
    Kind { api_version, name, plural, namespaced: true, family }
}

const CORE: &str = "core.kubefed.io/v1beta1";
const TYPES: &str = "types.kubefed.io/v1beta1";

pub static NAMESPACE: Kind = Kind { namespaced: false, ..kind("v1", "Namespace", "namespaces", Family::Maps) };
pub static CONFIG_MAP: Kind = kind("v1", "ConfigMap", "configmaps", Family::Maps);
pub static SECRET: Kind = kind("v1", "Secret", "secrets", Family::Maps);
pub static EVENT: Kind = kind("v1", "Event", "events", Family::Plain);
pub static LEASE: Kind = kind("coordination.k8s.io/v1", "Lease", "leases", Family::Plain);
pub static DEFINITION: Kind = Kind {
    namespaced: false,
    ..kind("apiextensions.k8s.io/v1", "CustomResourceDefinition", "customresourcedefinitions", Family::Plain)
};
pub static CONFIG: Kind = kind(CORE, "KubeFedConfig", "kubefedconfigs", Family::Custom);
pub static CLUSTER: Kind = kind(CORE, "KubeFedCluster", "kubefedclusters", Family::Custom);
pub static TYPE_CONFIG: Kind = kind(CORE, "FederatedTypeConfig", "federatedtypeconfigs", Family::Custom);
pub static FEDERATED_NAMESPACE: Kind = kind(TYPES, "FederatedNamespace", "federatednamespaces", Family::Custom);
pub static FEDERATED_CONFIG_MAP: Kind = kind(TYPES, "FederatedConfigMap", "federatedconfigmaps", Family::Custom);
pub static POLICY: Kind = kind("scheduling.kubefed.io/v1alpha1", "RolloutPolicy", "rolloutpolicies", Family::Custom);

/// The manager reads these, and finds none.
static UNUSED: [Kind; 12] = [
    kind("v1", "PersistentVolumeClaim", "persistentvolumeclaims", Family::Plain),
    kind("v1", "Pod", "pods", Family::Plain),
    kind("v1", "ReplicationController", "replicationcontrollers", Family::Plain),
    kind("apps/v1", "DaemonSet", "daemonsets", Family::Plain),
    kind("apps/v1", "Deployment", "deployments", Family::Plain),
    kind("apps/v1", "ReplicaSet", "replicasets", Family::Plain),
    kind("apps/v1", "StatefulSet", "statefulsets", Family::Plain),
    kind("batch/v1", "CronJob", "cronjobs", Family::Plain),
    kind("batch/v1", "Job", "jobs", Family::Plain),
    kind("v1", "Endpoints", "endpoints", Family::Plain),
    Kind { namespaced: false, ..kind("v1", "Node", "nodes", Family::Plain) },
    kind(
        "scheduling.kubefed.io/v1alpha1",
        "ReplicaSchedulingPreference",
        "replicaschedulingpreferences",
        Family::Custom,
    ),
];

static USED: [&Kind; 12] = [
    &CONFIG_MAP,
    &LEASE,
    &FEDERATED_CONFIG_MAP,
    &FEDERATED_NAMESPACE,
    &NAMESPACE,
    &CLUSTER,
    &SECRET,
    &EVENT,
    &DEFINITION,
    &CONFIG,
    &TYPE_CONFIG,
    &POLICY,
];

impl Kind {
    pub fn all() -> impl Iterator<Item = &'static Self> {
        USED.into_iter().chain(&UNUSED)
    }

    /// As discovery describes it.
    pub fn resource(&self) -> Value {
        json!({
            "name": self.plural, "singularName": "", "kind": self.name, "namespaced": self.namespaced,
            "verbs": ["list", "delete"],
        })
    }

    pub fn is_federated(&self) -> bool {
        self.api_version == TYPES
    }
}
