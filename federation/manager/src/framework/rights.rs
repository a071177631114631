//! What a controller's service account may do.

use federation_runtime::Resource;
use serde_json::{Value, json};

pub(crate) const READ: &[&str] = &["get", "list", "watch"];

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum RightScope {
    /// The system namespace.
    System,
    /// Every namespace that the installation federates.
    Federated,
    /// Cluster-scoped resources. An installation of scope Namespaced goes without.
    Cluster,
}

pub(crate) struct Right {
    pub scope: RightScope,
    on: Resources,
    subresource: Option<&'static str>,
    verbs: &'static [&'static str],
}

enum Resources {
    One(Resource),
    FederatedTypes,
    StatusTypes,
}

/// The types that the FederatedTypeConfigs name.
#[derive(Default)]
pub(crate) struct EnabledTypes {
    pub federated: Vec<Resource>,
    pub status: Vec<Resource>,
}

impl Right {
    pub fn new(scope: RightScope, resource: Resource, verbs: &'static [&'static str]) -> Self {
        Self { scope, on: Resources::One(resource), subresource: None, verbs }
    }

    pub fn on_federated_types(verbs: &'static [&'static str]) -> Self {
        Self { scope: RightScope::Federated, on: Resources::FederatedTypes, subresource: None, verbs }
    }

    pub fn on_status_types(verbs: &'static [&'static str]) -> Self {
        Self { scope: RightScope::Federated, on: Resources::StatusTypes, subresource: None, verbs }
    }

    pub fn events(scope: RightScope) -> Self {
        Self::new(scope, Resource::new("", "v1", "events"), &["create", "patch"])
    }

    pub fn within(self, scope: RightScope) -> Self {
        Self { scope, ..self }
    }

    /// The same right on the status subresource instead.
    pub fn status(self) -> Self {
        Self { subresource: Some("status"), ..self }
    }

    pub fn rules(&self, types: &EnabledTypes) -> Vec<Value> {
        let resources = match &self.on {
            Resources::One(resource) => std::slice::from_ref(resource),
            Resources::FederatedTypes => &types.federated,
            Resources::StatusTypes => &types.status,
        };
        let rule = |Resource { group, plural, .. }: &Resource| {
            let name = self.subresource.map_or_else(|| plural.clone(), |part| format!("{plural}/{part}"));
            json!({"apiGroups": [group], "resources": [name], "verbs": self.verbs})
        };
        resources.iter().map(rule).collect()
    }
}
