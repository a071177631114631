//! API types, schemas, defaults and validation of the federation API, which is KubeFed v0.10's with optional additions.
//!
//! | Module | Holds |
//! |---|---|
//! | [`core`] | `core.kubefed.io`: member clusters, enabled types and the installation's settings |
//! | [`federated`] | The spec and status that every `Federated<Kind>` shares, its CRD, and the default types |
//! | [`scheduling`] | `scheduling.kubefed.io`: how replicas are split among members |
//! | [`rollout`] | `scheduling.kubefed.io`: how edits are released in stages |
//! | [`marks`] | Labels, annotations and finalizers |
//!
//! [`definitions`] returns the CRDs of an installation. The crate does no I/O.
//!
//! Structs are `#[non_exhaustive]`, so that the API can gain fields. Start from a constructor or from `Default`:
//!
//! ```
//! use federation_crds::core::{KubeFedCluster, KubeFedClusterSpec};
//!
//! let mut spec = KubeFedClusterSpec::new("https://oslo.example.com:6443", "oslo-token");
//! spec.proxy_url = Some("socks5://gateway.example.com:1080".into());
//! let cluster = KubeFedCluster::new("oslo", spec);
//! assert!(!cluster.is_ready());
//! ```

#![deny(missing_docs)]
#![allow(clippy::duplicated_attributes, reason = "it takes two printer columns of one type for a repeat")]

pub mod core;
pub mod federated;
pub mod marks;
pub mod rollout;
pub mod scheduling;
mod schema;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;

/// Every CRD of a new installation: the fixed kinds, then one for each of [`federated::default_types`].
///
/// Install these rather than a kind's own `crd()`, which would store explicit nulls instead of defaulting them.
pub fn definitions() -> Vec<CustomResourceDefinition> {
    fixed_definitions().chain(federated::default_types().iter().map(federated::FederatedType::definition)).collect()
}

/// The CRDs that every installation has, whichever types it federates. Each is built when it is asked for.
pub fn fixed_definitions() -> impl Iterator<Item = CustomResourceDefinition> {
    let builders = [
        schema::definition::<core::ClusterPropagatedVersion>,
        schema::definition::<core::FederatedServiceStatus>,
        schema::definition::<core::FederatedTypeConfig>,
        schema::definition::<core::KubeFedCluster>,
        schema::definition::<core::KubeFedConfig>,
        schema::definition::<core::PropagatedVersion>,
        scheduling::ReplicaSchedulingPreference::definition,
        rollout::RolloutPolicy::definition,
    ];
    builders.into_iter().map(|build| build())
}
