//! What the sync controller would want of each member.

use std::{collections::BTreeMap, sync::Arc};

use federation_plan::{
    Problem,
    copy::Desired,
    inventory::InventoryState,
    planner::{Outcome, Phase, Plan, PlanRenderer},
};

use crate::fleet::{
    copies::{self, Stock},
    installation::Installation,
    snapshot::{Declared, Subject},
};

/// By member. One that is to have no copy, and has none on record or in stock, is left out.
pub type Wishes = BTreeMap<Arc<str>, Result<Desired, Problem>>;

/// Empty for an object that is frozen.
pub fn wishes(
    installation: &Installation,
    declared: &Declared,
    subject: &Subject<'_>,
    plan: &Plan<'_>,
    stock: &Stock,
) -> Wishes {
    let mut wishes = Wishes::new();
    if matches!(plan.phase, Phase::Unusable(_) | Phase::BoundsOnly(_)) {
        return wishes;
    }
    let mut orders = PlanRenderer::new(plan, plan.mark(installation.federation_id().into()));
    for planned in &plan.members {
        let name = &planned.member.name;
        let ledger = declared.ledger(plan, name);
        let wish = if planned.outcome == Outcome::Absent {
            let is_found = copies::copies(stock, name, subject.type_).contains(&subject.key);
            orders
                .absent(
                    planned.member,
                    ledger.max(if is_found { InventoryState::Unaccounted } else { InventoryState::Clear }),
                )
                .map(Ok)
        } else {
            let wish = orders.present(planned, ledger);
            let is_repeat = wish.as_ref().is_ok_and(|order| orders.repeated_run(planned.member, order, None).is_some());
            (!is_repeat).then_some(wish)
        };
        wishes.extend(wish.map(|wish| (name.clone(), wish)));
    }
    wishes
}

/// Whether both would leave the same in the member.
pub fn is_alike(one: Option<&Result<Desired, Problem>>, other: &Result<Desired, Problem>) -> bool {
    let essence = |wish: &Result<Desired, Problem>| {
        wish.clone().map(|order| (order.manifest().map(|it| it.digest()), order.options()))
    };
    one.map(essence) == Some(essence(other))
}
