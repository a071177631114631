//! The objects that give a ServiceAccount its rights.

use federation_crds::core::Scope;
use k8s_openapi::api::rbac::v1::{ClusterRole, ClusterRoleBinding, Role, RoleBinding};
use serde_json::{Value, json};

use crate::client::{NewObject, ObjectRef};

/// A role for `scope`, and its binding to the ServiceAccount `account` in `namespace`.
pub fn grant(namespace: &str, account: &str, scope: Scope, name: &str, rules: &[Value]) -> [NewObject; 2] {
    let (role, binding) = match scope {
        Scope::Cluster => {
            (ObjectRef::cluster_scoped::<ClusterRole>(name), ObjectRef::cluster_scoped::<ClusterRoleBinding>(name))
        }
        Scope::Namespaced => {
            (ObjectRef::namespaced::<Role>(namespace, name), ObjectRef::namespaced::<RoleBinding>(namespace, name))
        }
    };
    let bound = json!({
        "roleRef": {"apiGroup": role.resource.group, "kind": role.kind, "name": name},
        "subjects": [{"kind": "ServiceAccount", "namespace": namespace, "name": account}],
    });
    [role.with(json!({"rules": rules})), binding.with(bound)]
}
