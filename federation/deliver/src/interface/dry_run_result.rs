//! The answer to a dry run of a desired state.

use federation_plan::Problem;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// It crosses the link as JSON, so its names are protocol. A Secret's values are masked before it is made.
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
    /// The member has added these, and they stay.
    pub foreign: Vec<String>,
    /// These foreign ones may be from an earlier template, which an earlier release failed to remove.
    pub doubtful: Vec<String>,
    /// An earlier release has left these, and the next edit removes them.
    pub leftover: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Effect {
    #[default]
    Unchanged,
    Create,
    /// An object of the member's own becomes a copy.
    Adopt,
    Change,
    /// Deleted and created again.
    Replace,
    Remove,
    /// It stays, without our marks.
    #[serde(rename = "Release")]
    Orphan,
    /// It would wait for an approval.
    Held,
    /// A pause, or somebody else's object, is in the way.
    Blocked,
    Refused,
}

impl DryRunResult {
    pub fn of(effect: Effect, message: Option<String>) -> Self {
        Self { effect, message, ..Self::default() }
    }

    pub fn of_problem(problem: Problem, otherwise: Effect) -> Self {
        let effect = if problem.held_for.is_empty() { otherwise } else { Effect::Held };
        Self { causes: problem.held_for.names(), ..Self::of(effect, Some(problem.message)) }
    }
}
