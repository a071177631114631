//! What a preference without a split starts from: whatever the workload's own spec has put in the members.

use std::collections::HashSet;

use federation_crds::{
    federated::{FederatedSpec, FederatedStatus, Override},
    scheduling::{ClusterShare, ShareState},
};
use serde_json::Value;

use crate::{Cluster, NamespacePlacement, Placed, Selection, ledger::entry, overrides::Overrides, place};

/// The replicas that a spec by itself gives each member.
pub(crate) struct DeclaredReplicas<'a> {
    entries: &'a [Override],
    overrides: Overrides<'a>,
    path: &'a str,
    in_template: u32,
}

pub(crate) struct Declared {
    pub replicas: u32,
    /// An override with the member's own name has the number, as a mirror does.
    pub is_named: bool,
}

impl<'a> DeclaredReplicas<'a> {
    pub fn new(spec: &'a FederatedSpec, path: &'a str) -> Self {
        let entries = spec.overrides.as_deref().unwrap_or_default();
        let in_template = number(spec.template.as_ref().and_then(|template| template.pointer(path))).unwrap_or(1);
        Self { entries, overrides: Overrides::new(entries), path, in_template }
    }

    pub fn of(&self, member: &Cluster) -> Declared {
        let chosen = self.overrides.for_member(member).unwrap_or_default();
        let overridden = chosen.iter().rev().filter_map(|index| self.entries.get(*index)).find_map(|entry| {
            let operation = entry.cluster_overrides.iter().flatten().find(|operation| operation.path == self.path)?;
            Some(Declared { replicas: number(operation.value.as_ref())?, is_named: entry.cluster_name.is_some() })
        });
        overridden.unwrap_or(Declared { replicas: self.in_template, is_named: false })
    }
}

fn number(value: Option<&Value>) -> Option<u32> {
    value?.as_u64().and_then(|number| i32::try_from(number).ok()?.try_into().ok())
}

/// A share for each member that the spec places. Only one with a number under its own name, as a mirror has it, takes
/// part. The others are listed so that one which cannot be reached keeps its copy.
pub fn inherit(spec: &FederatedSpec, status: &FederatedStatus, path: &str, members: &[&Cluster]) -> Vec<ClusterShare> {
    // An unusable placement does not say where copies are, so any member may have one.
    let selection = Selection::of(spec).ok();
    let placed = selection.as_ref().and_then(|selection| place(selection, &NamespacePlacement::Open).ok());
    let declared = DeclaredReplicas::new(spec, path);
    let listed: HashSet<&str> = status.clusters.iter().map(|entry| entry.name.as_str()).collect();

    // The copies still have the split of a preference that was deleted, since its loss is held.
    let scheduled = |member: &Cluster| entry(status, &member.name)?.baseline.replicas;

    let share = |member: &&Cluster| {
        let mut share = ClusterShare::default();
        share.name = member.name.to_string();
        (share.replicas, share.state) = match declared.of(member) {
            _ if let Some(replicas) = scheduled(member) => (replicas, ShareState::Active),
            Declared { replicas, is_named: true } => (replicas, ShareState::Active),
            _ if !listed.contains(&*member.name) => (0, ShareState::FailedOver),
            Declared { replicas, .. } => (replicas, ShareState::FailedOver),
        };
        share.target_replicas = share.replicas;
        share
    };
    members
        .iter()
        .filter(|member| {
            scheduled(member).is_some() || placed.as_ref().is_none_or(|placed| placed(member) == Placed::Yes)
        })
        .map(share)
        .collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::member;

    #[test]
    fn a_mirror_takes_part_and_other_copies_are_counted_as_they_were_sent() {
        let spec = json!({
            "template": {"n": 3},
            "placement": {"clusters": [{"name": "a"}, {"name": "b"}, {"name": "c"}]},
            "overrides": [{"clusterName": "a", "clusterOverrides": [{"path": "/n", "value": 5}]}],
        });
        let status = serde_json::from_value(json!({"clusters": [{"name": "b"}]})).unwrap();
        let members = ["a", "b", "c", "d"].map(|name| member(name, &[]));
        let shares = inherit(&serde_json::from_value(spec).unwrap(), &status, "/n", &members.each_ref());
        let found: Vec<_> =
            shares.iter().map(|share| (&*share.name, share.replicas, share.state.takes_part())).collect();
        assert_eq!(found, [("a", 5, true), ("b", 3, false), ("c", 0, false)]);
    }
}
