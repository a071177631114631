//! What each path answers, and who may ask on which port.

use std::{net::IpAddr, sync::Arc, time::Duration};

use axum::{
    Router,
    extract::State,
    middleware::{Next, from_fn_with_state},
    routing::MethodRouter,
};
use federation_runtime::{
    server::{
        self, Address, Authorizer, BodyError, BodyReader, Denial, Request, Response, content, get,
        health::{self, Reasons, Report},
        post, query, text,
    },
    telemetry::profiling::{self, ProfileError},
};
use http::{HeaderMap, HeaderValue, StatusCode, Uri, header, uri::Authority};
use serde_json::json;

use crate::framework::{options::PortKind, process::Process, version::BUILD};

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
    const ALL: [Self; 8] = [
        Self::Liveness,
        Self::Readiness,
        Self::Metrics,
        Self::Version,
        Self::Configuration,
        Self::CpuProfile,
        Self::HeapProfile,
        Self::Admission,
    ];

    fn paths(self) -> Vec<String> {
        match self {
            // KubeFed's /healthz never fails, and its chart restarts a manager whose /healthz does.
            Self::Liveness => [health::paths("healthz"), health::paths("livez")].concat(),
            Self::Readiness => health::paths("readyz").into(),
            Self::Metrics => vec!["/metrics".into()],
            Self::Version => vec!["/version".into()],
            Self::Configuration => vec!["/configz".into()],
            Self::CpuProfile => vec!["/debug/pprof/profile".into()],
            Self::HeapProfile => vec!["/debug/pprof/heap".into()],
            Self::Admission => vec!["/admit".into()],
        }
    }

    fn handler(self) -> MethodRouter<Endpoint> {
        match self {
            Self::Liveness | Self::Readiness => get(probe),
            Self::Metrics => get(server::metrics),
            Self::Version => get(async || content(JSON, json!(BUILD).to_string())),
            Self::Configuration => get(configuration),
            Self::CpuProfile | Self::HeapProfile => get(profile),
            Self::Admission => post(admit),
        }
    }

    fn audience(self, port_kind: PortKind, is_local: bool) -> Audience {
        match (self, port_kind) {
            (Self::Liveness | Self::Readiness, PortKind::Health | PortKind::Tls) | (Self::Admission, PortKind::Tls) => {
                Audience::Anyone
            }
            (_, PortKind::Tls) => Audience::TokenHolders,
            (Self::Metrics, PortKind::Metrics) | (Self::Version, _) => Audience::Anyone,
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

/// What the handlers of all ports share.
pub(super) struct Routes {
    process: Arc<Process>,
    authorizer: Authorizer,
    reviews: BodyReader,
}

/// One page on one port. It is the state of that page's handler and middleware.
#[derive(Clone)]
struct Endpoint {
    routes: Arc<Routes>,
    page: Page,
    port_kind: PortKind,
    bound: Address,
}

impl Routes {
    pub fn new(process: Arc<Process>) -> Self {
        let reviews = BodyReader::new(MAX_REVIEW_BYTES, MAX_BYTES_IN_REVIEW);
        Self { process, authorizer: Authorizer::default(), reviews }
    }

    /// Returns the router for one port. It checks the port first, then the method, and then the token.
    pub fn router(self: &Arc<Self>, port_kind: PortKind, bound: Address) -> Router {
        route_pages(|page| {
            let endpoint = Endpoint { routes: self.clone(), page, port_kind, bound };
            page.handler()
                .route_layer(from_fn_with_state(endpoint.clone(), require_token))
                .layer(from_fn_with_state(endpoint.clone(), require_port))
                .with_state(endpoint)
        })
    }
}

fn route_pages(handler_for: impl Fn(Page) -> MethodRouter) -> Router {
    let mut router = Router::new().fallback(server::not_found);
    for page in Page::ALL {
        for path in page.paths() {
            router = router.route(&path, handler_for(page));
        }
    }
    router
}

impl Endpoint {
    fn is_local(&self, headers: &HeaderMap) -> bool {
        self.port_kind != PortKind::Tls && is_local(self.bound, headers.get(header::HOST))
    }

    fn audience(&self, headers: &HeaderMap) -> Audience {
        self.page.audience(self.port_kind, self.is_local(headers))
    }

    async fn check_token(&self, headers: &HeaderMap, uri: &Uri) -> Result<(), Denial> {
        let api = self.routes.process.installation.get().map(|installation| &installation.api);
        self.routes.authorizer.authorize(api, headers, uri.path()).await
    }
}

async fn require_port(State(endpoint): State<Endpoint>, request: Request, next: Next) -> Response {
    if endpoint.audience(request.headers()) == Audience::Nobody {
        return text(StatusCode::NOT_FOUND, "this port does not serve that page; the TLS port (--listen) does\n");
    }
    next.run(request).await
}

async fn require_token(State(endpoint): State<Endpoint>, request: Request, next: Next) -> Result<Response, Denial> {
    if endpoint.audience(request.headers()) != Audience::Anyone {
        endpoint.check_token(request.headers(), request.uri()).await?;
    }
    Ok(next.run(request).await)
}

async fn probe(State(endpoint): State<Endpoint>, headers: HeaderMap, uri: Uri) -> Report {
    let process = &endpoint.routes.process;
    let checks = if endpoint.page == Page::Readiness { process.readiness_checks() } else { process.liveness_checks() };
    let has_reasons = checks.iter().any(|check| check.failure.is_some());
    let is_trusted = endpoint.is_local(&headers)
        || (has_reasons && endpoint.port_kind == PortKind::Tls && endpoint.check_token(&headers, &uri).await.is_ok());
    let mut report = health::report(&uri, &checks, if is_trusted { Reasons::Shown } else { Reasons::Withheld });
    // KubeFed answers in capitals.
    if report.body == "ok" && uri.path() == "/healthz" {
        report.body.make_ascii_uppercase();
    }
    report
}

async fn configuration(State(endpoint): State<Endpoint>) -> Response {
    content(JSON, endpoint.routes.process.effective_configuration().to_string())
}

async fn profile(State(endpoint): State<Endpoint>, uri: Uri) -> Response {
    if !endpoint.routes.process.options.borrow().serving.profiling {
        return text(StatusCode::NOT_FOUND, "profiles are off; --profiling switches them on\n");
    }
    let profile = match (endpoint.page, query(&uri, "seconds").next().map(|seconds| seconds.parse())) {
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

async fn admit(State(endpoint): State<Endpoint>, request: Request) -> Result<Response, BodyError> {
    let review = endpoint.routes.reviews.read(request.into_body()).await?;
    Ok(match tokio::time::timeout(REVIEW_DEADLINE, endpoint.routes.process.admit(review.bytes.clone())).await {
        Ok(Some(answer)) => content(JSON, answer),
        _ => text(StatusCode::SERVICE_UNAVAILABLE, "the webhook has no answer to this\n"),
    })
}

#[cfg(test)]
mod tests {
    use axum::{Extension, body::Body};
    use tower::ServiceExt;

    use super::{Audience::*, *};

    async fn page_at(path: &str) -> Option<Page> {
        let router = route_pages(|page| get(async move || Extension(page)));
        let response = router.oneshot(http::Request::get(path).body(Body::empty()).unwrap()).await.unwrap();
        response.extensions().get().copied()
    }

    #[tokio::test]
    async fn plain_ports_show_only_what_kubefeds_did_unless_they_are_local() {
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
            let port_kinds = [
                (PortKind::Health, false),
                (PortKind::Metrics, false),
                (PortKind::Health, true),
                (PortKind::Tls, false),
            ];
            let page = page_at(path).await.unwrap();
            assert_eq!(port_kinds.map(|(port_kind, local)| page.audience(port_kind, local)), expected, "{path}");
        }
        for path in ["/healthz/../configz", "//configz", "/metrics/", "*"] {
            assert_eq!(page_at(path).await, None, "{path}");
        }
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
