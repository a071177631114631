//! What people ask of a rollout. They ask in annotations, so that editing a policy is all the right that it takes.

use std::{collections::BTreeMap, fmt::Display};

use federation_crds::{
    marks::{PAUSED_ANNOTATION, PROMOTE_ANNOTATION, RETRY_ANNOTATION, UNDO_ANNOTATION, is_set},
    rollout::RolloutPolicyStatus as Status,
};

/// The requests that apply to the present run.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Requests {
    pub paused: bool,
    /// A stage, or its [`promotion`].
    pub promote: Option<String>,
    /// A revision.
    pub undo: Option<i64>,
    pub retry: bool,
}

/// The value of a request's annotation. It names one run of one policy, so that a copy of it in Git or in a backup does
/// nothing.
pub fn address(uid: &str, run: i64, argument: impl Display) -> String {
    format!("{uid}/{run}/{argument}")
}

/// The argument that promotes the stage now. It changes once the stage is open, because leave to begin a stage is no
/// leave to pass it without proof.
pub fn promotion(status: &Status, stage: &str) -> String {
    if status.open_stages.iter().any(|open| open == stage) { format!("{stage}/unproven") } else { stage.into() }
}

impl Requests {
    pub fn read(annotations: &BTreeMap<String, String>, uid: &str, run: i64) -> Self {
        let prefix = address(uid, run, "");
        let argument = |name: &str| annotations.get(name)?.strip_prefix(&prefix);
        Self {
            paused: is_set(annotations.get(PAUSED_ANNOTATION).map(String::as_str)),
            promote: argument(PROMOTE_ANNOTATION).map(Into::into),
            undo: argument(UNDO_ANNOTATION).and_then(|number| number.parse().ok()),
            retry: argument(RETRY_ANNOTATION).is_some(),
        }
    }
}
