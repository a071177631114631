//! What `federation explain` is told.

use super::*;
use crate::fleet::NamespaceSelector;

#[test]
fn each_answer_names_the_field_that_decides_it() {
    let env = |env: &str| json!({"clusterSelector": {"matchLabels": {"env": env}}});
    let namespace_placement = |placement| NamespacePlacement::of(&json!({"placement": placement}).to_string());
    let open = || NamespacePlacement::Open;
    for (placement, namespace_placement, words) in [
        (json!(null), open(), "has no placement"),
        (env("prod"), open(), "matches its labels: env=prod"),
        (env("canary"), open(), "asks for env=canary, and the label is env=prod"),
        (json!({"clusters": [], "clusterSelector": {}}), open(), "does not name it, and clusterSelector is ignored"),
        (env("prod"), NamespacePlacement::NotFederated, "has no FederatedNamespace"),
        (env("prod"), namespace_placement(on(&[])), "the FederatedNamespace's placement.clusters does not name it"),
        (
            env("prod"),
            namespace_placement(env("prod")).labelled(Some(Arc::default())),
            "asks for team=a, and there is no label team",
        ),
    ] {
        let mut host = Host::with(placement);
        host.namespace.placement = namespace_placement;
        host.members[1].admits =
            NamespaceSelector::of(Some(&serde_json::from_value(json!({"matchLabels": {"team": "a"}})).unwrap()));
        let given = host.planned(|plan| plan.because(plan.member("oslo").unwrap()));
        assert!(given.contains(words), "{given}");
    }
}

#[test]
fn a_remark_tells_a_missing_federated_namespace_from_one_that_is_placed_elsewhere() {
    for (namespace_placement, words) in [
        (NamespacePlacement::NotFederated, "has no FederatedNamespace: oslo"),
        (NamespacePlacement::of(&json!({"placement": on(&[])}).to_string()), "is not placed there: oslo"),
    ] {
        let mut host = Host::with(on(&["oslo"]));
        host.namespace.placement = namespace_placement;
        let remarks: Vec<_> = host.planned(|plan| plan.remarks().collect());
        assert!(remarks.iter().any(|remark| remark.contains(words)), "{remarks:?}");
    }
}
