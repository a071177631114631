//! A RolloutPolicy.

use federation_crds::rollout::RolloutPolicySpec;

use super::review::Review;
use crate::{
    fleet::Cluster,
    rollout::{PolicyNamespace, Rules},
};

/// Reviews a RolloutPolicy. Without `members`, its stages are not matched against the fleet.
pub fn review_policy(spec: &RolloutPolicySpec, namespace: PolicyNamespace, members: Option<&[Cluster]>) -> Review {
    let mut review = Review::default();
    match (Rules::of(spec, namespace), members) {
        (Err(fault), _) => review.fault(fault.to_string()),
        (Ok(rules), Some(members)) => {
            for (index, stage) in spec.stages.iter().enumerate() {
                if members.iter().all(|member| rules.stage_of(&member.labels) != stage.name) {
                    review.doubt(format!(
                        "spec.stages[{index}].clusterSelector gives stage {:?} no member, so nothing is tried there",
                        stage.name
                    ));
                }
            }
        }
        (Ok(_), None) => {}
    }
    review
}
