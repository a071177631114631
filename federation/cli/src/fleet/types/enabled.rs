//! A type that is being synced.

use federation_crds::core::{ApiResource, FederatedTypeConfig, FederatedTypeConfigSpec};
use federation_plan::kinds::Target;
use federation_runtime::{Key, Resource};

use crate::client::resource_of;

/// A federated type, and the target type of its copies.
#[derive(PartialEq)]
pub struct EnabledType {
    /// The name of its FederatedTypeConfig.
    pub name: String,
    pub target: ApiResource,
    pub federated: ApiResource,
}

/// A federated object of any type. Ids sort by namespace and name first.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct ObjectId {
    pub key: Key,
    /// The name of its [`EnabledType`].
    pub type_name: String,
}

impl EnabledType {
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

    /// Names one federated object of this type among those of all types.
    pub fn id(&self, key: &Key) -> ObjectId {
        ObjectId { key: key.clone(), type_name: self.name.clone() }
    }

    /// The key of the federated object that a copy comes from. A FederatedNamespace lives in the namespace of its name.
    pub fn federated_key(&self, namespace: Option<&str>, name: &str) -> Key {
        Key::new(if self.is_namespace() { Some(name) } else { namespace }, name)
    }

    /// The key of the copies of the federated object with this key.
    pub fn copy_key(&self, key: &Key) -> Key {
        Key::new(key.namespace().filter(|_| self.target.is_namespaced()), key.name())
    }
}
