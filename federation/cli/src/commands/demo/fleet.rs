//! The demo's running clusters. This is the only module that knows whether they are local processes or kind's.

use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};
use federation_sandbox::{ControlPlane, Programs};
use futures::future::try_join_all;
use kube::config::Kubeconfig;
use tokio::task::spawn_blocking;

use super::{clusters::names, kind::KindClusters};
use crate::terminal::output;

/// The clusters stop, and their data goes, when this value is dropped.
pub struct Fleet {
    /// It has a context for each cluster, and the host's is current.
    pub kubeconfig: Kubeconfig,
    clusters: Clusters,
}

enum Clusters {
    Processes { planes: Vec<ControlPlane>, kubectl: PathBuf },
    Kind { _clusters: KindClusters },
}

impl Fleet {
    pub async fn of_processes() -> Result<Self> {
        let programs = spawn_blocking(Programs::locate).await?.map_err(|error| {
            anyhow!(
                "{error}\nOr run `federation demo --kind`, which needs only kind and Docker, and works on macOS too."
            )
        })?;
        output::note("Starting four Kubernetes control planes: a host and three members.");
        let planes = try_join_all(names().map(|name| ControlPlane::start(&programs, name, None))).await?;
        let kubeconfig = federation_sandbox::kubeconfig(planes.iter().map(ControlPlane::access));
        Ok(Self {
            kubeconfig: serde_json::from_value(kubeconfig)?,
            clusters: Clusters::Processes { planes, kubectl: programs.kubectl.clone() },
        })
    }

    pub async fn on_kind(node_image: Option<String>) -> Result<Self> {
        let clusters = spawn_blocking(|| KindClusters::prepare(node_image)).await??;
        Ok(Self { kubeconfig: clusters.create_all().await?, clusters: Clusters::Kind { _clusters: clusters } })
    }

    pub fn runs_pods(&self) -> bool {
        matches!(self.clusters, Clusters::Kind { .. })
    }

    /// The folder of the kubectl that came with the clusters, if one did.
    pub fn tools(&self) -> Option<&Path> {
        match &self.clusters {
            Clusters::Processes { kubectl, .. } => kubectl.parent(),
            Clusters::Kind { .. } => None,
        }
    }

    /// Fails if a process has died. A container that has stopped is no failure, since the user can start it again.
    pub fn check_running(&self) -> Result<()> {
        match &self.clusters {
            Clusters::Processes { planes, .. } => Ok(planes.iter().try_for_each(ControlPlane::check_running)?),
            Clusters::Kind { .. } => Ok(()),
        }
    }
}
