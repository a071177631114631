//! Failures of calls to an API server.

use std::time::Duration;

use http::{HeaderMap, header::RETRY_AFTER};
use kube::core::{
    Status,
    response::{StatusCause, StatusDetails},
};

use super::redaction::without_tokens;
use crate::pki::foreign::KeyPairError;

/// The reasons that an API server itself gives. A webhook may give any text as its reason.
const REASONS: &str = "AlreadyExists BadRequest Conflict Expired Forbidden Gone InternalError Invalid MethodNotAllowed \
    NotAcceptable NotFound RequestEntityTooLarge ServerTimeout ServiceUnavailable Timeout TooManyRequests Unauthorized \
    UnsupportedMediaType";
/// How an API server begins a webhook's refusal.
const WEBHOOK: &str = "admission webhook \"";
/// The reason under which a refusal's causes name the health checks that have failed.
const FAILED_CHECK: &str = "FailedHealthCheck";
const MOST_FAILED_CHECKS: usize = 10;
/// The longest wait that a server can ask for, in seconds. An API server itself asks for at most 32.
const LONGEST_RETRY_AFTER: u32 = 60;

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
    /// The response is not the expected JSON. Only the position is kept, because the text around it may be a secret.
    #[error("the server's answer is not the expected JSON (line {line}, column {column})")]
    Undecodable { line: usize, column: usize },
}

impl ApiError {
    /// Makes the error for a response with this code. Proxies answer with anything, so the body need not be a `Status`.
    pub(crate) fn refusal(code: http::StatusCode, body: &[u8]) -> Self {
        let mut status = serde_json::from_slice::<Status>(body).unwrap_or_default().with_code(code.as_u16());
        if code == http::StatusCode::INTERNAL_SERVER_ERROR {
            let report =
                if status.message.is_empty() { String::from_utf8_lossy(body) } else { (&status.message).into() };
            let cause =
                |name: &str| StatusCause { reason: FAILED_CHECK.into(), message: name.into(), field: String::new() };
            for cause in failed_checks_in(&report).map(cause).collect::<Vec<_>>() {
                details_of(&mut status).causes.push(cause);
            }
        }
        if status.message.is_empty() {
            status.message = format!("the server answered {code}");
        }
        Self::refused(Box::new(status))
    }

    /// Takes over the response's `Retry-After`. The API server's flow control sends it with a body of plain text.
    pub(crate) fn with_headers(mut self, headers: &HeaderMap) -> Self {
        if let (Self::Refused(status), Some(seconds)) = (&mut self, retry_after_header(headers))
            && matches!(status.code, 429 | 500..)
        {
            with_retry_after(status, seconds);
        }
        self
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

    /// Whether a create failed because the object exists. Other conflicts, such as one over a quota's count, say
    /// nothing of the object.
    pub fn already_exists(&self) -> bool {
        self.is_conflict() && self.status().is_some_and(|status| status.reason == "AlreadyExists")
    }

    /// Whether the object is too large to store. The refusals of etcd, and of the API server's etcd client, come as a
    /// 500.
    pub fn is_too_large(&self) -> bool {
        let says_so =
            |message: &str| ["request is too large", "message larger than max"].iter().any(|it| message.contains(it));
        self.status().is_some_and(|status| status.code == 413 || (status.code == 500 && says_so(&status.message)))
    }

    /// How long the server asked us to stay away.
    pub fn retry_after(&self) -> Duration {
        let seconds =
            self.status().and_then(|status| status.details.as_ref()).map(|details| details.retry_after_seconds);
        Duration::from_secs(seconds.unwrap_or(0).min(LONGEST_RETRY_AFTER).into())
    }

    /// The checks that an answer of `/healthz` names as failed.
    pub fn failed_checks(&self) -> Vec<String> {
        let causes = self.status().into_iter().flat_map(|status| &status.details).flat_map(|details| &details.causes);
        causes.filter(|cause| cause.reason == FAILED_CHECK).map(|cause| cause.message.clone()).collect()
    }

    pub(crate) fn status(&self) -> Option<&Status> {
        match self {
            Self::Refused(status) | Self::Absent(status) | Self::NotServed(status) => Some(status),
            _ => None,
        }
    }
}

impl ApiError {
    /// Returns the error without the server's message, which can echo the values that were sent.
    pub fn without_values(&self) -> String {
        let Some(status) = self.status() else {
            return self.to_string();
        };
        let mut text = format!("the server answered {}", status.code);
        if REASONS.split(' ').any(|known| known == status.reason) {
            text = format!("{text} {}", status.reason);
        }
        let is_path = |field: &str| !field.is_empty() && field.len() < 300 && !field.contains([' ', '"', '{']);
        let causes = status.details.iter().flat_map(|details| &details.causes);
        let fields: Vec<&str> = causes.map(|cause| cause.field.as_str()).filter(|field| is_path(field)).collect();
        // The API server itself supplies a webhook's name, but passes on its causes unchecked.
        if let Some((name, _)) = status.message.strip_prefix(WEBHOOK).and_then(|rest| rest.split_once('"')) {
            text = format!("{text} from the admission webhook \"{name:.253}\"");
        } else if !fields.is_empty() {
            text = format!("{text} for {}", fields.join(", "));
        }
        format!("{text} (its message is withheld because it may hold secret values)")
    }

