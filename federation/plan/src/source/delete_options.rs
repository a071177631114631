//! The annotation `kubefed.io/deleteoption`.

use federation_crds::marks::{DELETE_OPTION_ANNOTATION, ORPHAN_ANNOTATION};
use serde::{Deserialize, Serialize, de::IgnoredAny};

use crate::common::{Problem, Reason};

/// The part of Kubernetes's `DeleteOptions` that a user may set.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct DeleteOptions {
    /// Always sent, because the server's own default leaves the Pods of a Job behind.
    pub propagation_policy: Propagation,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub grace_period_seconds: Option<u32>,
    pub preconditions: DeletePreconditions,
}

/// What a deletion does to the copy's dependents.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Propagation {
    #[default]
    Background,
    Foreground,
    Orphan,
}

/// The UID and version that a copy must have to be deleted.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct DeletePreconditions {
    pub uid: Option<String>,
    pub resource_version: Option<String>,
}

/// The annotation as people write it. A misspelt field is an error, since it may have been meant to keep dependents.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
struct Annotated {
    propagation_policy: Option<Propagation>,
    orphan_dependents: Option<bool>,
    grace_period_seconds: Option<u32>,
    preconditions: Option<DeletePreconditions>,
    #[serde(rename = "kind")]
    _kind: IgnoredAny,
    #[serde(rename = "apiVersion")]
    _api_version: IgnoredAny,
}

impl DeleteOptions {
    /// The options in the annotation `kubefed.io/deleteoption`, or the defaults without it.
    pub fn parse(annotation: Option<&str>) -> Result<Self, Problem> {
        let given: Annotated = annotation.map_or(Ok(Annotated::default()), serde_json::from_str).map_err(|error| {
            let remedy = format!("correct or remove it, or set {ORPHAN_ANNOTATION}=true");
            Problem::terminal(
                Reason::DeletionFailed,
                format!("annotation {DELETE_OPTION_ANNOTATION}: {error}; {remedy}"),
            )
        })?;
        let orphan = (given.orphan_dependents == Some(true)).then_some(Propagation::Orphan);
        Ok(Self {
            propagation_policy: orphan.or(given.propagation_policy).unwrap_or_default(),
            grace_period_seconds: given.grace_period_seconds,
            preconditions: given.preconditions.unwrap_or_default(),
        })
    }
}
