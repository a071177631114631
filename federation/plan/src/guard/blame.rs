//! Whether a copy goes because its owner said so, or for a cause that can take many at once.

use std::{collections::BTreeSet, sync::Arc};

use federation_crds::federated::{FederatedSpec, FederatedStatus};

use super::{Cause, HeldObject};
use crate::{Cluster, NamespacePlacement, Problem, Selection, Selector, slip::has_placement};

/// Who chooses an object's members.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Placer {
    Owner,
    /// A ReplicaSchedulingPreference, which may keep to the object's selector.
    Preference {
        follows_selector: bool,
    },
}

/// A placement, and enough of its past to tell why it leaves a member out.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Choice {
    selection: Selection,
    placer: Placer,
    is_declared: bool,
    past: Past,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Past {
    Scheduled { within: Option<Selector> },
    Declared { edit: Edit, unplaced: BTreeSet<String> },
}

/// What status says of the placement before this generation.
#[derive(Clone, Debug, PartialEq, Eq)]
enum Edit {
    NoneKnown,
    FromNames,
    FromSelector(Selector),
}

/// What leaves a member out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Exclusion {
    Owner,
    Labels,
    Scheduler,
}

impl Choice {
    /// `spec` has any preference's split in it.
    pub fn of(
        spec: &FederatedSpec,
        placer: Placer,
        status: &FederatedStatus,
        generation: i64,
    ) -> Result<Self, Problem> {
        let past = match placer {
            Placer::Preference { follows_selector } => {
                let selector = spec.placement.as_ref().and_then(|placement| placement.cluster_selector.as_ref());
                Past::Scheduled {
                    within: selector.filter(|_| follows_selector).and_then(|it| Selector::parse(it).ok()),
                }
            }
            Placer::Owner => {
                let is_edited = status.observed_generation.is_some_and(|observed| (1..generation).contains(&observed));
                let edit = match &status.selected_by {
                    Some(json) => Selector::from_json(json).map_or(Edit::NoneKnown, Edit::FromSelector),
                    None if is_edited => Edit::FromNames,
                    None => Edit::NoneKnown,
                };
                let unplaced = status.clusters.iter().filter(|entry| entry.unplaced);
                Past::Declared { edit, unplaced: unplaced.map(|entry| entry.name.clone()).collect() }
            }
        };
        Ok(Self { selection: Selection::of(spec)?, placer, is_declared: has_placement(spec), past })
    }

    pub fn selection(&self) -> &Selection {
        &self.selection
    }

    pub fn placer(&self) -> Placer {
        self.placer
    }

    /// Whether the spec has a list of members or a selector at all.
    pub(crate) fn is_declared(&self) -> bool {
        self.is_declared
    }

    /// Whether an edit of the placement, and no change of labels, has left the member out.
    pub(crate) fn has_unplaced(&self, member: &Cluster) -> bool {
        self.exclusion(member) == Some(Exclusion::Owner)
    }

    /// Where both a selector and the labels have changed, it was the labels unless the old selector still matches.
    fn exclusion(&self, member: &Cluster) -> Option<Exclusion> {
        Some(match (&self.selection, &self.past) {
            _ if self.selection.includes(member) => return None,
            (_, Past::Scheduled { within: Some(selector) }) if !selector.matches(&member.labels) => Exclusion::Labels,
            (_, Past::Scheduled { .. }) => Exclusion::Scheduler,
            (Selection::Named(_), _) | (_, Past::Declared { edit: Edit::FromNames, .. }) => Exclusion::Owner,
            (_, Past::Declared { edit: Edit::FromSelector(old), .. }) if old.matches(&member.labels) => {
                Exclusion::Owner
            }
            (_, Past::Declared { unplaced, .. }) if unplaced.contains(&*member.name) => Exclusion::Owner,
            _ => Exclusion::Labels,
        })
    }
}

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

impl DeclaredNamespace {
    pub(crate) fn held(&self) -> HeldObject<'_> {
        let Self { uid, generation, status, approve, .. } = self;
        HeldObject { uid, generation: *generation, status, approve: approve.as_deref() }
    }
}

/// What the host says of the namespace that an object is in. Only `placement` decides where copies go. The rest is for judging
/// a removal.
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

/// The indirect cause that takes an object's copy from a member, if there is one. An object that is being deleted has
/// no `choice`.
pub(crate) fn indirect_cause(choice: Option<&Choice>, around: &NamespaceState, member: &Cluster) -> Option<Cause> {
    let Some(choice) = choice else { return around.deleted_at.map(|_| Cause::NamespaceDeletion) };
    match (choice.exclusion(member), around.departure(member)) {
        (Some(Exclusion::Owner), _) if around.deleted_at.is_none() => None,
        (Some(Exclusion::Labels), None) => Some(Cause::MemberLabels),
        (_, departure) => departure,
    }
}
