//! The inputs of a plan.

use std::sync::Arc;

use crate::{
    common::Problem,
    fleet::Cluster,
    guard::{Approvals, HeldObject},
    inventory::Inventory,
    kinds::Target,
    rollout::{RevisionAssignments, Selected, TombstoneState},
    schedule::{NamespaceState, ReplicaSchedule},
    source::Options,
};

/// One federated object. It has no `Debug`, because its spec may contain a Secret.
#[derive(Clone, Copy)]
pub struct Source<'a> {
    /// The type of its copies.
    pub target: &'a Target,
    /// The object's own kind, such as `FederatedDeployment`.
    pub kind: &'a str,
    pub namespace: Option<&'a str>,
    pub name: &'a str,
    pub uid: &'a str,
    /// When its deletion was asked for, as Unix time.
    pub deleted_at: Option<i64>,
    /// Set if the object is gone from the host, and only its tombstone is left. Its templates are then in its policy's
    /// revisions, and `spec` has only the rest.
    pub tombstone: Option<TombstoneState>,
    /// Its spec as JSON.
    pub spec: &'a str,
    pub options: &'a Options,
}

/// Everything outside the object that decides where it goes.
#[derive(Clone, Copy)]
pub struct World<'a> {
    /// Every member, sorted by name.
    pub members: &'a [&'a Cluster],
    pub system_namespace: &'a str,
    /// What the object's namespace and its FederatedNamespace say.
    pub namespace: &'a NamespaceState,
    /// The object's FederatedNamespace has yet to get our finalizer. Until then it could be orphaned and gone unseen.
    pub awaits_namespace_finalizer: bool,
    /// What the ReplicaSchedulingPreference with the object's name has decided.
    pub schedule: Option<&'a ReplicaSchedule>,
    /// The RolloutPolicy that selects the object. Without one, every member is planned at the declared spec.
    pub rollout: Option<Rollout<'a>>,
    /// It is known that no RolloutPolicy selects the object.
    pub is_unselected: bool,
    pub approvals: &'a Approvals,
    /// The member that `unjoin --purge` empties.
    pub purged: Option<&'a Arc<str>>,
}

/// An object's place in the RolloutPolicy that selects it.
#[derive(Clone, Copy)]
pub struct Rollout<'a> {
    /// Which revision each member is given, or why the policy cannot say.
    pub assignments: &'a Result<Arc<RevisionAssignments>, Problem>,
    pub object: &'a Selected,
}

impl<'a> World<'a> {
    /// A world with only members and a namespace: no preference, policy or approval.
    pub fn new(members: &'a [&'a Cluster], system_namespace: &'a str, namespace: &'a NamespaceState) -> Self {
        let approvals = Approvals::none();
        Self {
            members,
            system_namespace,
            namespace,
            awaits_namespace_finalizer: false,
            schedule: None,
            rollout: None,
            is_unselected: false,
            approvals,
            purged: None,
        }
    }
}

impl<'a> Source<'a> {
    /// The namespace of its copies. A FederatedNamespace is in a namespace, and its copies are not.
    pub fn copy_namespace(&self) -> Option<&'a str> {
        self.namespace.filter(|_| !self.target.is_namespace())
    }

    /// Whether it is a FederatedNamespace that is misnamed, or is of a namespace that every cluster has for itself.
    pub fn has_no_copies(&self, system_namespace: &str) -> bool {
        let is_built_in = ["default", "kube-public", "kube-system", system_namespace].contains(&self.name);
        self.target.is_namespace() && (is_built_in || self.is_misnamed())
    }

    pub(super) fn is_misnamed(&self) -> bool {
        self.target.is_namespace() && self.namespace != Some(self.name)
    }

    pub(super) fn held(&self, Inventory { status, generation, .. }: Inventory<'a>) -> HeldObject<'a> {
        HeldObject { uid: self.uid, generation, status, approve: self.options.approve.as_deref() }
    }
}
