//! Failures of calls to an API server.

use std::time::Duration;

use kube::{client::AuthError, core::Status};

use crate::discretion::without_tokens;

/// Why a call did not succeed. After anything but a refusal, a write may or may not have been stored.
#[derive(Clone, Debug, thiserror::Error)]
pub enum ApiError {
    #[error("{}", .0.message)]
    Refused(Box<Status>),
    /// The API server has said that the object of the request does not exist.
    #[error("{}", .0.message)]
    Absent(Box<Status>),
    /// Discovery has confirmed that the server does not serve the type of the request at its version.
    #[error("{}", .0.message)]
    NotServed(Box<Status>),
    #[error("the server gave no answer within {0:?}")]
    Deadline(Duration),
    #[error("{0}")]
    Transport(String),
    /// Holds the position only: the text around it may be a secret.
    #[error("the server's answer is not the expected JSON (line {line}, column {column})")]
    Undecodable { line: usize, column: usize },
}

impl ApiError {
    /// The error in a response with this code. Proxies answer with anything, so the body need not be a `Status`.
    pub(crate) fn refusal(code: http::StatusCode, body: &[u8]) -> Self {
        let mut status = serde_json::from_slice::<Status>(body).unwrap_or_default().with_code(code.as_u16());
        if status.message.is_empty() {
            status.message = format!("the server answered {code}");
        }
        Self::refused(Box::new(status))
    }

    pub(crate) fn refused(mut status: Box<Status>) -> Self {
        status.message = without_tokens(&status.message);
        Self::Refused(status)
    }

    /// The HTTP status code, if the server answered.
    pub fn code(&self) -> Option<u16> {
        self.status().map(|status| status.code)
    }

    /// Whether the object of the request is proved not to exist. Never test for the code 404, which any proxy can send.
    pub fn is_absent(&self) -> bool {
        matches!(self, Self::Absent(_))
    }

    /// Whether the type of the request is proved not to be served.
    pub fn is_not_served(&self) -> bool {
        matches!(self, Self::NotServed(_))
    }

    /// Whether the object of the request, or its whole type, is proved not to be there.
    pub fn is_missing(&self) -> bool {
        self.is_absent() || self.is_not_served()
    }

    pub fn is_conflict(&self) -> bool {
        self.code() == Some(409)
    }

    /// Other conflicts, such as one over a quota's count, have stored nothing.
    pub fn already_exists(&self) -> bool {
        self.is_conflict() && self.status().is_some_and(|status| status.reason == "AlreadyExists")
    }

    /// etcd's refusal, and that of the API server's client of it, come as a 500.
    pub fn is_too_large(&self) -> bool {
        let says_so =
            |message: &str| ["request is too large", "message larger than max"].iter().any(|it| message.contains(it));
        self.status().is_some_and(|status| status.code == 413 || (status.code == 500 && says_so(&status.message)))
    }

    /// How long the server asked us to stay away.
    pub fn retry_after(&self) -> Duration {
        let seconds =
            self.status().and_then(|status| status.details.as_ref()).map(|details| details.retry_after_seconds);
        Duration::from_secs(seconds.unwrap_or(0).min(60).into())
    }

    pub(crate) fn status(&self) -> Option<&Status> {
        match self {
            Self::Refused(status) | Self::Absent(status) | Self::NotServed(status) => Some(status),
            _ => None,
        }
    }
}

impl From<serde_json::Error> for ApiError {
    fn from(error: serde_json::Error) -> Self {
        Self::Undecodable { line: error.line(), column: error.column() }
    }
}

impl From<kube::Error> for ApiError {
    fn from(error: kube::Error) -> Self {
        if let Some(failure) = plugin_failure(&error) {
            return Self::Transport(format!("the credential plugin {failure}"));
        }
        match error {
            kube::Error::Api(status) => Self::refused(status),
            kube::Error::Service(cause) => Self::Transport(describe(cause.as_ref())),
            other => Self::Transport(describe(&other)),
        }
    }
}

/// kube quotes a failed plugin's standard output, which is where the credential goes. This does not.
pub(crate) fn plugin_failure(error: &kube::Error) -> Option<String> {
    let cause = match error {
        kube::Error::Auth(cause) => cause,
        kube::Error::Service(cause) => cause.downcast_ref()?,
        _ => return None,
    };
    match cause {
        AuthError::AuthExecRun { cmd, out } => {
            Some(format!("{cmd} failed ({}) {}", out.status, String::from_utf8_lossy(&out.stderr).trim()).trim().into())
        }
        AuthError::AuthExecParse(_) => Some("printed something other than an ExecCredential".into()),
        AuthError::AuthExecStart(cause) => Some(format!("cannot be run ({cause}): install it")),
        _ => None,
    }
}

/// An error with its causes, each said once.
pub fn describe(error: &dyn std::error::Error) -> String {
    let mut text = error.to_string();
    let mut cause = error.source();
    while let Some(error) = cause {
        let words = error.to_string();
        if !text.contains(&words) {
            text = format!("{text}: {words}");
        }
        cause = error.source();
    }
    text
}
