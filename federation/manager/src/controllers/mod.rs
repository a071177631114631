//! The named controllers. None imports another: what they share is in [`crate::shared`].
//!
//! To add one, give it a module with a [`Descriptor`], and enter that in [`CONTROLLERS`]. Its flags, service account,
//! conditions, entry in the KubeFedConfig's status and removal by `uninstall` all follow from the descriptor.

mod accounts;
mod agents;
mod certificates;
mod clusters;
mod credentials;
mod garbage;
mod operator_status;
mod replicas;
mod resource_sync;
mod rollouts;
pub mod static_resources;
mod types;
mod webhook;

use crate::framework::{
    controller::Descriptor,
    owned::{Owned, RoleKind},
};

/// In the order in which they start.
pub(crate) static CONTROLLERS: &[Descriptor] = &[
    credentials::CONTROLLER,
    accounts::CONTROLLER,
    clusters::CONTROLLER,
    replicas::CONTROLLER,
    rollouts::CONTROLLER,
    types::CONTROLLER,
    resource_sync::CONTROLLER,
    garbage::CONTROLLER,
    certificates::CONTROLLER,
    agents::CONTROLLER,
    webhook::CONTROLLER,
    static_resources::CONTROLLER,
    operator_status::CONTROLLER,
];

/// Every object that a manager in this system namespace may have made for itself, in the order in which to remove them.
pub fn owned_objects(system_namespace: &str) -> Vec<Owned> {
    let mut objects: Vec<_> =
        CONTROLLERS.iter().rev().flat_map(|controller| (controller.owns)(system_namespace)).collect();
    // The webhook configuration goes first, so that the API server does not call a Service that is gone.
    objects.sort_by_key(|object| object.collection() != Owned::webhooks(system_namespace).collection());
    for Descriptor { name, .. } in CONTROLLERS.iter().filter(|controller| controller.rights.is_some()) {
        objects.extend(RoleKind::ALL.into_iter().flat_map(|kind| Owned::grant(system_namespace, name, kind)));
        objects.push(Owned::account(system_namespace, name));
    }
    objects
}

#[cfg(test)]
mod tests {
    use federation_runtime::Resource;
    use serde_json::{Value, json};

    use super::*;
    use crate::framework::{
        controller::Requirement,
        rights::{EnabledTypes, RightScope},
    };

    fn items(list: &Value) -> &[Value] {
        list.as_array().map_or(&[], Vec::as_slice)
    }

    fn grants(given: &Value, needed: &Value, verb: &Value) -> bool {
        let has = |field: &str, wanted: &Value| items(&given[field]).iter().any(|it| it == wanted || it == "*");
        has("apiGroups", &needed["apiGroups"][0]) && has("resources", &needed["resources"][0]) && has("verbs", verb)
    }

    #[test]
    fn a_controller_requires_only_controllers_that_exist() {
        for requirement in CONTROLLERS.iter().flat_map(|controller| controller.requires) {
            if let Requirement::Controller(name) = requirement {
                assert!(CONTROLLERS.iter().any(|controller| controller.name == *name), "{name}");
            }
        }
    }

    #[test]
    fn the_chart_grants_every_right_of_every_controller() {
        let chart: Value = serde_saphyr::from_str(include_str!("../../../../config/chart/base/rights.yaml")).unwrap();
        let on_types =
            json!({"scope": [{"apiGroups": ["types.kubefed.io"], "resources": ["*"], "verbs": chart["typeVerbs"]}]});
        let types = EnabledTypes {
            federated: vec![Resource::new("types.kubefed.io", "v1beta1", "federatedwidgets")],
            status: vec![Resource::new("core.kubefed.io", "v1alpha1", "federatedservicestatuses")],
        };
        for controller in CONTROLLERS {
            let mut purposes = vec![&chart["always"], &chart["tlsPort"], &on_types];
            purposes.extend((controller.name == "resource-sync").then_some(&chart["resourceSync"]));
            for right in controller.rights.map_or_else(Vec::new, |rights| rights()) {
                let lists: &[&str] = match right.scope {
                    RightScope::System => &["system", "scope"],
                    RightScope::Federated => &["scope"],
                    RightScope::Cluster => &["cluster"],
                };
                let given = || purposes.iter().flat_map(|purpose| lists.iter().flat_map(|list| items(&purpose[list])));
                for needed in right.rules(&types) {
                    let is_given = |verb| given().any(|rule| grants(rule, &needed, verb));
                    let (name, list) = (controller.name, lists[0]);
                    assert!(
                        items(&needed["verbs"]).iter().all(is_given),
                        "{name} needs {needed}: add it under {list} in config/chart/base/rights.yaml"
                    );
                }
            }
        }
    }
}
