//! A type that is being synced.

use federation_crds::core::{ApiResource, FederatedTypeConfig, FederatedTypeConfigSpec};
use federation_plan::kinds::Target;
use federation_runtime::{Key, Resource};

use crate::client::resource_of;

#[derive(PartialEq)]
pub struct Type {
    /// That of its FederatedTypeConfig.
    pub name: String,
    pub target: ApiResource,
    pub federated: ApiResource,
}

impl Type {
    pub fn of(spec: FederatedTypeConfigSpec) -> Self {
        Self { name: spec.target_type.qualified_name(), target: spec.target_type, federated: spec.federated_type }
    }

    pub fn resource(&self) -> Resource {
        resource_of(&self.federated)
    }

    pub fn rules(&self) -> Target {
        Target::new(&self.target.group, &self.target.version, &self.target.kind)
    }

    pub fn is_namespace(&self) -> bool {
        self.name == FederatedTypeConfig::NAMESPACES
    }

    /// The key of the copies of the federated object with this key.
    pub fn copy_key(&self, key: &Key) -> Key {
        Key::new(key.namespace().filter(|_| self.target.is_namespaced()), key.name())
    }
}
