//! Which copies `unjoin --purge` leaves. Nobody can approve a removal once the member has left, so what would be held stays.

use std::sync::Arc;

use federation_crds::core::DeletionGuard;

use crate::{
    CopyRecord, Source, Target,
    gate::{DeleteOptions, Removal},
    step::{Order, Policy, Seen, Step, Terms, next_step},
};

/// The federated object of a copy's name.
pub struct Claimant {
    pub source: Arc<Source>,
    /// It, or its FederatedNamespace, is protected, paused or marked for orphaning.
    pub is_sheltered: bool,
}

/// Why one of our copies stays, as far as that can be told without looking into it.
pub fn reason_to_spare(
    settings: &DeletionGuard,
    target: &Target,
    copy: &CopyRecord,
    claimant: Option<&Claimant>,
) -> Option<&'static str> {
    let Some(Claimant { source, is_sheltered }) = claimant else {
        return Some("it has no federated object of an enabled type");
    };
    let permit = Some(Removal::Delete(DeleteOptions::default()).into());
    let order = Order::Vacate { source: source.clone(), terms: Terms::default(), permit, accounted: true };
    let policy = Policy { adopt: false, host_namespaces: false, marked_only: false };
    match next_step(&order, &Seen::Present(copy.clone()), policy) {
        _ if *is_sheltered || copy.paused => Some("it is protected, paused or marked for orphaning"),
        _ if settings.is_enabled() && target.is_volume_claim() => Some("it is a volume claim"),
        Step::Delete => None,
        _ => Some("it is newer than its federated object"),
    }
}
