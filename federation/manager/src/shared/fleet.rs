//! The registered members, as the controller `clusters` publishes them.

use std::sync::Arc;

use federation_crds::{
    core::{KubeFedClusterSpec, KubeFedClusterStatus},
    marks::{PAUSED_ANNOTATION, is_set},
};
use federation_deliver::{Credentials, MemberClient};
use federation_plan::fleet::NamespaceSelector;
use federation_runtime::{
    Meta,
    controller::reflector::{Object, Store},
};
use k8s_openapi::api::core::v1::Secret;

pub(crate) type ClusterObject = Object<KubeFedClusterSpec, KubeFedClusterStatus>;

/// Credentials, or why there are none.
pub(crate) type Access = Result<Credentials, ConfigError>;

/// Why a member's KubeFedCluster or Secret cannot be used. It keeps only the text of the cause, so that two can be compared.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{0}")]
pub(crate) struct ConfigError(String);

impl ConfigError {
    pub fn new(cause: impl std::fmt::Display) -> Self {
        Self(cause.to_string())
    }
}

/// Every registered member, by name.
pub(crate) type Fleet = Store<RegisteredMember>;

#[derive(PartialEq)]
pub(crate) struct RegisteredMember {
    pub cluster: federation_plan::fleet::Cluster,
    pub uid: String,
    pub created: String,
    pub is_pull: bool,
    pub connectivity: Connectivity,
}

impl RegisteredMember {
    /// Whether the two differ in nothing but their connectivity.
    pub fn is_declared_like(&self, other: &Self) -> bool {
        let Self { cluster, uid, created, is_pull, connectivity: _ } = self;
        (cluster, uid, created, is_pull) == (&other.cluster, &other.uid, &other.created, &other.is_pull)
    }
}

#[derive(Clone)]
pub(crate) enum Connectivity {
    /// The member has neither been reached nor been given up on.
    Probing,
    /// The member is not ready, for this reason of its condition.
    Down(Arc<str>),
    Up {
        client: Arc<dyn MemberClient>,
        is_host: bool,
    },
}

impl PartialEq for Connectivity {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Probing, Self::Probing) => true,
            (Self::Down(ours), Self::Down(theirs)) => ours == theirs,
            (Self::Up { client: ours, .. }, Self::Up { client: theirs, .. }) => Arc::ptr_eq(ours, theirs),
            _ => false,
        }
    }
}

/// What a plan needs of a KubeFedCluster.
pub fn read_member(meta: Meta, object: &[u8]) -> federation_plan::fleet::Cluster {
    to_cluster(&ClusterObject::decode(meta, object))
}

pub(crate) fn to_cluster(ClusterObject { meta, spec, .. }: &ClusterObject) -> federation_plan::fleet::Cluster {
    federation_plan::fleet::Cluster {
        name: meta.name.as_str().into(),
        labels: meta.labels.clone(),
        paused: is_set(meta.annotation(PAUSED_ANNOTATION)),
        admits: match spec {
            Ok(spec) => NamespaceSelector::of(spec.namespace_selector.as_ref()),
            Err(cause) => NamespaceSelector::Invalid(cause.clone()),
        },
    }
}

/// Decodes a member's Secret. Only the credentials are kept, since the namespace may have large Secrets that are none
/// of our business.
pub(crate) fn read_secret(meta: Meta, object: &[u8]) -> Access {
    let secret: Secret =
        serde_json::from_slice(object).map_err(|_| ConfigError(format!("secret {:?} cannot be decoded", meta.name)))?;
    Credentials::from_secret(&secret).map_err(ConfigError::new)
}
