//! The answer to a dry run of a desired state.

use federation_plan::{Problem, json::Value};
use serde::{Deserialize, Serialize};

/// What a desired state would do to one copy.
///
/// It crosses the link as JSON, so its field names are protocol. A Secret's values are masked before it is made.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct DryRunResult {
    pub effect: Effect,
    pub before: Option<Value>,
    pub after: Option<Value>,
    pub message: Option<String>,
    /// The names of the causes, for [`Effect::Held`].
    pub causes: Vec<String>,
    /// For [`Effect::Create`]: the member does not have the namespace yet.
    pub lacks_namespace: bool,
    /// With [`Effect::Unchanged`], `None` comes only from an agent that is too old to look for such fields.
    pub extras: Option<ExtraFields>,
}

/// The paths of a copy's fields that its manifest lacks, and that are no defaults.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default)]
pub struct ExtraFields {
    /// Fields that the member has added, and that stay.
    pub foreign: Vec<String>,
    /// Foreign fields that may come from an earlier template, which an earlier version of ours failed to remove.
    pub doubtful: Vec<String>,
    /// Fields that an earlier version of ours has left, and that the next edit removes.
    pub leftover: Vec<String>,
}

/// The kind of change in a [`DryRunResult`]. The variants' serialised names are protocol.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Effect {
    #[default]
    Unchanged,
    Create,
    /// An object of the member's own becomes a copy.
    Adopt,
    Change,
    /// The copy is deleted and created again.
    Replace,
    Remove,
    /// The copy stays, without our marks.
    #[serde(rename = "Release")]
    Orphan,
    /// The change would wait for an approval.
    Held,
    /// A pause, or somebody else's object, is in the way.
    Blocked,
    /// The member, or our own check of the manifest, would refuse the write.
    Refused,
}

impl DryRunResult {
    pub fn of(effect: Effect, message: Option<String>) -> Self {
        Self { effect, message, ..Self::default() }
    }

    /// The result for a change that meets `problem`. Its effect is `Held` for a hold, and else `otherwise`.
    pub fn of_problem(problem: Problem, otherwise: Effect) -> Self {
        let effect = if problem.held_for.is_empty() { otherwise } else { Effect::Held };
        Self { causes: problem.held_for.names(), ..Self::of(effect, Some(problem.message)) }
    }
}
