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
pub enum NamespaceRole {
    /// A cluster-scoped type.
    ClusterScoped,
    /// A namespaced type, in an installation of this scope.
    Namespaced(Scope),
    /// The type Namespace, whose federated objects are the FederatedNamespaces themselves.
    Namespace,
}

impl NamespaceRole {
    pub fn of(target: &ApiResource, scope: Scope) -> Self {
        match target.is_namespaced() {
            true => Self::Namespaced(scope),
            false if Target::new(&target.group, &target.version, &target.kind).is_namespace() => Self::Namespace,
            false => Self::ClusterScoped,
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
    pub(crate) fn placement(&self, labels: NamespaceLabels) -> NamespacePlacement {
        self.federated.placement.clone().labelled(labels)
    }
}

/// The state of a namespace from fresh reads. `namespace` must be read after `declaration`, because its marks are set
/// before the FederatedNamespace goes.
pub fn namespace_state(role: NamespaceRole, declaration: Option<&Declaration>, namespace: &Meta) -> NamespaceState {
    let labels = || Some(Arc::new(namespace.labels.clone()));
    let mut state = NamespaceState { deleted_at: deleted_at(namespace), ..NamespaceState::NONE };
    match role {
        NamespaceRole::ClusterScoped => {}
        NamespaceRole::Namespace => state.placement = NamespacePlacement::Itself(labels()),
        NamespaceRole::Namespaced(scope) => {
            let marks = declaration.map_or_else(|| Marks::on(namespace), |it| it.federated.marks);
            let placement = declaration.map_or(NamespacePlacement::NotFederated, |it| it.placement(labels()));
            state.placement = placement.in_scope(scope);
            (state.declared, state.protected) = (declaration.map(|it| it.declared.clone()), marks.protect);
            state.orphaned = marks.orphan && state.is_going();
            (state.keeps_copies, state.paused) = (marks.orphan, declaration.is_some_and(|it| it.federated.is_paused));
        }
    }
    state
}
