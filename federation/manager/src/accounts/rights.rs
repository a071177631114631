//! What a controller's service account may do, and the RBAC objects that grant it.

use federation_runtime::Resource;
use serde_json::{Value, json};

use crate::{configuration::Configuration, registry::Descriptor, static_resources::Owned};

pub(crate) const READ: &[&str] = &["get", "list", "watch"];

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Reach {
    /// The system namespace.
    System,
    /// Every namespace that the installation federates.
    Scope,
    /// Cluster-scoped resources. An installation of scope Namespaced goes without.
    Cluster,
}

pub(crate) struct Right {
    reach: Reach,
    on: Subject,
    subresource: Option<&'static str>,
    verbs: &'static [&'static str],
}

enum Subject {
    Resource(Resource),
    FederatedTypes,
    StatusTypes,
}

/// The types that the FederatedTypeConfigs name.
#[derive(Default)]
pub(super) struct EnabledTypes {
    pub federated: Vec<Resource>,
    pub status: Vec<Resource>,
}

impl Right {
    pub fn new(reach: Reach, resource: Resource, verbs: &'static [&'static str]) -> Self {
        Self { reach, on: Subject::Resource(resource), subresource: None, verbs }
    }

    pub fn on_federated_types(verbs: &'static [&'static str]) -> Self {
        Self { reach: Reach::Scope, on: Subject::FederatedTypes, subresource: None, verbs }
    }

    pub fn on_status_types(verbs: &'static [&'static str]) -> Self {
        Self { reach: Reach::Scope, on: Subject::StatusTypes, subresource: None, verbs }
    }

    pub fn events(reach: Reach) -> Self {
        Self::new(reach, Resource::new("", "v1", "events"), &["create", "patch"])
    }

    pub fn within(self, reach: Reach) -> Self {
        Self { reach, ..self }
    }

    /// The same right on the status subresource instead.
    pub fn status(self) -> Self {
        Self { subresource: Some("status"), ..self }
    }

    fn rules(&self, types: &EnabledTypes) -> Vec<Value> {
        let resources = match &self.on {
            Subject::Resource(resource) => std::slice::from_ref(resource),
            Subject::FederatedTypes => &types.federated,
            Subject::StatusTypes => &types.status,
        };
        let rule = |Resource { group, plural, .. }: &Resource| {
            let name = self.subresource.map_or_else(|| plural.clone(), |part| format!("{plural}/{part}"));
            json!({"apiGroups": [group], "resources": [name], "verbs": self.verbs})
        };
        resources.iter().map(rule).collect()
    }
}

/// Roles, bindings and last the account, so that whoever can sign in has the rights already. Each has its fields, or
/// `None` if it is not to exist: a controller that is switched off keeps no right.
pub(super) fn objects(
    configuration: &Configuration,
    controller: &Descriptor,
    types: &EnabledTypes,
) -> Vec<(Owned, Option<Value>)> {
    let Some(rights) = controller.rights.map(|rights| rights()) else { return Vec::new() };
    let (namespace, is_confined) = (&configuration.system_namespace, configuration.is_confined());
    let (account, runs) = (Owned::account(namespace, controller.name), controller.why_off(configuration).is_none());
    let is_wide = |right: &Right| right.reach == Reach::Cluster || (right.reach == Reach::Scope && !is_confined);

    let mut objects = Vec::new();
    for wide in [false, true].into_iter().filter(|wide| !(*wide && is_confined)) {
        let granted = rights.iter().filter(|right| runs && is_wide(right) == wide);
        let rules: Vec<Value> = granted.flat_map(|right| right.rules(types)).collect();
        let [role, binding] = Owned::grant(namespace, controller.name, wide);
        let bound = json!({
            "roleRef": {"apiGroup": role.resource.group, "kind": role.resource.kind, "name": role.name},
            "subjects": [{"kind": "ServiceAccount", "namespace": namespace, "name": account.name}],
        });
        let exists = !rules.is_empty();
        objects.extend([(role, exists.then(|| json!({"rules": rules}))), (binding, exists.then_some(bound))]);
    }
    objects.push((account, runs.then(|| json!({"automountServiceAccountToken": false}))));
    objects
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::registry::CONTROLLERS;

    fn items(list: &Value) -> &[Value] {
        list.as_array().map_or(&[], Vec::as_slice)
    }

    fn grants(given: &Value, needed: &Value, verb: &Value) -> bool {
        let has = |field: &str, wanted: &Value| items(&given[field]).iter().any(|it| it == wanted || it == "*");
        has("apiGroups", &needed["apiGroups"][0]) && has("resources", &needed["resources"][0]) && has("verbs", verb)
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
                let lists: &[&str] = match right.reach {
                    Reach::System => &["system", "scope"],
                    Reach::Scope => &["scope"],
                    Reach::Cluster => &["cluster"],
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