    /// Removes the server's message from a failed read of `path`, if that is a path of Secrets and the message could
    /// quote one.
    #[must_use]
    pub fn redact_read(self, path: &str) -> Self {
        // These codes are returned before any object is read, and their messages name the remedy.
        if !plural_in(path).ends_with("secrets") || matches!(self.code(), Some(401 | 403 | 404 | 410 | 429)) {
            return self;
        }
        let message = self.without_values();
        match self {
            Self::Refused(mut status) => {
                status.message = message;
                Self::Refused(status)
            }
            other => other,
        }
    }
}

/// The seconds that a response asks us to wait. Like client-go, it does not read a date.
pub(super) fn retry_after_header(headers: &HeaderMap) -> Option<u32> {
    let seconds: u32 = headers.get(RETRY_AFTER)?.to_str().ok()?.parse().ok()?;
    Some(seconds.min(LONGEST_RETRY_AFTER))
}

pub(super) fn with_retry_after(status: &mut Status, seconds: u32) {
    let known = &mut details_of(status).retry_after_seconds;
    *known = seconds.max(*known);
}

fn details_of(status: &mut Status) -> &mut StatusDetails {
    status.details.get_or_insert_with(|| StatusDetails {
        name: String::new(),
        group: String::new(),
        kind: String::new(),
        uid: String::new(),
        causes: Vec::new(),
        retry_after_seconds: 0,
    })
}

/// The names in lines such as `[-]etcd failed: reason withheld`. Nothing else is kept, since any proxy may have written it.
fn failed_checks_in(report: &str) -> impl Iterator<Item = &str> {
    let is_name =
        |name: &&str| name.len() < 100 && name.chars().all(|it| it.is_ascii_alphanumeric() || "-_./".contains(it));
    let names = report.lines().filter_map(|line| Some(line.strip_prefix("[-]")?.split_once(" failed")?.0));
    names.filter(is_name).take(MOST_FAILED_CHECKS)
}

fn plural_in(path: &str) -> &str {
    let segments: Vec<_> = path.split('?').next().unwrap_or_default().split('/').skip(1).collect();
    let (["api", _, within @ ..] | ["apis", _, _, within @ ..]) = &segments[..] else { return "" };
    match within {
        ["namespaces", _, plural, ..] | [plural, ..] => plural,
        [] => "",
    }
}

/// Why no client can be built from a configuration, or no connection opened.
#[derive(Clone, Debug, thiserror::Error)]
pub enum ConnectError {
    #[error("the credentials or TLS settings are unusable: {0}")]
    Settings(String),
    #[error("the credential plugin {0}")]
    Plugin(String),
    #[error("the OIDC id-token has expired and cannot be renewed: {0}; log in again")]
    Oidc(String),
    #[error("the bearer token holds characters that cannot be sent in a header")]
    Token,
    #[error("the TLS settings are unusable: {0}")]
    Tls(String),
    #[error("the proxy URL is unusable: {0}")]
    Proxy(&'static str),
    #[error("loading the credentials did not finish")]
    Interrupted,
    #[error("{0}")]
    Unreachable(String),
}

impl From<kube::Error> for ConnectError {
    fn from(error: kube::Error) -> Self {
        Self::Settings(describe(&error))
    }
}

impl From<rustls::Error> for ConnectError {
    fn from(error: rustls::Error) -> Self {
        Self::Tls(error.to_string())
    }
}

impl From<KeyPairError> for ConnectError {
    fn from(error: KeyPairError) -> Self {
        Self::Tls(error.to_string())
    }
}

impl From<serde_json::Error> for ApiError {
    fn from(error: serde_json::Error) -> Self {
        Self::Undecodable { line: error.line(), column: error.column() }
    }
}

impl From<kube::Error> for ApiError {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) => Self::refused(status),
            kube::Error::Service(cause) => Self::Transport(describe(cause.as_ref())),
            other => Self::Transport(describe(&other)),
        }
    }
}

