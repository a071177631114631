//! Asks a member whether it works, who it is and where it runs.

use std::{collections::BTreeSet, time::Duration};

use federation_runtime::{
    ApiError, Key, Meta, Request, Resource,
    controller::watch::{Query, list},
};
use k8s_openapi::apimachinery::pkg::version::Info;

use super::client::Connection;

const ZONE_LABELS: [&str; 2] = ["topology.kubernetes.io/zone", "failure-domain.beta.kubernetes.io/zone"];
const REGION_LABELS: [&str; 2] = ["topology.kubernetes.io/region", "failure-domain.beta.kubernetes.io/region"];

/// What a healthy member says about itself.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Probe {
    /// The UID of its system namespace, if it has one.
    pub cluster_id: Option<String>,
    pub kubernetes_version: String,
}

/// Why a member failed its probe.
#[derive(Clone, Debug, thiserror::Error)]
pub enum ProbeError {
    /// The member answers, but is not well. These are its checks that fail, if it names any.
    #[error("/healthz responded without ok{}", failing(.0))]
    Unhealthy(Vec<String>),
    #[error("the member refuses the stored credentials ({0}); renew them, or join it again")]
    Credentials(ApiError),
    #[error(transparent)]
    Unreachable(ApiError),
}

fn failing(checks: &[String]) -> String {
    if checks.is_empty() { String::new() } else { format!("; failing checks: {}", checks.join(", ")) }
}

impl From<ApiError> for ProbeError {
    fn from(error: ApiError) -> Self {
        match (error.code(), error.failed_checks()) {
            (Some(401 | 403), _) => Self::Credentials(error),
            (_, checks) if !checks.is_empty() => Self::Unhealthy(checks),
            _ => Self::Unreachable(error),
        }
    }
}

/// Where a member's nodes run.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Topology {
    pub zones: BTreeSet<String>,
    pub region: Option<String>,
    pub nodes: u32,
}

impl Connection {
    /// Checks the member's health. `/healthz` is open to anyone, so the probe also reads the system namespace, which
    /// takes working credentials.
    pub async fn probe(&self, system_namespace: &str, timeout: Duration) -> Result<Probe, ProbeError> {
        let get = |request| self.api.send_within(request, timeout);
        // This request goes first and alone, so that a cold pool opens one connection and not three.
        if !get(Request::get("/healthz")).await?.eq_ignore_ascii_case(b"ok") {
            return Err(ProbeError::Unhealthy(Vec::new()));
        }
        let namespace = Resource::new("", "v1", "namespaces").path(&Key::new(None, system_namespace));
        let (namespace, version) = tokio::join!(get(Request::get(namespace).metadata()), get(Request::get("/version")));
        let cluster_id = match namespace {
            Ok(namespace) => Some(<Meta>::of(&namespace).map_err(ApiError::from)?.uid),
            Err(error) if error.is_absent() => None,
            Err(error) => return Err(error.into()),
        };
        let version: Info = serde_json::from_slice(&version?).map_err(ApiError::from)?;
        Ok(Probe { cluster_id, kubernetes_version: version.git_version })
    }

    /// Reads zones and region from the labels of the member's nodes.
    pub async fn topology(&self) -> Result<Topology, ApiError> {
        let mut topology = Topology::default();
        let nodes = Query { metadata_only: true, ..Query::all(Resource::new("", "v1", "nodes"), None) };
        list(&self.api, &nodes, |node| {
            let labels = <Meta>::of(node).unwrap_or_default().labels;
            let first = |names: [&str; 2]| names.iter().find_map(|name| labels.get(*name)).cloned();
            topology.zones.extend(first(ZONE_LABELS));
            topology.region = topology.region.take().or_else(|| first(REGION_LABELS));
            topology.nodes += 1;
        })
        .await?;
        Ok(topology)
    }
}
