//! The desired state that the sync controller would give each member for one object.

use std::{collections::BTreeMap, sync::Arc};

use federation_plan::{
    Problem,
    copy::Desired,
    inventory::InventoryState,
    planner::{Outcome, Phase, Plan, PlanRenderer},
};

use crate::fleet::{
    copies::FleetCopies,
    installation::Installation,
    snapshot::{FederatedObject, Snapshot},
};

/// The desired states of one object's copies, by member. A member that is to have no copy is left out, unless the
/// inventory lists one there or one was found there.
pub type DesiredStates = BTreeMap<Arc<str>, Result<Desired, Problem>>;

/// Renders the plan for each member. The result is empty for an object that is frozen.
pub fn desired_states(
    installation: &Installation,
    snapshot: &Snapshot,
    federated: &FederatedObject<'_>,
    plan: &Plan<'_>,
    copies: &FleetCopies,
) -> DesiredStates {
    let mut states = DesiredStates::new();
    if matches!(plan.phase, Phase::Unusable(_) | Phase::BoundsOnly(_)) {
        return states;
    }
    let mut renderer = PlanRenderer::new(plan, plan.mark(installation.federation_id().into()));
    for planned in &plan.members {
        let name = &planned.member.name;
        let inventory_state = snapshot.inventory_state(plan, name);
        let desired = if planned.outcome == Outcome::Absent {
            let is_found = copies.keys(name, federated.type_).contains(&federated.key);
            renderer
                .absent(
                    planned.member,
                    inventory_state.max(if is_found { InventoryState::Unaccounted } else { InventoryState::Clear }),
                )
                .map(Ok)
        } else {
            let desired = renderer.present(planned, inventory_state);
            let is_repeat =
                desired.as_ref().is_ok_and(|desired| renderer.repeated_run(planned.member, desired, None).is_some());
            (!is_repeat).then_some(desired)
        };
        states.extend(desired.map(|desired| (name.clone(), desired)));
    }
    states
}

/// Whether two desired states would leave the same copy in a member.
pub fn is_same(one: Option<&Result<Desired, Problem>>, other: &Result<Desired, Problem>) -> bool {
    let content = |desired: &Result<Desired, Problem>| {
        desired.clone().map(|desired| (desired.manifest().map(|it| it.digest()), desired.options()))
    };
    one.map(content) == Some(content(other))
}
