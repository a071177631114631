//! The planner: which members get a copy of one federated object, and why.
//!
//! The sync controller, the review of a removal, the guard's count, admission, `diff`, `explain` and `unjoin --purge`
//! all call [`plan`]. They differ only in where its inputs come from: caches, fresh reads or files. A [`Plan`] borrows
//! its inputs and renders nothing. [`PlanRenderer`] turns it into the desired state of each member.

mod cause;
mod desired;
mod explain;
mod input;
mod plan;
mod staging;
#[cfg(test)]
mod tests;

pub use self::{
    desired::PlanRenderer,
    input::{Rollout, Source, World},
    plan::{Bounds, MemberPlan, Outcome, Phase, Placement, Plan, Why, plan},
};
