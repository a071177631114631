//! Reads the approvals, which are stored in ConfigMaps of the system namespace.

use anyhow::Result;
use federation_plan::guard::{Approvals, approval_selector};
use k8s_openapi::api::core::v1::ConfigMap;

use crate::{client::ListFilter, fleet::host::Host};

/// The ConfigMaps with approvals, as they were read.
pub struct StoredApprovals(pub Vec<ConfigMap>);

impl StoredApprovals {
    pub async fn read(host: &Host) -> Result<Self> {
        host.client.select_valid(&host.namespace, ListFilter::Labels(&approval_selector())).await.map(Self)
    }

    pub fn approvals(&self) -> Approvals {
        let mut approvals = Approvals::default();
        self.0.iter().filter_map(|each| each.data.as_ref()).for_each(|data| approvals.add(data));
        approvals
    }
}
