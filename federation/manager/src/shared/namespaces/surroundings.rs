//! What a fresh read of a namespace means for the removal of a copy.

use std::sync::Arc;

use federation_crds::core::{ApiResource, Scope};
use federation_plan::{
    fleet::NamespaceLabels,
    inventory::decode_status,
    kinds::Target,
    schedule::{Choice, DeclaredNamespace, NamespacePlacement, NamespaceState, Placer},
    source::decode_spec,
};
use federation_runtime::{Meta, controller::reflector::Parts};

use super::{FederatedNamespace, Marks};
use crate::shared::federated::{deleted_at, options_of};

/// How a type's objects relate to FederatedNamespaces.
#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    /// A cluster-scoped type.
    Ungated,
    /// A namespaced type, in an installation of this scope.
    Gated(Scope),
    Itself,
}

impl Role {
    pub fn of(target: &ApiResource, scope: Scope) -> Self {
        match target.is_namespaced() {
            true => Self::Gated(scope),
            false if Target::new(&target.group, &target.version, &target.kind).is_namespace() => Self::Itself,
            false => Self::Ungated,
        }
    }
}

/// A FederatedNamespace, as it was read afresh.
pub struct Declaration {
    federated: FederatedNamespace,
    pub(crate) declared: Arc<DeclaredNamespace>,
}

impl Declaration {
    pub fn decode(meta: Meta, object: &[u8]) -> Self {
        let (parts, options, generation) = (Parts::of(object), options_of(&meta), meta.generation);
        let status = decode_status(parts.status().unwrap_or_default());
        let choice = decode_spec(parts.spec()).and_then(|spec| Choice::of(&spec, Placer::Owner, &status, generation));
        // Whoever deletes a FederatedNamespace means every member, whatever its placement says.
        let choice = choice.ok().filter(|_| !meta.is_deleting());
        let declared =
            DeclaredNamespace { uid: meta.uid.clone(), generation, status, approve: options.approve, choice };
        Self { declared: declared.into(), federated: FederatedNamespace::decode(meta, object) }
    }

    /// Where it places a namespace that has these labels on the host.
    pub(crate) fn gate(&self, labels: NamespaceLabels) -> NamespacePlacement {
        self.federated.gate.clone().labelled(labels)
    }
}

/// `namespace` is to be read second, because its marks are set before the FederatedNamespace goes.
pub fn surroundings(role: Role, declaration: Option<&Declaration>, namespace: &Meta) -> NamespaceState {
    let labels = || Some(Arc::new(namespace.labels.clone()));
    let mut around = NamespaceState { deleted_at: deleted_at(namespace), ..NamespaceState::NONE };
    match role {
        Role::Ungated => {}
        Role::Itself => around.placement = NamespacePlacement::Itself(labels()),
        Role::Gated(scope) => {
            let marks = declaration.map_or_else(|| Marks::on(namespace), |it| it.federated.marks);
            let gate = declaration.map_or(NamespacePlacement::NotFederated, |it| it.gate(labels()));
            around.placement = gate.in_scope(scope);
            (around.declared, around.protected) = (declaration.map(|it| it.declared.clone()), marks.protect);
            around.orphaned = marks.orphan && around.is_going();
            (around.keeps_copies, around.paused) = (marks.orphan, declaration.is_some_and(|it| it.federated.is_paused));
        }
    }
    around
}
