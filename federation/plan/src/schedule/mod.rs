//! Which members an object belongs on.
//!
//! [`place`] intersects the object's placement with that of its namespace and with each member's `namespaceSelector`. A
//! [`Split`] of replicas replaces the object's own placement, and a [`Choice`] tells what has left a member out.

mod choice;
mod declared_replicas;
mod namespace;
mod placement;
mod split;
mod spread;

pub(crate) use self::{
    choice::Exclusion,
    declared_replicas::{Declared, DeclaredReplicas},
};
pub use self::{
    choice::{Choice, Placer},
    namespace::{DeclaredNamespace, NamespaceState},
    placement::{NamespacePlacement, Placed, Selection, place},
    split::{ReplicaSchedule, Split, overlay},
    spread::check_spread,
};