/// Formats an error with its chain of causes, and leaves out those that the text already contains.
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

#[cfg(test)]
mod tests {
    use http::StatusCode;
    use serde_json::{Value, json};

    use super::*;

    fn refusal(code: u16, status: &Value) -> ApiError {
        ApiError::refusal(StatusCode::from_u16(code).unwrap(), status.to_string().as_bytes())
    }

    #[test]
    fn withholding_values_keeps_only_what_the_server_itself_has_named() {
        let causes = json!([{"field": "data[password]", "message": "hunter2"}, {"field": "{\"a\": \"hunter2\"}"}]);
        let invalid = json!({"message": "Invalid value: hunter2", "reason": "Invalid", "details": {"causes": causes}});
        let denied = json!({
            "message": "admission webhook \"policy.example.com\" denied the request: \"hunter2\"",
            "reason": "hunter", "details": {"causes": [{"field": "hunter2"}]},
        });
        for (status, expected) in [
            (invalid, "422 Invalid for data[password] ("),
            (denied, "422 from the admission webhook \"policy.example.com\" ("),
        ] {
            let text = refusal(422, &status).without_values();
            assert!(text.contains(expected) && !text.contains("hunter"), "{text}");
        }
    }

    #[test]
    fn a_failed_read_of_secrets_is_quoted_only_where_no_object_was_read() {
        for (path, code, is_quoted) in [
            ("/api/v1/secrets?limit=250", 500, false),
            ("/api/v1/namespaces/shop/secrets/login", 502, false),
            ("/apis/types.kubefed.io/v1beta1/namespaces/shop/federatedsecrets", 500, false),
            ("/api/v1/secrets", 403, true),
            ("/api/v1/namespaces/external-secrets", 500, true),
            ("/api/v1/namespaces/external-secrets/configmaps/secrets", 500, true),
            ("/healthz", 500, true),
        ] {
            let error = refusal(code, &json!({"message": "hunter2"})).redact_read(path);
            assert_eq!((error.to_string().contains("hunter2"), error.code()), (is_quoted, Some(code)), "{path}");
        }
    }

    #[test]
    fn a_wait_is_read_from_the_header_or_the_status_and_has_a_limit() {
        for (code, header, body, seconds) in [
            (429, "16", "Too many requests, please try again later.", 16),
            (503, "2", "<html>", 2),
            (429, "1", r#"{"details": {"retryAfterSeconds": 4}}"#, 4),
            (429, "86400", "", 60),
            (429, "Fri, 31 Dec 1999 23:59:59 GMT", "", 0),
            (403, "16", "", 0),
        ] {
            let headers = HeaderMap::from_iter([(RETRY_AFTER, header.parse().unwrap())]);
            let error = ApiError::refusal(StatusCode::from_u16(code).unwrap(), body.as_bytes()).with_headers(&headers);
            assert_eq!(error.retry_after().as_secs(), seconds, "{code} {header}");
        }
    }

    #[test]
    fn a_health_report_yields_the_names_of_its_failed_checks_and_nothing_else() {
        let report = "[+]ping ok\n[-]etcd failed: hunter2\n[-]poststarthook/rbac/bootstrap-roles failed: withheld\n\
                      [-]\u{1b}[31m failed\nhealthz check failed\n";
        let error = ApiError::refusal(StatusCode::INTERNAL_SERVER_ERROR, report.as_bytes());
        assert_eq!(error.failed_checks(), ["etcd", "poststarthook/rbac/bootstrap-roles"]);
        assert!(!format!("{error:?}").contains("hunter2"));
        assert!(ApiError::refusal(StatusCode::INTERNAL_SERVER_ERROR, b"<html>").failed_checks().is_empty());
    }

    #[test]
    fn no_refusal_quotes_a_token() {
        for (message, expected) in [
            ("no \"Authorization: Bearer a1-b2\" here", "no \"Authorization: Bearer [token]\" here"),
            ("é token=eyJhbGc.eyJpYXQ.c2ln, expired", "é [token], expired"),
            ("invalid bearer token; try Bearer ", "invalid bearer token; try Bearer "),
        ] {
            assert_eq!(refusal(401, &json!({"message": message})).to_string(), expected);
        }
    }
}
