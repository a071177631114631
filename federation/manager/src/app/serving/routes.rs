//! What each path answers, and who may ask on which port.

use std::{net::IpAddr, sync::Arc, time::Duration};

use federation_runtime::{
    server::{
        Address, Authorizer, BodyReader, Denial, Request, Response, content,
        health::{self, Reasons},
        query, text,
    },
    telemetry::{
        metrics,
        profiling::{self, ProfileError},
    },
};
use http::{HeaderValue, Method, StatusCode, header, request::Parts, uri::Authority};
use serde_json::json;

use crate::framework::{options::Door, process::Process, version::BUILD};

/// A review holds an object and its predecessor, each of up to 3 MiB.
const MAX_REVIEW_BYTES: usize = 7 << 20;
const MAX_BYTES_IN_REVIEW: usize = 16 << 20;
/// The longest that an API server waits for a webhook.
const REVIEW_DEADLINE: Duration = Duration::from_secs(30);
const DEFAULT_PROFILE_SECONDS: u64 = 30;
const MAX_PROFILE_SECONDS: u64 = 300;
const JSON: &str = "application/json";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Page {
    Liveness,
    Readiness,
    Metrics,
    Version,
    Configuration,
    CpuProfile,
    HeapProfile,
    Admission,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Audience {
    Anyone,
    TokenHolders,
    Nobody,
}

impl Page {
    fn at(path: &str) -> Option<Self> {
        Some(match path.strip_prefix('/')?.split('/').collect::<Vec<_>>()[..] {
            // KubeFed's /healthz never fails, and its chart restarts a manager that does.
            ["healthz" | "livez"] | ["healthz" | "livez", _] => Self::Liveness,
            ["readyz"] | ["readyz", _] => Self::Readiness,
            ["metrics"] => Self::Metrics,
            ["version"] => Self::Version,
            ["configz"] => Self::Configuration,
            ["debug", "pprof", "profile"] => Self::CpuProfile,
            ["debug", "pprof", "heap"] => Self::HeapProfile,
            ["admit"] => Self::Admission,
            _ => return None,
        })
    }

    fn audience(self, door: Door, is_local: bool) -> Audience {
        match (self, door) {
            (Self::Liveness | Self::Readiness, Door::Health | Door::Tls) | (Self::Admission, Door::Tls) => {
                Audience::Anyone
            }
            (_, Door::Tls) => Audience::TokenHolders,
            (Self::Metrics, Door::Metrics) | (Self::Version, _) => Audience::Anyone,
            (Self::Configuration | Self::CpuProfile | Self::HeapProfile, _) if is_local => Audience::Anyone,
            _ => Audience::Nobody,
        }
    }
}

/// Goes by where the port is bound and not by the peer, which a sidecar proxy would make loopback for everyone. The
/// `Host` header counts too, or a web page could reach the port by a name of its own that resolves to loopback.
fn is_local(bound: Address, host: Option<&HeaderValue>) -> bool {
    let names_loopback = |host: Authority| {
        let address = host.host().trim_matches(['[', ']']).parse::<IpAddr>();
        host.host() == "localhost" || address.is_ok_and(|address| address.is_loopback())
    };
    matches!(bound, Address::At(address) if address.ip().is_loopback())
        && host.and_then(|host| Authority::try_from(host.as_bytes()).ok()).is_some_and(names_loopback)
}

pub(super) struct Routes {
    process: Arc<Process>,
    gatekeeper: Authorizer,
    reviews: BodyReader,
}

impl Routes {
    pub fn new(process: Arc<Process>) -> Self {
        Self {
            process,
            gatekeeper: Authorizer::default(),
            reviews: BodyReader::new(MAX_REVIEW_BYTES, MAX_BYTES_IN_REVIEW),
        }
    }

    pub async fn answer(self: Arc<Self>, door: Door, bound: Address, request: Request) -> Response {
        let is_local = door != Door::Tls && is_local(bound, request.headers().get(header::HOST));
        let Some(page) = Page::at(request.uri().path()) else {
            return text(StatusCode::NOT_FOUND, "there is no such page\n");
        };
        let audience = page.audience(door, is_local);
        if audience == Audience::Nobody {
            return text(StatusCode::NOT_FOUND, "this port does not serve that page; the TLS port (--listen) does\n");
        }
        let (method_fits, allowed) = match page {
            Page::Admission => (request.method() == Method::POST, "POST"),
            _ => (matches!(*request.method(), Method::GET | Method::HEAD), "GET, HEAD"),
        };
        if !method_fits {
            let mut response = text(StatusCode::METHOD_NOT_ALLOWED, format_args!("this page takes {allowed}\n"));
            response.headers_mut().insert(header::ALLOW, HeaderValue::from_static(allowed));
            return response;
        }
        if page == Page::Admission {
            return self.admit(request).await;
        }
        let (head, _) = request.into_parts();
        if audience == Audience::TokenHolders
            && let Err(denial) = self.check_token(&head).await
        {
            return denial.into();
        }
        match page {
            Page::Metrics => content(metrics::CONTENT_TYPE, metrics::render()),
            Page::Version => content(JSON, json!(BUILD).to_string()),
            Page::Configuration => content(JSON, self.process.effective_configuration().to_string()),
            Page::CpuProfile | Page::HeapProfile => self.profile(page, &head).await,
            _ => self.health(page, &head, door, is_local).await,
        }
    }

    async fn check_token(&self, head: &Parts) -> Result<(), Denial> {
        let api = self.process.installation.get().map(|installation| &installation.api);
        self.gatekeeper.admit(api, &head.headers, head.uri.path()).await
    }

    async fn health(&self, page: Page, head: &Parts, door: Door, is_local: bool) -> Response {
        let asked = self.process.checks().into_iter().filter(|check| check.is_liveness || page == Page::Readiness);
        let checks: Vec<_> = [("ping", Ok(()))].into_iter().chain(asked.map(|it| (it.name, it.outcome))).collect();
        let has_reasons = checks.iter().any(|(_, outcome)| outcome.is_err());
        let is_trusted = is_local || (has_reasons && door == Door::Tls && self.check_token(head).await.is_ok());
        match health::report(&head.uri, &checks, if is_trusted { Reasons::Shown } else { Reasons::Withheld }) {
            // As KubeFed spells it.
            (status, words) if words == "ok" && head.uri.path() == "/healthz" => text(status, "OK"),
            (status, words) => text(status, words),
        }
    }

    async fn profile(&self, page: Page, head: &Parts) -> Response {
        if !self.process.options.borrow().serving.profiling {
            return text(StatusCode::NOT_FOUND, "profiles are off; --profiling switches them on\n");
        }
        let profile = match (page, query(&head.uri, "seconds").next().map(|seconds| seconds.parse())) {
            (Page::HeapProfile, None) => profiling::heap().await,
            (Page::HeapProfile, Some(_)) => {
                return text(StatusCode::BAD_REQUEST, "a heap profile takes no seconds; compare two with -diff_base\n");
            }
            (_, None) => profiling::cpu(Duration::from_secs(DEFAULT_PROFILE_SECONDS)).await,
            (_, Some(Ok(seconds @ 1..=MAX_PROFILE_SECONDS))) => profiling::cpu(Duration::from_secs(seconds)).await,
            _ => return text(StatusCode::BAD_REQUEST, format_args!("give seconds from 1 to {MAX_PROFILE_SECONDS}\n")),
        };
        profile.map(|profile| content("application/octet-stream", profile)).unwrap_or_else(|error| {
            let status = match error {
                ProfileError::Busy => StatusCode::CONFLICT,
                ProfileError::NotSampling => StatusCode::NOT_FOUND,
                ProfileError::NoRoom { .. } => StatusCode::INSUFFICIENT_STORAGE,
                ProfileError::Failed(_) => StatusCode::INTERNAL_SERVER_ERROR,
            };
            let mut response = text(status, format_args!("{error}\n"));
            // Without it, `go tool pprof` shows the code but not the words.
            response.headers_mut().insert("x-go-pprof", HeaderValue::from_static("1"));
            response
        })
    }

    async fn admit(&self, request: Request) -> Response {
        let (review, _budget) = match self.reviews.read(request.into_body()).await {
            Ok(read) => read,
            Err((status, words)) => return text(status, words),
        };
        match tokio::time::timeout(REVIEW_DEADLINE, self.process.admit(review)).await {
            Ok(Some(answer)) => content(JSON, answer),
            _ => text(StatusCode::SERVICE_UNAVAILABLE, "the webhook has no answer to this\n"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{Audience::*, *};

    #[test]
    fn plain_ports_show_only_what_kubefeds_did_unless_they_are_local() {
        // On the health port, the metrics port, the health port when it is local, and the TLS port.
        let cases = [
            ("/healthz", [Anyone, Nobody, Anyone, Anyone]),
            ("/readyz/host-api", [Anyone, Nobody, Anyone, Anyone]),
            ("/metrics", [Nobody, Anyone, Nobody, TokenHolders]),
            ("/version", [Anyone, Anyone, Anyone, TokenHolders]),
            ("/configz", [Nobody, Nobody, Anyone, TokenHolders]),
            ("/debug/pprof/profile", [Nobody, Nobody, Anyone, TokenHolders]),
            ("/debug/pprof/heap", [Nobody, Nobody, Anyone, TokenHolders]),
            ("/admit", [Nobody, Nobody, Nobody, Anyone]),
        ];
        for (path, expected) in cases {
            let doors = [(Door::Health, false), (Door::Metrics, false), (Door::Health, true), (Door::Tls, false)];
            assert_eq!(doors.map(|(door, local)| Page::at(path).unwrap().audience(door, local)), expected, "{path}");
        }
        assert_eq!(["/healthz/../configz", "//configz", "/metrics/", "*"].map(Page::at), [None; 4]);
    }

    #[test]
    fn local_means_bound_to_loopback_and_called_by_that_name() {
        let cases = [
            ("127.0.0.1:1", "127.0.0.1:1", true),
            ("127.0.0.1:1", "localhost:9", true),
            ("[::1]:1", "[::1]:1", true),
            ("127.0.0.1:1", "localhost.example.com:1", false),
            ("127.0.0.1:1", "", false),
            (":1", "127.0.0.1:1", false),
            ("0.0.0.0:1", "localhost", false),
        ];
        for (bound, host, expected) in cases {
            assert_eq!(
                is_local(bound.parse().unwrap(), Some(&HeaderValue::from_static(host))),
                expected,
                "{bound} {host}"
            );
        }
    }
}
