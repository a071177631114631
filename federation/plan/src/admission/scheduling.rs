//! A ReplicaSchedulingPreference.

use federation_crds::scheduling::ReplicaSchedulingPreferenceSpec;

use super::review::{Review, not_a_member};
use crate::{fleet::Cluster, replicas::Preferences};

/// Reviews a ReplicaSchedulingPreference. `kinds` are the enabled federated kinds that live in a namespace.
pub fn review_preference(
    spec: &ReplicaSchedulingPreferenceSpec,
    kinds: &[&str],
    members: Option<&[Cluster]>,
) -> Review {
    let mut review = Review::default();
    if let Err(invalid) = Preferences::of(spec) {
        review.fault(invalid.message);
    }
    if !kinds.contains(&spec.target_kind.as_str()) {
        review.doubt(format!(
            "spec.targetKind {:?} is not an enabled federated kind, such as FederatedDeployment",
            spec.target_kind
        ));
    }
    let is_unjoined = |name: &&String| members.is_some_and(|all| all.iter().all(|member| *member.name != ***name));
    for name in spec.clusters.keys().filter(|name| *name != "*").filter(is_unjoined) {
        review.doubt(not_a_member("spec.clusters", name, members));
    }

    let total = i64::from(spec.total_replicas);
    let named = || spec.clusters.iter().filter(|(name, _)| *name != "*").map(|(_, preference)| preference);
    let least = named().filter_map(|each| each.min_replicas).fold(0, i64::saturating_add);
    let most = named().try_fold(0, |sum: i64, each| Some(sum.saturating_add(each.max_replicas?)));
    let is_closed = !spec.clusters.is_empty() && !spec.clusters.contains_key("*");
    if least > total {
        review.doubt(format!("the minReplicas add up to {least}, but spec.totalReplicas is only {total}"));
    } else if let Some(most) = most.filter(|most| is_closed && *most < total) {
        review.doubt(format!("the maxReplicas add up to only {most}, but spec.totalReplicas is {total}"));
    }
    review
}
