//! What the host says of an object's namespace.

use std::sync::Arc;

use federation_crds::federated::FederatedStatus;

use super::{
    choice::{Choice, Exclusion},
    placement::NamespacePlacement,
};
use crate::{common::Cause, fleet::Cluster};

/// A FederatedNamespace, with what its status says of its placement.
#[derive(Clone, Debug)]
pub struct DeclaredNamespace {
    pub uid: String,
    pub generation: i64,
    pub status: FederatedStatus,
    /// Its annotation `kubefed.io/approve`.
    pub approve: Option<Box<str>>,
    /// `None` if its placement is unusable.
    pub choice: Option<Choice>,
}

/// What the host says of the namespace that an object is in. Only `placement` decides where copies go. The other fields
/// are for the review of a removal.
#[derive(Clone, Debug)]
pub struct NamespaceState {
    pub placement: NamespacePlacement,
    /// The FederatedNamespace, unless it is the object itself.
    pub declared: Option<Arc<DeclaredNamespace>>,
    /// When the deletion of the host's Namespace was asked for, as Unix time.
    pub deleted_at: Option<i64>,
    pub protected: bool,
    /// The namespace or its FederatedNamespace is going or gone, and was marked for orphaning.
    pub orphaned: bool,
    /// The FederatedNamespace is marked for orphaning, whether or not it is going.
    pub keeps_copies: bool,
    /// The FederatedNamespace is paused, so that its own placement or deletion takes nothing.
    pub paused: bool,
    /// The FederatedNamespace may be missing only because that CRD was deleted.
    pub type_lost: bool,
}

impl NamespaceState {
    /// The state for an object that is in no namespace.
    pub const NONE: Self = Self::of(NamespacePlacement::Open);

    pub const fn of(placement: NamespacePlacement) -> Self {
        Self {
            placement,
            declared: None,
            deleted_at: None,
            protected: false,
            orphaned: false,
            keeps_copies: false,
            paused: false,
            type_lost: false,
        }
    }

    /// Whether the namespace or its FederatedNamespace is being deleted, or is gone.
    pub fn is_going(&self) -> bool {
        self.deleted_at.is_some() || self.placement == NamespacePlacement::NotFederated
    }

    /// Why the namespace leaves the member, if it does.
    pub(crate) fn departure(&self, member: &Cluster) -> Option<Cause> {
        match self.declared.as_ref().and_then(|declared| declared.choice.as_ref()?.exclusion(member)) {
            _ if self.deleted_at.is_some() => Some(Cause::NamespaceDeletion),
            _ if self.placement == NamespacePlacement::NotFederated => Some(Cause::NamespacePlacement),
            Some(Exclusion::Labels) => Some(Cause::MemberLabels),
            Some(_) => Some(Cause::NamespacePlacement),
            None => self.placement.is_barred_from(member).then_some(Cause::NamespaceSelector),
        }
    }
}
