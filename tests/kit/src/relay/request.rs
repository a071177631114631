//! A request as the relay saw it.

use std::fmt;
use std::time::Instant;

use bytes::Bytes;
use http::request::Parts;
use http::{HeaderMap, Method, Version};
use percent_encoding::percent_decode_str;
use serde_json::Value;

/// One request. The parts of the path are empty where it has none.
#[derive(Clone)]
pub struct Request {
    pub method: Method,
    pub path: String,
    /// Percent-decoded, without the `?`.
    pub query: String,
    pub version: Version,
    pub headers: HeaderMap,
    pub body: Bytes,
    pub arrived: Instant,
    /// `None` until there is an answer. A withheld one counts.
    pub code: Option<u16>,
    pub namespace: String,
    /// The plural, such as `configmaps`.
    pub resource: String,
    pub name: String,
    pub subresource: String,
}

impl Request {
    pub(super) fn new(head: &Parts, body: Bytes) -> Self {
        let [namespace, resource, name, subresource] = split_path(head.uri.path()).map(decode);
        Self {
            method: head.method.clone(),
            path: head.uri.path().to_owned(),
            query: decode(head.uri.query().unwrap_or_default()),
            version: head.version,
            headers: head.headers.clone(),
            body,
            arrived: Instant::now(),
            code: None,
            namespace,
            resource,
            name,
            subresource,
        }
    }

    /// The value of a query parameter.
    pub fn parameter(&self, name: &str) -> Option<&str> {
        self.query.split('&').find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='))
    }

    /// The body, or null if it is not JSON.
    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap_or_default()
    }

    pub fn is_watch(&self) -> bool {
        matches!(self.parameter("watch"), Some("true" | "1"))
    }

    pub fn is_list(&self) -> bool {
        self.method == Method::GET && !self.resource.is_empty() && self.name.is_empty() && !self.is_watch()
    }

    /// Whether it asks for a change. Dry runs and reviews of identity or rights do not.
    pub fn is_write(&self) -> bool {
        let is_review = ["/apis/authentication.k8s.io/", "/apis/authorization.k8s.io/"]
            .iter()
            .any(|group| self.path.starts_with(group));
        !self.method.is_safe() && self.parameter("dryRun").is_none() && !is_review
    }

    /// Whether an agent made it for its own state or Lease, and not for a copy.
    pub(super) fn is_bookkeeping(&self) -> bool {
        self.headers
            .get(http::header::USER_AGENT)
            .and_then(|agent| agent.to_str().ok())
            .is_some_and(|agent| agent.contains("(agent-"))
    }

    /// Whether it concerns what a manager at rest may write: a leader lock, or a member's health.
    pub fn is_heartbeat(&self) -> bool {
        let is_lock = self.resource == "leases" || self.name == "kubefed-controller-manager";
        is_lock || (self.resource == "kubefedclusters" && self.subresource == "status")
    }
}

impl fmt::Debug for Request {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let separator = if self.query.is_empty() { "" } else { "?" };
        let code = self.code.map_or("unanswered".into(), |code| code.to_string());
        write!(formatter, "{} {}{separator}{} -> {code}", self.method, self.path, self.query)
    }
}

fn decode(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}

/// Namespace, resource, name and subresource.
fn split_path(path: &str) -> [&str; 4] {
    let segments: Vec<_> = path.split('/').skip(1).collect();
    let (["api", _, within_api @ ..] | ["apis", _, _, within_api @ ..]) = &segments[..] else { return [""; 4] };
    let (namespace, rest) = match within_api {
        ["namespaces", _] | ["namespaces", _, "status" | "finalize"] => ("", within_api),
        ["namespaces", namespace, rest @ ..] => (*namespace, rest),
        _ => ("", within_api),
    };
    let part = |index| rest.get(index).copied().unwrap_or_default();
    [namespace, part(0), part(1), part(2)]
}

#[cfg(test)]
mod tests {
    use super::split_path;

    #[test]
    fn paths_are_split_as_the_api_server_splits_them() {
        for (path, parts) in [
            ("/readyz", ["", "", "", ""]),
            ("/apis/apps/v1", ["", "", "", ""]),
            ("/api/v1/configmaps", ["", "configmaps", "", ""]),
            ("/api/v1/namespaces", ["", "namespaces", "", ""]),
            ("/api/v1/namespaces/shop", ["", "namespaces", "shop", ""]),
            ("/api/v1/namespaces/shop/status", ["", "namespaces", "shop", "status"]),
            ("/api/v1/namespaces/shop/secrets", ["shop", "secrets", "", ""]),
            ("/apis/apps/v1/namespaces/shop/deployments/web/scale", ["shop", "deployments", "web", "scale"]),
        ] {
            assert_eq!(split_path(path), parts, "{path}");
        }
    }
}
