//! A failed call: its cause and remedy in words, and what a caller can tell from it.

use std::fmt;

use anyhow::Result;
use federation_runtime::ApiError;

use crate::terminal::output::inert;

pub fn explain(place: &str, attempt: &str, error: &ApiError, sent_secret: bool) -> anyhow::Error {
    let cause = if sent_secret { error.without_values() } else { error.to_string() };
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
    let message = format!("cannot {attempt} in {place}: {cause}\n{remedy}");
    FailedCall { message, code: error.code(), is_missing: error.is_missing() }.into()
}

#[derive(Debug)]
struct FailedCall {
    message: String,
    code: Option<u16>,
    is_missing: bool,
}

impl fmt::Display for FailedCall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for FailedCall {}

/// The HTTP status with which a server refused a call of [`super::Cluster`].
pub fn refusal_code(error: &anyhow::Error) -> Option<u16> {
    error.downcast_ref::<FailedCall>()?.code
}

/// Whether a call of [`super::Cluster`] failed because its object, or its whole type, is proved not to be there.
pub fn is_missing(error: &anyhow::Error) -> bool {
    error.downcast_ref::<FailedCall>().is_some_and(|call| call.is_missing)
}

/// Whether a call of [`super::Cluster`] failed in a way that a later one may not.
pub fn is_passing(error: &anyhow::Error) -> bool {
    error.downcast_ref::<FailedCall>().is_some_and(|call| matches!(call.code, None | Some(429 | 500..)))
}

/// Turns a lack of rights into `None`.
pub fn if_allowed<T>(outcome: Result<T>) -> Result<Option<T>> {
    match outcome {
        Err(error) if refusal_code(&error) == Some(403) => Ok(None),
        outcome => outcome.map(Some),
    }
}
