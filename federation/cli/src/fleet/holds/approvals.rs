//! The ConfigMaps that hold approvals.

use std::collections::HashSet;

use anyhow::Result;
use federation_crds::marks::APPROVAL_LABEL;
use federation_plan::{
    Digest,
    guard::{APPROVAL_FORMAT, ApprovalAnswer, Approvals, approval_selector},
};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::ResourceExt;
use serde_json::json;

use crate::{
    client::{ListFilter, ObjectRef},
    fleet::host::Host,
};

/// With the longest member names, still less than the 1 MiB that a ConfigMap holds.
const KEYS_PER_CONFIG_MAP: usize = 3000;

pub struct StoredApprovals(Vec<ConfigMap>);

impl StoredApprovals {
    pub async fn read(host: &Host) -> Result<Self> {
        host.client.select_valid(&host.namespace, ListFilter::Labels(&approval_selector())).await.map(Self)
    }

    pub fn approvals(&self) -> Approvals {
        let mut approvals = Approvals::default();
        self.0.iter().filter_map(|each| each.data.as_ref()).for_each(|data| approvals.add(data));
        approvals
    }

    /// Deletes those whose holds have all ended. `open_keys` must have been read later than these.
    pub async fn prune(&self, host: &Host, open_keys: &[String]) -> Result<()> {
        let open: HashSet<&str> = open_keys.iter().map(String::as_str).collect();
        for each in &self.0 {
            let mut approval_keys = each.data.iter().flatten().flat_map(|(_, lines)| lines.split_whitespace());
            if !approval_keys.any(|approval_key| open.contains(approval_key)) {
                host.client.delete(&config_map_ref(host, &each.name_any()), &each.uid().unwrap_or_default()).await?;
            }
        }
        Ok(())
    }
}

pub async fn store(host: &Host, answer: ApprovalAnswer, approval_keys: &[&str]) -> Result<()> {
    for approval_keys in approval_keys.chunks(KEYS_PER_CONFIG_MAP) {
        let lines = approval_keys.join("\n");
        let name = format!("approval-{}-{}", answer.key(), Digest::of(lines.as_bytes()).short());
        let fields = json!({"metadata": {"labels": {APPROVAL_LABEL: APPROVAL_FORMAT}}, "data": {answer.key(): lines}});
        host.client.create_if_absent(&config_map_ref(host, &name), fields).await?;
    }
    Ok(())
}

fn config_map_ref(host: &Host, name: &str) -> ObjectRef {
    ObjectRef::namespaced::<ConfigMap>(&host.namespace, name)
}
