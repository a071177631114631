//! The members: what a KubeFedCluster declares, whether it is ready, and which credentials and agent belong to it.

mod cluster;
pub mod credentials;
pub mod enrolment;
mod readiness;
mod unknown_name;
mod version;

pub(crate) use self::cluster::is_member;
pub use self::{
    cluster::{Cluster, NamespaceLabels, NamespaceSelector},
    readiness::{ProbeSchedule, Readiness},
    unknown_name::{UnknownName, why_no_match},
    version::KubernetesVersion,
};
