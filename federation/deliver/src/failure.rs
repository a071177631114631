//! Why a step was not carried out.

use federation_plan::Problem;
use federation_runtime::ApiError;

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
