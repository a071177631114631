//! Stores approvals for the manager to act on, and deletes those that have served.

use std::collections::HashSet;

use anyhow::Result;
use federation_crds::marks::APPROVAL_LABEL;
use federation_plan::{
    Digest,
    guard::{APPROVAL_FORMAT, ApprovalAnswer},
};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::ResourceExt;
use serde_json::json;

use crate::{
    client::ObjectRef,
    fleet::{holds::approvals::StoredApprovals, host::Host},
};

/// The most approval keys in one ConfigMap. With the longest member names, that is still less than its limit of 1 MiB.
const KEYS_PER_CONFIG_MAP: usize = 3000;

/// Stores one answer for the holds with these keys. A rerun finds the same ConfigMaps, which are named for their content.
pub async fn store(host: &Host, answer: ApprovalAnswer, approval_keys: &[&str]) -> Result<()> {
    for approval_keys in approval_keys.chunks(KEYS_PER_CONFIG_MAP) {
        let lines = approval_keys.join("\n");
        let name = format!("approval-{}-{}", answer.key(), Digest::of(lines.as_bytes()).short());
        let fields = json!({"metadata": {"labels": {APPROVAL_LABEL: APPROVAL_FORMAT}}, "data": {answer.key(): lines}});
        host.client.create_if_absent(&config_map_ref(host, &name), fields).await?;
    }
    Ok(())
}

/// Deletes the ConfigMaps whose holds have all ended. `open_keys` must have been read after the ConfigMaps.
pub async fn prune(host: &Host, stored: &StoredApprovals, open_keys: &[String]) -> Result<()> {
    let open: HashSet<&str> = open_keys.iter().map(String::as_str).collect();
    for each in &stored.0 {
        let mut approval_keys = each.data.iter().flatten().flat_map(|(_, lines)| lines.split_whitespace());
        if !approval_keys.any(|approval_key| open.contains(approval_key)) {
            host.client.delete(&config_map_ref(host, &each.name_any()), &each.uid().unwrap_or_default()).await?;
        }
    }
    Ok(())
}

fn config_map_ref(host: &Host, name: &str) -> ObjectRef {
    ObjectRef::namespaced::<ConfigMap>(&host.namespace, name)
}
