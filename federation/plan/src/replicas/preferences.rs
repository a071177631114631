//! What a preference asks for, checked, and which members it may use.

use std::collections::BTreeMap;

use federation_crds::scheduling::{ClusterPreference, ReplicaSchedulingPreferenceSpec};

use crate::{
    common::{ReadyCondition, Selector},
    fleet::Cluster,
    schedule::{NamespacePlacement, Placed, Selection, place},
    source::Spec,
};

const EVERY_OTHER: &str = "*";

/// The valid spec of a ReplicaSchedulingPreference.
#[derive(Clone, Debug)]
pub struct Preferences {
    pub(super) total: u32,
    pub(super) rebalance: bool,
    by_member: BTreeMap<String, Preference>,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Preference {
    pub min: u32,
    pub max: u32,
    pub weight: u64,
}

impl Preferences {
    /// Checks a spec. Our CRD refuses the same faults, but KubeFed's let them be stored.
    pub fn of(spec: &ReplicaSchedulingPreferenceSpec) -> Result<Self, ReadyCondition> {
        let invalid = |message| ReadyCondition::stalled("InvalidSpec", message);
        let total =
            spec.total_replicas.try_into().map_err(|_| invalid("spec.totalReplicas must not be negative".into()))?;
        let mut by_member = BTreeMap::new();
        for (name, preference) in &spec.clusters {
            let checked = Preference::of(preference).map_err(|cause| invalid(format!("spec.clusters.{name}: {cause}")));
            by_member.insert(name.clone(), checked?);
        }
        if by_member.is_empty() {
            by_member.insert(EVERY_OTHER.into(), Preference { min: 0, max: u32::MAX, weight: 1 });
        }
        Ok(Self { total, rebalance: spec.rebalance, by_member })
    }

    /// Whether the member can get any replicas.
    pub fn covers(&self, member: &str) -> bool {
        self.for_member(member).is_some()
    }

    /// Fails if the preference covers no eligible member. That is a typing error far more often than a wish to stop
    /// every replica.
    pub fn require_any(&self, eligible: &[&Cluster]) -> Result<(), ReadyCondition> {
        if self.total == 0 || eligible.iter().any(|member| self.covers(&member.name)) {
            return Ok(());
        }
        let message = "spec.clusters names no eligible member; correct the names, or set totalReplicas to 0";
        Err(ReadyCondition::stalled("NoEligibleClusters", message))
    }

    pub(super) fn for_member(&self, member: &str) -> Option<Preference> {
        self.by_member.get(member).or_else(|| self.by_member.get(EVERY_OTHER)).copied()
    }

