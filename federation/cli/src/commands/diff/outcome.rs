//! What a comparison has found, in the form that `--output` prints.

use std::sync::Arc;

use federation_deliver::Effect;
use serde::Serialize;

#[derive(Serialize)]
pub(super) struct Outcome {
    pub changes: Vec<Change>,
    /// The number of copies that were compared and would stay as they are.
    pub unchanged: usize,
    pub unasked: Vec<Unasked>,
    pub unlisted: Vec<String>,
    pub notes: Vec<String>,
}

#[derive(Serialize)]
pub(super) struct Change {
    pub kind: String,
    /// `namespace/name`, or only a name.
    pub object: String,
    pub clusters: Vec<Arc<str>>,
    pub effect: Effect,
    /// Those of a hold, as status would name them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub causes: Vec<String>,
    pub message: Option<String>,
    /// Unified.
    pub diff: Option<String>,
}

#[derive(Serialize)]
pub(super) struct Unasked {
    pub cluster: Arc<str>,
    pub copies: usize,
    pub cause: String,
}
