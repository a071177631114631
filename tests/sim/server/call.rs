//! A request for objects, and how one is refused.

use bytes::Bytes;
use http::{Method, Request, header};
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};

use super::{Kind, Object};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verb {
    Get,
    List,
    Watch,
    Create,
    Replace,
    Merge,
    Apply,
    Delete,
}

pub struct Call {
    pub verb: Verb,
    pub kind: &'static Kind,
    /// Empty for all namespaces, and for a kind that has none.
    pub namespace: String,
    /// In a list or a watch, empty for any name.
    pub name: String,
    pub of_status: bool,
    pub metadata_only: bool,
    pub dry_run: bool,
    pub manager: String,
    /// The selector's terms: `key`, `!key` or `key=value`.
    pub labels: Vec<String>,
    pub limit: usize,
    pub next_page: Option<String>,
    pub since: usize,
    pub timeout_seconds: u64,
    pub body: Value,
}

#[derive(Debug)]
pub struct Refusal {
    pub code: u16,
    pub reason: &'static str,
    pub message: String,
    details: Value,
}

impl Call {
    pub fn new(verb: Verb, kind: &'static Kind, namespace: &str, name: &str) -> Self {
        Self {
            verb,
            kind,
            namespace: if kind.namespaced { namespace.into() } else { String::new() },
            name: name.into(),
            of_status: false,
            metadata_only: false,
            dry_run: false,
            manager: String::new(),
            labels: Vec::new(),
            limit: usize::MAX,
            next_page: None,
            since: 0,
            timeout_seconds: 1800,
            body: Value::Null,
        }
    }

    /// `None` for a path that names no resource. What the server does not model is refused, and never guessed at.
    pub fn parse(request: &Request<Bytes>) -> Result<Option<Self>, Refusal> {
        let unsupported = || Refusal::unsupported(format!("{} {}", request.method(), request.uri()));
        let steps: Vec<&str> = request.uri().path()[1..].split('/').collect();
        let (namespace, rest) = match &steps[..] {
            ["api", _, rest @ ..] | ["apis", _, _, rest @ ..] if !rest.is_empty() => match rest {
                ["namespaces", namespace, rest @ ..] if !rest.is_empty() => (*namespace, rest),
                _ => ("", rest),
            },
            _ => return Ok(None),
        };
        let kind = Kind::all().find(|kind| kind.plural == rest[0]).ok_or_else(unsupported)?;
        let header = |name| request.headers().get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
        let verb = match (request.method(), header(header::CONTENT_TYPE)) {
            (&Method::GET, _) if rest.len() == 1 => Verb::List,
            (&Method::GET, _) => Verb::Get,
            (&Method::POST, _) => Verb::Create,
            (&Method::PUT, _) => Verb::Replace,
            (&Method::DELETE, _) => Verb::Delete,
            (&Method::PATCH, "application/merge-patch+json" | "application/json-patch+json") => Verb::Merge,
            (&Method::PATCH, "application/apply-patch+yaml") => Verb::Apply,
            _ => return Err(unsupported()),
        };
        let mut call = Self::new(verb, kind, namespace, rest.get(1).unwrap_or(&""));
        call.of_status = match rest.get(2) {
            None => false,
            Some(&"status") => true,
            Some(_) => return Err(unsupported()),
        };
        call.metadata_only = header(header::ACCEPT).starts_with("application/json;as=PartialObjectMetadata");
        for (name, value) in request.uri().query().into_iter().flat_map(parameters) {
            call.take_parameter(name, &percent_decode_str(value).decode_utf8_lossy()).ok_or_else(unsupported)?;
        }
        if !request.body().is_empty() {
            call.body = serde_json::from_slice(request.body()).map_err(|_| unsupported())?;
        }
        if verb == Verb::Create {
            call.name = call.body["metadata"]["name"].as_str().ok_or_else(unsupported)?.into();
        }
        Ok(Some(call))
    }

    fn take_parameter(&mut self, name: &str, value: &str) -> Option<()> {
        match (name, value) {
            ("timeout", _) | ("force" | "allowWatchBookmarks", "true") => {}
            ("watch", "true") => self.verb = Verb::Watch,
            ("dryRun", "All") => self.dry_run = true,
            ("fieldManager", _) => self.manager = value.into(),
            ("fieldSelector", _) => self.name = value.strip_prefix("metadata.name=")?.into(),
            ("labelSelector", _) if !value.contains(' ') && !value.contains("!=") => {
                self.labels = value.split(',').map(Into::into).collect();
            }
            ("limit", _) => self.limit = value.parse().ok()?,
            ("continue", _) => self.next_page = Some(value.into()),
            ("resourceVersion", _) => self.since = value.parse().ok()?,
            ("timeoutSeconds", _) => self.timeout_seconds = value.parse().ok()?,
            _ => return None,
        }
        Some(())
    }

    pub fn selects(&self, object: &Object) -> bool {
        let holds = |term: &String| match (term.strip_prefix('!'), term.split_once('=')) {
            (Some(key), _) => object.label(key).is_none(),
            (None, Some((key, value))) => object.label(key) == Some(value),
            (None, None) => object.label(term).is_some(),
        };
        object.kind == self.kind
            && (self.namespace.is_empty() || object.namespace == self.namespace)
            && (self.name.is_empty() || object.name == self.name)
            && self.labels.iter().all(holds)
    }
}

fn parameters(query: &str) -> impl Iterator<Item = (&str, &str)> {
    query.split('&').filter_map(|pair| pair.split_once('='))
}

impl Refusal {
    pub const UNSUPPORTED: u16 = 501;

    pub fn new(code: u16, reason: &'static str, message: impl Into<String>) -> Self {
        Self { code, reason, message: message.into(), details: Value::Null }
    }

    pub fn unsupported(what: String) -> Self {
        Self::new(Self::UNSUPPORTED, "NotImplemented", format!("the in-memory server does not model {what}"))
    }

    pub fn not_found(kind: &Kind, name: &str) -> Self {
        let refusal = Self::new(404, "NotFound", format!("{} {name:?} not found", kind.plural));
        Self { details: json!({"kind": kind.plural, "name": name}), ..refusal }
    }

    pub fn conflict(message: &str) -> Self {
        Self::new(409, "Conflict", message)
    }

    pub fn expired() -> Self {
        Self::new(410, "Expired", "too old resource version")
    }

    pub fn throttled(seconds: u8) -> Self {
        Self { details: json!({"retryAfterSeconds": seconds}), ..Self::new(429, "TooManyRequests", "try again later") }
    }

    pub fn status(&self) -> String {
        let Self { code, reason, message, details } = self;
        let details = if details.is_null() { String::new() } else { format!(r#","details":{details}"#) };
        let message = Value::from(message.as_str());
        format!(
            r#"{{"kind":"Status","status":"Failure","code":{code},"reason":"{reason}","message":{message}{details}}}"#
        )
    }
}
