//! What every check starts from.

use anyhow::Result;
use federation_crds::core::{KubeFedCluster, KubeFedConfigStatus};

use crate::{client::Client, fleet::installation::Installation};

/// The facts that several checks share, read once.
pub struct CheckInput<'a> {
    pub host: &'a Client,
    pub installation: &'a Installation,
    /// The status of the KubeFedConfig, as the leader last wrote it.
    pub status: KubeFedConfigStatus,
    /// The members, or `None` if the user may not list them.
    pub clusters: Option<Vec<KubeFedCluster>>,
}

impl CheckInput<'_> {
    pub fn clusters(&self) -> Result<&[KubeFedCluster]> {
        self.clusters.as_deref().ok_or_else(|| anyhow::anyhow!("you may not list the KubeFedClusters"))
    }
}
