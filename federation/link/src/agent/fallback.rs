//! The desired state that the agent follows while no manager confirms it. A removal has no such fallback.

use std::sync::Arc;

use federation_plan::{
    Causes,
    copy::{Desired, History},
    kinds::Target,
    source::PausedOn,
};

/// Returns the desired state without its approvals and its history. Those are transient, and would make the stored form
/// change at each failover.
pub(super) fn for_storage(desired: &Desired) -> Desired {
    let mut desired = desired.clone();
    if let Desired::Present { history, options, .. } = &mut desired {
        (*history, options.approved) = (History::Nothing, Causes::NONE);
    }
    desired
}

/// Returns the desired state, paused. It is not withdrawn, so that the `TypeSync` keeps what it knows of a run that has
/// been cleaned up.
pub(super) fn suspended(desired: &Desired) -> Option<Arc<Desired>> {
    let mut desired = desired.clone();
    let Desired::Present { options, .. } = &mut desired else { return None };
    (options.paused, options.remembered) = (Some(PausedOn::Cluster), true);
    Some(desired.into())
}

/// Returns the desired state for an agent that is alone. Only the host knows whether a copy that runs once has run, so
/// no such copy is created.
pub(super) fn while_alone(desired: &Desired, target: &Target) -> Option<Arc<Desired>> {
    let mut desired = desired.clone();
    let Desired::Present { options, history, .. } = &mut desired else { return None };
    options.remembered = true;
    *history = if target.runs_once() { History::Ran } else { History::Namesake };
    Some(desired.into())
}
