//! What a controller's service account may do, and the RBAC objects that grant it.

use federation_runtime::{Key, Resource};
use serde_json::{Value, json};

const RBAC: &str = "rbac.authorization.k8s.io";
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

pub(super) fn account_key(namespace: &str, controller: &str) -> Key {
    Key::new(Some(namespace), &format!("federation-{controller}"))
}

pub(super) fn service_accounts() -> Resource {
    Resource::new("", "v1", "serviceaccounts")
}

/// Roles, bindings and last the account, so that whoever can sign in has the rights already.
pub(super) fn objects(
    namespace: &str,
    is_confined: bool,
    controller: &str,
    rights: &[Right],
    types: &EnabledTypes,
) -> Vec<(Resource, Key, Value)> {
    let account = account_key(namespace, controller);
    let object = |resource: Resource, kind: &str, key: &Key, mut fields: Value| {
        fields["apiVersion"] = resource.api_version().into();
        fields["kind"] = kind.into();
        fields["metadata"] =
            json!({"name": key.name(), "labels": {federation_crds::marks::INSTALLATION_LABEL: namespace}});
        (resource, key.clone(), fields)
    };
    let is_local = |right: &&Right| right.reach == Reach::System || (right.reach == Reach::Scope && is_confined);
    let (local, wide): (Vec<_>, Vec<_>) = rights.iter().partition(is_local);
    let wide_key = Key::new(None, &format!("federation:{namespace}:{controller}"));
    let roles = [("Role", &account, local), ("ClusterRole", &wide_key, if is_confined { Vec::new() } else { wide })];

    let mut objects = Vec::new();
    for (kind, key, rights) in roles.into_iter().filter(|(.., rights)| !rights.is_empty()) {
        let rules: Vec<Value> = rights.iter().flat_map(|right| right.rules(types)).collect();
        let resource = |suffix| Resource::new(RBAC, "v1", &format!("{}{suffix}", kind.to_lowercase()));
        objects.push(object(resource("s"), kind, key, json!({"rules": Some(rules).filter(|rules| !rules.is_empty())})));
        let binding = json!({
            "roleRef": {"apiGroup": RBAC, "kind": kind, "name": key.name()},
            "subjects": [{"kind": "ServiceAccount", "namespace": namespace, "name": account.name()}],
        });
        objects.push(object(resource("bindings"), &format!("{kind}Binding"), key, binding));
    }
    objects.push(object(
        service_accounts(),
        "ServiceAccount",
        &account,
        json!({"automountServiceAccountToken": false}),
    ));
    objects
}
