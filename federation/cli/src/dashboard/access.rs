//! Decides which requests are answered, and sets the headers that protect every response.

use std::sync::Arc;

use axum::{extract::State, middleware::Next};
use federation_runtime::server::{Request, Response, text};
use http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode, Uri, header};
use subtle::ConstantTimeEq;

use super::{files::FILES, site::Site};

const SECURITY_HEADERS: [(HeaderName, &str); 4] = [
    (
        header::CONTENT_SECURITY_POLICY,
        "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'",
    ),
    (header::CACHE_CONTROL, "no-store"),
    (header::REFERRER_POLICY, "no-referrer"),
    (HeaderName::from_static("cross-origin-resource-policy"), "same-origin"),
];

/// Refuses a request from another site, one for data without the secret, and any that is no read.
///
/// The secret is the first segment of the path. It is compared here in constant time, and the routes get the rest.
pub(super) async fn authorize(State(site): State<Arc<Site>>, mut request: Request, next: Next) -> Response {
    if !is_own_origin(request.headers(), site.port) {
        return text(StatusCode::FORBIDDEN, "the Host or Origin is not this dashboard's\n");
    }
    match without_secret(request.uri(), &site.secret) {
        Some(rest) => *request.uri_mut() = rest,
        None if FILES.iter().any(|file| file.path == request.uri().path()) => {}
        None => return text(StatusCode::FORBIDDEN, "open the whole address that the command has printed\n"),
    }
    if ![Method::GET, Method::HEAD].contains(request.method()) {
        return text(StatusCode::METHOD_NOT_ALLOWED, "the dashboard only reads\n");
    }
    next.run(request).await
}

pub(super) async fn add_security_headers(mut response: Response) -> Response {
    response.headers_mut().extend(SECURITY_HEADERS.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}

/// The path and query after the secret, or `None` if the path does not begin with the secret.
fn without_secret(uri: &Uri, secret: &str) -> Option<Uri> {
    let target = uri.path_and_query()?.as_str().strip_prefix('/')?;
    let (offered, rest) = target.split_at(target.find('/')?);
    bool::from(offered.as_bytes().ct_eq(secret.as_bytes())).then(|| rest.parse().ok())?
}

/// Whether Host and Origin name this dashboard. Another site's page can reach loopback too: under its own name by DNS
/// rebinding, or under ours with its own Origin.
fn is_own_origin(headers: &HeaderMap, port: u16) -> bool {
    let all_are = |name, scheme: &str| {
        let is_ours = |value: &HeaderValue| {
            ["127.0.0.1", "localhost"].iter().any(|host| {
                *value == format!("{scheme}{host}:{}", port) || (port == 80 && *value == format!("{scheme}{host}"))
            })
        };
        headers.get_all(name).iter().all(is_ours)
    };
    headers.contains_key(header::HOST) && all_are(header::HOST, "") && all_are(header::ORIGIN, "http://")
}
