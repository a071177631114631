//! A failed call: its cause and remedy in words, and what a caller can tell from it.

use anyhow::Result;
use federation_runtime::ApiError;

use crate::terminal::output::inert;

/// A failed call to an API server. Its message has the cause on the first line, and the remedy on the second.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub(super) struct CallError {
    message: String,
    code: Option<u16>,
    is_missing: bool,
}

impl CallError {
    /// `cause` is the text of `error`, without the server's own words if those may quote a secret.
    pub fn new(cluster: &str, attempt: &str, error: &ApiError, cause: &str) -> Self {
        let cause: String = inert(cause.trim()).chars().take(600).collect();
        let remedy = match (error, error.code()) {
            (_, Some(401)) => "The server does not accept this context's credentials: renew them, or log in again.",
            (_, Some(403)) => "Get that right granted, or use a context that has it, and run the command again.",
            (_, Some(409)) => "Something else changed it meanwhile: run the command again.",
            (_, Some(400 | 422)) => "Correct that, and run the command again.",
            (_, Some(429 | 500..)) => "Run the command again when the server is well.",
            (ApiError::Absent(_), _) => "Something else deleted it meanwhile: run the command again.",
            (ApiError::NotServed(_), _) => "The server does not serve this type: install its CRD there.",
            (ApiError::Refused(_) | ApiError::Undecodable { .. }, _) => {
                "Check that the context points at a Kubernetes API server, and that no proxy answers in its place."
            }
            _ if cause.contains("certificate") => {
                "Check the context's certificate-authority, tls-server-name and client certificate."
            }
            _ => "Check that the cluster is running, and that the context's server and proxy are right.",
        };
        let message = format!("cannot {attempt} in {cluster}: {cause}\n{remedy}");
        Self { message, code: error.code(), is_missing: error.is_missing() }
    }
}

/// The HTTP status with which a server refused a call.
pub fn status_code(error: &anyhow::Error) -> Option<u16> {
    error.downcast_ref::<CallError>()?.code
}

/// Whether a call failed because its object, or its whole type, is proved not to be there.
pub fn is_missing(error: &anyhow::Error) -> bool {
    error.downcast_ref::<CallError>().is_some_and(|call| call.is_missing)
}

/// Whether a call failed in a way that may not recur: no answer, a 429 or a 5xx.
pub fn is_transient(error: &anyhow::Error) -> bool {
    error.downcast_ref::<CallError>().is_some_and(|call| matches!(call.code, None | Some(429 | 500..)))
}

/// Turns a 403 into `None`.
pub fn if_allowed<T>(outcome: Result<T>) -> Result<Option<T>> {
    match outcome {
        Err(error) if status_code(&error) == Some(403) => Ok(None),
        outcome => outcome.map(Some),
    }
}
