//! The RBAC objects that grant a controller its rights.

use serde_json::{Value, json};

use crate::framework::{
    configuration::Configuration,
    controller::Descriptor,
    owned::Owned,
    rights::{EnabledTypes, Right, RightScope},
};

/// Roles, bindings and last the account, so that whoever can sign in has the rights already. Each has its fields, or
/// `None` if it is not to exist: a controller that is switched off keeps no right.
pub(super) fn objects(
    configuration: &Configuration,
    controller: &Descriptor,
    types: &EnabledTypes,
) -> Vec<(Owned, Option<Value>)> {
    let Some(rights) = controller.rights.map(|rights| rights()) else { return Vec::new() };
    let (namespace, is_confined) = (&configuration.system_namespace, configuration.is_confined());
    let (account, runs) = (Owned::account(namespace, controller.name), configuration.runs(controller.name));
    let is_wide =
        |right: &Right| right.scope == RightScope::Cluster || (right.scope == RightScope::Federated && !is_confined);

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
