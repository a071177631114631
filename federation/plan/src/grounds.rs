//! Puts the answer of [`place`](crate::place) into words.

use federation_crds::federated::FederatedSpec;

use crate::{Admits, Member, NamespaceGate, Placed, Selection, guard::Placer};

/// Why the member is, or is not, to hold a copy. `spec` has any preference's split in it.
pub fn grounds(
    placed: Placed,
    (spec, selection, placer): (&FederatedSpec, &Selection, Placer),
    gate: &NamespaceGate,
    member: &Member,
) -> String {
    match (placed, gate, &member.admits) {
        (Placed::Yes, ..) if placer != Placer::Owner => "the split of its ReplicaSchedulingPreference lists it".into(),
        (Placed::No, ..) if placer != Placer::Owner => {
            "the split of its ReplicaSchedulingPreference, which replaces the placement, leaves it out".into()
        }
        (Placed::Yes | Placed::No, ..) => {
            let placement = spec.placement.as_ref().filter(|it| it.clusters.is_some() || it.cluster_selector.is_some());
            match placement {
                None => "the object has no placement".into(),
                Some(both) if both.clusters.is_some() && both.cluster_selector.is_some() => {
                    format!("spec.{}, and clusterSelector is ignored beside it", verdict(selection, member))
                }
                Some(_) => format!("spec.{}", verdict(selection, member)),
            }
        }
        (Placed::OutsideNamespace, NamespaceGate::Placed(namespace, _), _) => {
            format!("the object asks for it, but the FederatedNamespace's {}", verdict(namespace, member))
        }
        (Placed::OutsideNamespace, ..) => "the object asks for it, but its namespace has no FederatedNamespace".into(),
        (Placed::Barred, _, Admits::Invalid(cause)) => format!("its KubeFedCluster is unusable: {cause}"),
        (
            Placed::Barred,
            NamespaceGate::Itself(Some(labels)) | NamespaceGate::Placed(_, Some(labels)),
            Admits::Matching(selector),
        ) => {
            format!("its namespaceSelector keeps the namespace out: it {}", selector.miss(labels).unwrap_or_default())
        }
        (Placed::Barred, ..) => "it has a namespaceSelector, and the namespace's labels are unknown".into(),
    }
}

fn verdict(selection: &Selection, member: &Member) -> String {
    match selection {
        Selection::Named(_) if selection.includes(member) => "placement.clusters names it".into(),
        Selection::Named(_) => "placement.clusters does not name it".into(),
        Selection::Matching(selector) if selector.is_empty() => "placement.clusterSelector matches every member".into(),
        Selection::Matching(selector) => match selector.miss(&member.labels) {
            Some(miss) => format!("placement.clusterSelector {miss}"),
            None => format!("placement.clusterSelector matches its labels: {selector}"),
        },
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use serde_json::json;

    use super::*;
    use crate::{decode_spec, place, testing::member};

    #[test]
    fn each_answer_names_the_field_that_decides_it() {
        let ring = |ring: &str| json!({"clusterSelector": {"matchLabels": {"ring": ring}}});
        let gate = |placement| NamespaceGate::of(&json!({"placement": placement}).to_string());
        let open = || NamespaceGate::Open;
        let mut oslo = member("oslo", &[("ring", "prod")]);
        oslo.admits = Admits::of(Some(&serde_json::from_value(json!({"matchLabels": {"team": "a"}})).unwrap()));
        for (placement, gate, words) in [
            (json!(null), open(), "has no placement"),
            (ring("prod"), open(), "matches its labels: ring=prod"),
            (ring("canary"), open(), "asks for ring=canary, and the label is ring=prod"),
            (
                json!({"clusters": [], "clusterSelector": {}}),
                open(),
                "does not name it, and clusterSelector is ignored",
            ),
            (ring("prod"), NamespaceGate::NotFederated, "has no FederatedNamespace"),
            (
                ring("prod"),
                gate(json!({"clusters": []})),
                "the FederatedNamespace's placement.clusters does not name it",
            ),
            (
                ring("prod"),
                gate(ring("prod")).labelled(Some(Arc::default())),
                "asks for team=a, and there is no label team",
            ),
        ] {
            let spec = decode_spec(&json!({"placement": placement}).to_string()).unwrap();
            let selection = Selection::of(&spec).unwrap();
            let placed = place(&selection, &gate).unwrap()(&oslo);
            let given = grounds(placed, (&spec, &selection, Placer::Owner), &gate, &oslo);
            assert!(given.contains(words), "{given}");
        }
    }
}
