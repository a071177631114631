//! The kinds of slip, and the message for each.

use crate::{
    common::Cause,
    fleet::{Cluster, UnknownName},
};

/// An edit that looks like a mistake.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Slip {
    /// The placement has a new name that points at nothing.
    PlacementName(UnknownName),
    /// The selector was edited, and matches no member although each of its labels exists.
    NoMatch,
    NoPlacement,
    /// An override has a new name that points at nothing.
    OverrideName(UnknownName),
    /// An override lacks whom it is for, its operations or a value, as when the server has pruned a misspelt field.
    IncompleteOverride,
    NoTemplate,
    /// The ReplicaSchedulingPreference has gone that gave the member these replicas.
    PreferenceGone {
        replicas: u32,
    },
}

impl Slip {
    /// The cause for which the guard holds what the slip would do.
    pub fn cause(&self) -> Cause {
        match self {
            Self::PlacementName(_) | Self::NoMatch | Self::OverrideName(_) => Cause::UnknownName,
            Self::NoPlacement | Self::IncompleteOverride | Self::NoTemplate => Cause::MissingField,
            Self::PreferenceGone { .. } => Cause::PreferenceDeleted,
        }
    }

    /// The mistake and how to correct it. Among equally near names, that of the `affected` member is suggested.
    pub fn describe(&self, affected: &Cluster, members: &[&Cluster]) -> String {
        let describe = |name: &UnknownName| name.describe([affected].into_iter().chain(members.iter().copied()));
        match self {
            Self::PlacementName(name) => format!("spec.placement may be mistyped: {}", describe(name)),
            Self::NoMatch => {
                "spec.placement.clusterSelector matches no member; only `clusters: []` says nowhere".into()
            }
            Self::NoPlacement => {
                "spec.placement has neither clusters nor clusterSelector; only `clusters: []` says nowhere".into()
            }
            Self::OverrideName(name) => format!("spec.overrides may be mistyped: {}", describe(name)),
            Self::IncompleteOverride => {
                "spec.overrides lacks a value, clusterOverrides, or whom an entry is for; only `op: remove` drops a field".into()
            }
            Self::NoTemplate => "spec.template is missing; only `template: {}` says empty".into(),
            Self::PreferenceGone { replicas } => format!(
                "only a ReplicaSchedulingPreference, which has gone, gave the member its {replicas} replicas; restore \
                 it, or write them into the spec"
            ),
        }
    }

    /// What the member would lose if it kept its copy and the slip were followed.
    pub(crate) fn loss(&self) -> &'static str {
        match self {
            Self::NoTemplate => "the copy would be emptied",
            Self::PreferenceGone { .. } => "the copy would be scaled in",
            Self::IncompleteOverride => "the copy would lose a value",
            _ => "the copy would lose overrides",
        }
    }
}
