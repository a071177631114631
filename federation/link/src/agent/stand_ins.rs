//! What stands in for an order that no manager vouches for at the moment. Nothing stands in for a removal.

use std::sync::Arc;

use federation_plan::{
    Causes,
    copy::{Desired, History},
    source::PausedOn,
};

/// Without an approval or its history, which are for the moment and would make the stored form change at each failover.
pub(super) fn lasting(order: &Desired) -> Desired {
    let mut order = order.clone();
    if let Desired::Present { history, options: terms, .. } = &mut order {
        (*history, terms.approved) = (History::Nothing, Causes::NONE);
    }
    order
}

/// Paused rather than withdrawn, so that the channel keeps what it knows of a run that has been cleaned up.
pub(super) fn suspended(order: &Desired) -> Option<Arc<Desired>> {
    let mut order = order.clone();
    let Desired::Present { options: terms, .. } = &mut order else { return None };
    (terms.paused, terms.remembered) = (Some(PausedOn::Cluster), true);
    Some(order.into())
}

/// Only the host knows whether a copy that runs once has run, so none is created from memory.
pub(super) fn remembered(order: &Desired, runs_once: bool) -> Option<Arc<Desired>> {
    let mut order = order.clone();
    let Desired::Present { options: terms, history, .. } = &mut order else { return None };
    terms.remembered = true;
    *history = if runs_once { History::Ran } else { History::Namesake };
    Some(order.into())
}
