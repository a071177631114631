//! The descriptor of the controller `types`.

use federation_crds::core::{Feature, FederatedTypeConfig, KubeFedCluster};
use federation_runtime::Resource;
use futures::FutureExt;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use serde_json::json;

use crate::{
    framework::{
        configuration::Configuration,
        controller::{Descriptor, Requirement, related},
        rights::{READ, Right, RightScope},
    },
    shared::{preferences::Preference, rollouts::Policy, type_configs::default_namespace_resource},
};

pub(crate) const CONTROLLER: Descriptor = Descriptor {
    is_essential: true,
    requires: &[Requirement::FeatureGate(Feature::PushReconciler), Requirement::Controller("clusters")],
    settings: |configuration| {
        let raw_status = configuration.spec.is_enabled(Feature::RawResourceStatusCollection);
        json!([
            configuration.spec.sync_controller.adopts_resources(),
            configuration.spec.sync_controller.overwrites_resources(),
            configuration.spec.deletion_guard,
            raw_status,
            honours_splits(configuration),
            schedules(configuration),
            unattended_policies(configuration)
        ])
    },
    apis: || vec![Resource::of::<FederatedTypeConfig>()],
    rights: Some(rights),
    related: |configuration| vec![related(&Resource::of::<FederatedTypeConfig>(), &configuration.system_namespace, "")],
    ..Descriptor::new("types", |context| Box::pin(super::run(context).map(Ok)))
};

/// Whether stored replica splits are in force. They are even without the controller that makes them, since leaving that
/// out must remove no copy.
pub(super) fn honours_splits(configuration: &Configuration) -> bool {
    configuration.spec.is_enabled(Feature::SchedulerPreferences)
}

pub(super) fn schedules(configuration: &Configuration) -> bool {
    configuration.runs("replicas")
}

/// Why no rollout will move. The policies stay in force all the same, since leaving their controller out must release
/// nothing.
pub(super) fn unattended_policies(configuration: &Configuration) -> Option<String> {
    configuration.why_off("rollouts").map(|cause| format!("the controller rollouts is off, as {cause}"))
}

fn rights() -> Vec<Right> {
    const MANAGE: &[&str] = &["get", "list", "watch", "patch"];
    let on_configs = |verbs| Right::new(RightScope::System, Resource::of::<FederatedTypeConfig>(), verbs);
    vec![
        on_configs(MANAGE),
        on_configs(&["patch"]).status(),
        Right::on_federated_types(MANAGE),
        Right::on_federated_types(&["patch"]).status(),
        Right::new(RightScope::System, default_namespace_resource(), READ),
        Right::on_status_types(&["get", "list", "watch", "create", "patch"]),
        Right::events(RightScope::Federated),
        // The fresh reads before a removal. Where a CRD may not be read, a dry run of a create stands in.
        Right::new(RightScope::System, Resource::of::<KubeFedCluster>(), &["get", "list"]),
        Right::new(RightScope::System, crate::host::namespaces(), &["get"]),
        Right::new(RightScope::Federated, Preference::resource(), READ),
        Right::new(RightScope::Federated, Policy::resource(), READ),
        Right::new(RightScope::Cluster, crate::host::namespaces(), MANAGE),
        Right::new(RightScope::Cluster, Resource::of::<CustomResourceDefinition>(), &["get"]),
        Right::on_federated_types(&["create"]).within(RightScope::System),
        // Approvals, and tombstones.
        Right::new(RightScope::System, Resource::new("", "v1", "configmaps"), READ),
        Right::new(RightScope::System, Resource::new("", "v1", "configmaps"), &["create", "patch", "delete"]),
    ]
}
