//! Where a type keeps its number of replicas.

use federation_crds::core::ApiResource;

use crate::{
    json::{Value, escape},
    kinds::is_built_in,
};

const BUILT_IN: [(&str, &str); 4] =
    [("", "replicationcontrollers"), ("apps", "deployments"), ("apps", "replicasets"), ("apps", "statefulsets")];

/// What the name of a type tells about its scale subresource.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scaling {
    At(&'static str),
    /// Its CRD tells, if it has one.
    AsDefined,
    Never,
}

impl Scaling {
    /// Whether a preference has any say over the objects of this type.
    pub fn may_apply_to(type_: &ApiResource) -> bool {
        type_.is_namespaced() && Self::of(&type_.group, &type_.plural_name) != Self::Never
    }

    pub fn of(group: &str, plural: &str) -> Self {
        if BUILT_IN.contains(&(group, plural)) {
            Self::At("/spec/replicas")
        } else if is_built_in(group) {
            // Otherwise a preference could freeze a policy or a role binding that its author has no right to change.
            Self::Never
        } else {
            Self::AsDefined
        }
    }
}

/// The JSON Pointer that the scale subresource of a CRD writes to, if this version has one.
pub fn replicas_path_in(definition: &Value, version: &str) -> Option<String> {
    let version = definition["spec"]["versions"].as_array()?.iter().find(|each| each["name"] == version)?;
    let dotted = version["subresources"]["scale"]["specReplicasPath"].as_str()?;
    Some(escape(dotted).replace('.', "/"))
}
