//! What a fresh read of a namespace means for the removal of a copy.

use std::sync::Arc;

use federation_plan::{
    NamespaceGate, Target, decode_spec,
    guard::{Choice, Placer, Surroundings},
    ledger::decode_status,
};
use federation_runtime::{Meta, store::Parts};

use super::{FederatedNamespace, Marks};

/// How a type's objects relate to FederatedNamespaces.
#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    /// A cluster-scoped type, or any in scope Namespaced.
    Ungated,
    Gated,
    Itself,
}

impl Role {
    pub fn of(target: &Target, is_gated: bool) -> Self {
        match (target.is_namespace(), is_gated) {
            (true, _) => Self::Itself,
            (_, true) => Self::Gated,
            _ => Self::Ungated,
        }
    }
}

/// A FederatedNamespace, with what its status says of its placement.
pub struct Declaration {
    federated: FederatedNamespace,
    choice: Option<Arc<Choice>>,
}

impl Declaration {
    pub fn decode(meta: Meta, object: &[u8]) -> Self {
        let parts = Parts::of(object);
        let status = decode_status(parts.status().unwrap_or_default());
        let choice =
            decode_spec(parts.spec()).and_then(|spec| Choice::of(&spec, Placer::Owner, &status, meta.generation));
        Self { choice: choice.ok().map(Arc::new), federated: FederatedNamespace::decode(meta, object) }
    }
}

pub struct Standing {
    pub around: Surroundings,
    /// The namespace or its FederatedNamespace is going or gone, and was marked for orphaning.
    pub orphaned: bool,
}

impl Standing {
    /// `namespace` is to be read second, because its marks are set before the FederatedNamespace goes.
    pub fn of(role: Role, declared: Option<&Declaration>, namespace: &Meta) -> Self {
        let labels = || Some(Arc::new(namespace.labels.clone()));
        let mut around = Surroundings { deleting: namespace.is_deleting(), ..Surroundings::NONE };
        let mut orphaned = false;
        match role {
            Role::Ungated => {}
            Role::Itself => around.gate = NamespaceGate::Itself(labels()),
            Role::Gated => {
                let marks = declared.map_or_else(|| Marks::on(namespace), |it| it.federated.marks);
                around.gate = declared.map_or(NamespaceGate::NotFederated, |it| it.federated.labelled(labels()).gate);
                (around.choice, around.protected) = (declared.and_then(|it| it.choice.clone()), marks.protect);
                orphaned = marks.orphan && (around.deleting || around.gate == NamespaceGate::NotFederated);
            }
        }
        Self { around, orphaned }
    }
}
