//! Finds the objects in the files that no member would get. They get no dry run, so nothing else would mention them.

use federation_plan::planner::{Outcome, Plan};

use super::outcome::Unplaced;
use crate::fleet::snapshot::FederatedObject;

pub fn find(federated: &FederatedObject<'_>, plan: &Plan<'_>) -> Option<Unplaced> {
    if plan.placement().is_none() || plan.members.iter().any(|planned| planned.outcome != Outcome::Absent) {
        return None;
    }
    let unknown = plan.unknown_member_problems().map(|(name, problem)| format!("{name}: {problem}"));
    let mut causes: Vec<_> = plan.remarks().chain(unknown).collect();
    if causes.is_empty() {
        causes.extend(plan.members.first().map(|planned| plan.because(planned)));
    }
    Some(Unplaced {
        kind: federated.type_.target.kind.clone(),
        object: federated.type_.copy_key(&federated.key).to_string(),
        is_new: federated.raw.meta.uid.is_empty(),
        because: causes.join("; "),
    })
}