    pub(super) fn names(&self) -> impl Iterator<Item = &str> {
        self.by_member.keys().map(String::as_str).filter(|name| *name != EVERY_OTHER)
    }
}

#[derive(Debug, thiserror::Error)]
enum InvalidPreference {
    #[error("{0} must not be negative")]
    Negative(&'static str),
    #[error("minReplicas must not be above maxReplicas")]
    CrossedBounds,
}

impl Preference {
    fn of(preference: &ClusterPreference) -> Result<Self, InvalidPreference> {
        let read = |field: &'static str, value: Option<i64>, absent: u64| {
            value.map_or(Ok(absent), u64::try_from).map_err(|_| InvalidPreference::Negative(field))
        };
        let min = read("minReplicas", preference.min_replicas, 0)?;
        let max = read("maxReplicas", preference.max_replicas, u64::MAX)?;
        if min > max {
            return Err(InvalidPreference::CrossedBounds);
        }
        let [min, max] = [min, max].map(|bound| bound.try_into().unwrap_or(u32::MAX));
        Ok(Self { min, max, weight: read("weight", preference.weight, 0)? })
    }
}

/// The members that the namespace reaches and, with `intersect`, that the workload's selector matches. Never none.
pub(super) fn eligible<'a>(
    members: impl Iterator<Item = &'a Cluster>,
    workload: &Spec,
    intersect: bool,
    namespace: &NamespacePlacement,
) -> Result<Vec<&'a Cluster>, ReadyCondition> {
    let unusable = |message| ReadyCondition::stalled("ComputePlacementFailed", message);
    if *namespace == NamespacePlacement::NotFederated {
        let message = "the namespace is not federated; create a FederatedNamespace of its name in it";
        return Err(ReadyCondition::waiting("NamespaceNotFederated", message));
    }
    let selector = match workload.placement.as_ref().and_then(|placement| placement.cluster_selector.as_ref()) {
        _ if !intersect => &Default::default(),
        Some(selector) => selector,
        None => {
            let message = "the workload has no clusterSelector; give it one, or turn off intersectWithClusterSelector";
            return Err(unusable(message.into()));
        }
    };
    let selection = Selector::parse(selector)
        .map(Selection::Matching)
        .map_err(|cause| unusable(format!("the workload's spec.placement.clusterSelector: {cause}")))?;
    let placed = place(&selection, namespace).map_err(|problem| unusable(problem.message))?;
    let eligible: Vec<_> = members.filter(|member| placed(member) == Placed::Yes).collect();
    if eligible.is_empty() {
        let message = "no member is eligible; join one, or widen the FederatedNamespace's placement or the selector";
        return Err(ReadyCondition::waiting("NoEligibleClusters", message));
    }
    Ok(eligible)
}

#[cfg(test)]
pub(super) mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::{source::decode_spec, testing::member};

    pub fn preferences(total: i64, rebalance: bool, clusters: Value) -> Result<Preferences, ReadyCondition> {
        let spec = json!({"targetKind": "K", "totalReplicas": total, "rebalance": rebalance, "clusters": clusters});
        Preferences::of(&serde_json::from_value(spec).unwrap())
    }

    #[test]
    fn negative_numbers_and_crossed_bounds_are_refused_by_name() {
        for (total, preference, words) in [
            (-1, json!({}), "spec.totalReplicas"),
            (1, json!({"weight": -1}), "spec.clusters.a: weight"),
            (1, json!({"minReplicas": -1}), "minReplicas must not be negative"),
            (1, json!({"maxReplicas": -1}), "maxReplicas must not be negative"),
            (1, json!({"minReplicas": 3, "maxReplicas": 2}), "above maxReplicas"),
        ] {
            let message = preferences(total, false, json!({"a": preference})).unwrap_err().message;
            assert!(message.contains(words), "{message}");
        }
    }

    #[test]
    fn the_namespace_always_narrows_and_the_selector_only_when_asked() {
        let members = [member("a", &[("env", "prod")]), member("b", &[]), member("c", &[("env", "prod")])];
        let listed = NamespacePlacement::of(r#"{"placement": {"clusters": [{"name": "a"}, {"name": "b"}]}}"#);
        let having = |key| json!({"clusters": [], "clusterSelector": {"matchExpressions": [{"key": key, "operator": "Exists"}]}});
        for (placement, intersect, namespace, expected) in [
            (having("env"), false, &listed, "ab"),
            (having("env"), true, &listed, "a"),
            (having("env"), true, &NamespacePlacement::Open, "ac"),
            (having("ring"), true, &listed, "NoEligibleClusters"),
            (having("not a key"), true, &listed, "ComputePlacementFailed"),
            (json!({}), true, &listed, "ComputePlacementFailed"),
            (json!({}), false, &NamespacePlacement::NotFederated, "NamespaceNotFederated"),
        ] {
            let spec = decode_spec(&json!({"placement": placement}).to_string()).unwrap();
            let found: String = match eligible(members.iter(), &spec, intersect, namespace) {
                Ok(members) => members.iter().map(|member| &*member.name).collect(),
                Err(condition) => condition.reason.into(),
            };
            assert_eq!(found, expected, "{placement} {intersect}");
        }
    }
}
