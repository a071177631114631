//! What a preference without a split starts from: whatever the workload's own spec has put in the members.

use std::collections::HashSet;

use federation_crds::{
    federated::FederatedStatus,
    scheduling::{ClusterShare, ShareState},
};

use crate::{
    fleet::Cluster,
    inventory::stored_entry,
    schedule::{Declared, DeclaredReplicas, NamespacePlacement, Placed, Selection, place},
    source::Spec,
};

/// A share for each member that the spec places. Only one with a number under its own name, as a mirror has it, takes
/// part. The others are listed so that one which cannot be reached keeps its copy.
pub(super) fn inherit(spec: &Spec, status: &FederatedStatus, path: &str, members: &[&Cluster]) -> Vec<ClusterShare> {
    // An unusable placement does not say where copies are, so any member may have one.
    let selection = Selection::of(spec).ok();
    let placed = selection.as_ref().and_then(|selection| place(selection, &NamespacePlacement::Open).ok());
    let declared = DeclaredReplicas::new(spec, path);
    let listed: HashSet<&str> = status.clusters.iter().map(|entry| entry.name.as_str()).collect();

    // The copies still have the split of a preference that was deleted, since its loss is held.
    let scheduled = |member: &Cluster| stored_entry(status, &member.name)?.baseline.replicas;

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
