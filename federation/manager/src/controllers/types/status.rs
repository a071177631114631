//! The status of a FederatedTypeConfig.

use federation_crds::core::{ControllerState, FederatedTypeConfigStatus};
use federation_plan::shorten;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};

use crate::shared::type_configs::{Enablement, TypeConfig};

/// `trouble` is what keeps a started controller from working, or a stopped one from letting go of its objects.
pub(super) fn compose(
    config: &TypeConfig,
    enablement: &Enablement,
    status_controller: ControllerState,
    trouble: Option<&str>,
    now: Time,
) -> FederatedTypeConfigStatus {
    let (reason, message) = match (enablement, trouble) {
        (Enablement::Refused { reason, message }, _) => (*reason, message.as_str()),
        (Enablement::Run, Some(trouble)) => ("WatchFailed", trouble),
        (Enablement::Run, None) => ("Running", "objects of this type are propagated"),
        (Enablement::Off, Some(trouble)) => ("ReleaseFailed", trouble),
        (Enablement::Off, None) => ("Disabled", "propagation is off, and existing copies stay as they are"),
        (Enablement::Waiting, _) => {
            ("NamespacesTypeMissing", "a namespaced type needs the FederatedTypeConfig \"namespaces\"")
        }
    };
    let ready = if reason == "Running" { "True" } else { "False" };
    let previous = config.status.iter().flat_map(|status| &status.conditions).find(|old| old.status == ready);

    let mut status = FederatedTypeConfigStatus::default();
    status.observed_generation = config.meta.generation;
    status.propagation_controller =
        if *enablement == Enablement::Run { ControllerState::Running } else { ControllerState::NotRunning };
    status.status_controller = Some(status_controller);
    status.conditions = vec![Condition {
        type_: "Ready".into(),
        status: ready.into(),
        reason: reason.into(),
        message: shorten(message, 1024),
        observed_generation: Some(config.meta.generation),
        last_transition_time: previous.map_or(now, |old| old.last_transition_time.clone()),
    }];
    status
}
