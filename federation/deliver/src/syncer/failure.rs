//! Why a step was not carried out.

use federation_crds::marks::ON_IMMUTABLE_ANNOTATION;
use federation_plan::{
    Problem, Reason,
    copy::{CopyRecord, Step},
};
use federation_runtime::{ApiError, Resource};

use super::state::Syncer;
use crate::{
    cache::Decision,
    quirks::{is_immutable, is_shape_error, is_transient, without_quoted_values},
};

#[derive(Debug, thiserror::Error)]
pub(crate) enum Failure {
    /// A request failed.
    #[error(transparent)]
    Api(#[from] ApiError),
    /// The member's answers showed that the write is a mistake or needs an approval, so it was not made.
    #[error(transparent)]
    Declined(#[from] Problem),
}

impl From<serde_json::Error> for Failure {
    fn from(error: serde_json::Error) -> Self {
        Self::Api(error.into())
    }
}

impl Syncer {
    /// Turns the failure of a step's request into the problem that status shows.
    pub(crate) fn problem_of(&self, decision: &Decision, error: &ApiError) -> Problem {
        let (failed, timed_out) = match decision.step {
            Step::Create => (Reason::CreationFailed, Reason::CreationTimedOut),
            Step::Update => (Reason::UpdateFailed, Reason::UpdateTimedOut),
            Step::Delete => (Reason::DeletionFailed, Reason::DeletionTimedOut),
            Step::Orphan => (Reason::LabelRemovalFailed, Reason::LabelRemovalTimedOut),
            _ => (Reason::RetrievalFailed, Reason::RetrievalFailed),
        };
        // Admission sees the stored object even on a delete, and its refusal may quote a Secret's values.
        let message = match error {
            _ if self.spec.target.has_secret_values() => error.without_values(),
            _ if is_immutable(error) => without_quoted_values(error),
            _ => error.to_string(),
        };
        match (error, error.code(), error.missing_object()) {
            (ApiError::Deadline(_), ..) => Problem::transient(timed_out, message),
            (_, _, Some(("namespaces", name))) => {
                Problem::transient(failed, format!("namespace {name:?} does not exist in the member"))
            }
            (_, _, Some(("serviceaccounts", name))) => {
                Problem::transient(failed, format!("ServiceAccount {name:?} does not exist in the member"))
            }
            _ if is_immutable(error)
                && decision.copy.as_ref().is_some_and(CopyRecord::is_ours)
                && self.spec.target.may_be_recreated()
                && !decision.desired.options().recreate_if_immutable =>
            {
                let remedy =
                    format!("undo the change, or allow deleting the copy with {ON_IMMUTABLE_ANNOTATION}=Recreate");
                Problem::terminal(failed, format!("a field cannot be changed; {remedy}: {message}"))
            }
            (ApiError::NotServed(_), ..) => not_served(&self.written_to(decision)),
            _ if is_transient(error) => Problem::transient(failed, message),
            (_, Some(400 | 413 | 422), _) => Problem::terminal(failed, message),
            // An apply answers 500 to a value of the wrong type.
            _ if is_shape_error(error) || error.is_too_large() => Problem::terminal(failed, message),
            _ => Problem::transient(failed, message),
        }
    }
}

pub(crate) fn not_served(resource: &Resource) -> Problem {
    let (name, version) = (resource.qualified_name(), &resource.version);
    let remedy = "install its CRD there, or override /apiVersion with a version that it serves";
    Problem::transient(
        Reason::TypeNotServed,
        format!("the member does not serve {name} at version {version}; {remedy}"),
    )
}
