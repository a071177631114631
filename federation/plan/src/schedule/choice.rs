//! An object's placement together with its past, which tells what has left a member out.

use std::collections::BTreeSet;

use federation_crds::federated::FederatedStatus;

use super::placement::Selection;
use crate::{
    common::{Problem, Selector},
    fleet::Cluster,
    source::{Spec, has_placement},
};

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
pub(crate) enum Exclusion {
    Owner,
    Labels,
    Scheduler,
}

impl Choice {
    /// The choice that `spec` makes, which has any preference's split in it. `status` supplies the past.
    pub fn of(spec: &Spec, placer: Placer, status: &FederatedStatus, generation: i64) -> Result<Self, Problem> {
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

    /// What leaves the member out, if anything does. Where both the selector and the labels have changed, it was the
    /// labels unless the old selector still matches.
    pub(crate) fn exclusion(&self, member: &Cluster) -> Option<Exclusion> {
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
