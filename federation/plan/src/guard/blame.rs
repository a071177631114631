//! Whether a copy goes because its owner said so, or for a cause that can take many at once.

use std::{collections::BTreeSet, sync::Arc};

use federation_crds::federated::{FederatedSpec, FederatedStatus};

use super::Cause;
use crate::{Member, NamespaceGate, Problem, Selection, Selector};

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
                    Some(json) => {
                        let selector = serde_json::from_str(json).ok().and_then(|it| Selector::parse(&it).ok());
                        selector.map_or(Edit::NoneKnown, Edit::FromSelector)
                    }
                    None if is_edited => Edit::FromNames,
                    None => Edit::NoneKnown,
                };
                let unplaced = status.clusters.iter().filter(|entry| entry.unplaced);
                Past::Declared { edit, unplaced: unplaced.map(|entry| entry.name.clone()).collect() }
            }
        };
        Ok(Self { selection: Selection::of(spec)?, past })
    }

    pub fn selection(&self) -> &Selection {
        &self.selection
    }

    /// Whether an edit of the selector, and no change of labels, has left the member out.
    pub fn has_unplaced(&self, member: &Member) -> bool {
        matches!(self.selection, Selection::Matching(_)) && self.exclusion(member) == Some(Exclusion::Owner)
    }

    /// Where both a selector and the labels have changed, it was the labels unless the old selector still matches.
    fn exclusion(&self, member: &Member) -> Option<Exclusion> {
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

/// What the host says of the namespace that an object is in.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Surroundings {
    pub gate: NamespaceGate,
    /// That of the FederatedNamespace, unless it is unusable or is the object itself.
    pub choice: Option<Arc<Choice>>,
    /// The host's Namespace is being deleted.
    pub deleting: bool,
    pub protected: bool,
    /// The FederatedNamespace may be missing only because that CRD was deleted.
    pub type_lost: bool,
}

impl Surroundings {
    pub const NONE: Self =
        Self { gate: NamespaceGate::Open, choice: None, deleting: false, protected: false, type_lost: false };

    /// Why the namespace leaves the member, if it does.
    pub(super) fn departure(&self, member: &Member) -> Option<Cause> {
        match self.choice.as_ref().and_then(|choice| choice.exclusion(member)) {
            _ if self.deleting => Some(Cause::NamespaceDeletion),
            _ if self.gate == NamespaceGate::NotFederated => Some(Cause::NamespacePlacement),
            Some(Exclusion::Labels) => Some(Cause::MemberLabels),
            Some(_) => Some(Cause::NamespacePlacement),
            None => self.gate.is_barred_from(member).then_some(Cause::NamespaceSelector),
        }
    }
}

/// The indirect cause that takes an object's copy from a member, if there is one. An object that is being deleted has
/// no `choice`.
pub fn indirect_cause(choice: Option<&Choice>, around: &Surroundings, member: &Member) -> Option<Cause> {
    let Some(choice) = choice else { return around.deleting.then_some(Cause::NamespaceDeletion) };
    match (choice.exclusion(member), around.departure(member)) {
        (Some(Exclusion::Owner), _) if !around.deleting => None,
        (Some(Exclusion::Labels), None) => Some(Cause::MemberLabels),
        (_, departure) => departure,
    }
}
