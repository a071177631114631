//! The RBAC objects that grant a controller its rights.

use serde_json::{Value, json};

use crate::framework::{
    configuration::Configuration,
    controller::Descriptor,
    owned::{Owned, RoleKind},
    rights::{EnabledTypes, Right, RightScope},
};

/// A controller's roles, their bindings and its account. The account comes last, so that whoever can sign in has the
/// rights already. Each object has its fields, or `None` if it is not to exist: a controller that is switched off keeps
/// no right.
pub(super) fn objects(
    configuration: &Configuration,
    controller: &Descriptor,
    types: &EnabledTypes,
) -> Vec<(Owned, Option<Value>)> {
    let Some(rights) = controller.rights.map(|rights| rights()) else { return Vec::new() };
    let (namespace, is_confined) = (&configuration.system_namespace, configuration.is_confined());
    let (account, runs) = (Owned::account(namespace, controller.name), configuration.runs(controller.name));
    let kind_for = |right: &Right| match right.scope {
        RightScope::System => RoleKind::Role,
        RightScope::Federated if is_confined => RoleKind::Role,
        RightScope::Federated | RightScope::Cluster => RoleKind::ClusterRole,
    };

    let mut objects = Vec::new();
    for kind in RoleKind::ALL.into_iter().filter(|kind| *kind == RoleKind::Role || !is_confined) {
        let granted = rights.iter().filter(|right| runs && kind_for(right) == kind);
        let rules: Vec<Value> = granted.flat_map(|right| right.rules(types)).collect();
        let [role, binding] = Owned::grant(namespace, controller.name, kind);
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
