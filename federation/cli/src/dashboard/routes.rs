//! Who is answered, and with what.

use std::sync::Arc;

use federation_runtime::{
    Key,
    server::{Request, Response, content, query, text},
};
use http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode, Uri, header};
use subtle::ConstantTimeEq;

use super::{pages, site::Site};
use crate::fleet::explanation::explain;

const JSON: &str = "application/json";
/// The page itself. It holds nothing of a cluster, so it is served without the secret too.
const FILES: [(&str, &str, &str); 8] = [
    ("/", "text/html; charset=utf-8", include_str!("page/index.html")),
    ("/style.css", "text/css; charset=utf-8", include_str!("page/style.css")),
    ("/main.js", "text/javascript; charset=utf-8", include_str!("page/main.js")),
    ("/address.js", "text/javascript; charset=utf-8", include_str!("page/address.js")),
    ("/draw.js", "text/javascript; charset=utf-8", include_str!("page/draw.js")),
    ("/parts.js", "text/javascript; charset=utf-8", include_str!("page/parts.js")),
    ("/views.js", "text/javascript; charset=utf-8", include_str!("page/views.js")),
    ("/icon.svg", "image/svg+xml", include_str!("page/icon.svg")),
];
const GUARDS: [(HeaderName, &str); 4] = [
    (
        header::CONTENT_SECURITY_POLICY,
        "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'",
    ),
    (header::CACHE_CONTROL, "no-store"),
    (header::REFERRER_POLICY, "no-referrer"),
    (HeaderName::from_static("cross-origin-resource-policy"), "same-origin"),
];

impl Site {
    pub async fn answer(self: Arc<Self>, request: Request) -> Response {
        let (uri, route) = (request.uri(), self.route(request.uri().path()));
        let file = FILES.iter().find(|(path, ..)| *path == route.unwrap_or(uri.path()));
        let mut response = match (route, file) {
            _ if !self.is_own(request.headers()) => {
                text(StatusCode::FORBIDDEN, "the Host or Origin is not this dashboard's\n")
            }
            (None, None) => text(StatusCode::FORBIDDEN, "open the whole address that the command has printed\n"),
            _ if ![Method::GET, Method::HEAD].contains(request.method()) => {
                text(StatusCode::METHOD_NOT_ALLOWED, "the dashboard only reads\n")
            }
            (_, Some((_, content_type, body))) => content(content_type, *body),
            (Some("/api/fleet"), _) => content(JSON, pages::fleet(&self, &self.live.view.borrow(), uri).to_string()),
            (Some("/api/explain"), _) => self.explain(uri).await,
            _ => text(StatusCode::NOT_FOUND, "there is no such page\n"),
        };
        response.headers_mut().extend(GUARDS.map(|(name, value)| (name, HeaderValue::from_static(value))));
        response
    }

    /// The part of `path` after the secret, or `None` if the path does not begin with the secret.
    fn route<'p>(&self, path: &'p str) -> Option<&'p str> {
        let path = path.strip_prefix('/')?;
        let (offered, route) = path.split_at(path.find('/')?);
        bool::from(offered.as_bytes().ct_eq(self.secret.as_bytes())).then_some(route)
    }

    /// Another site's page can reach loopback: under its own name by DNS rebinding, or under ours with its Origin.
    fn is_own(&self, headers: &HeaderMap) -> bool {
        let all_are = |name, scheme: &str| {
            let is_ours = |value: &HeaderValue| {
                ["127.0.0.1", "localhost"].iter().any(|host| {
                    *value == format!("{scheme}{host}:{}", self.port)
                        || (self.port == 80 && *value == format!("{scheme}{host}"))
                })
            };
            headers.get_all(name).iter().all(is_ours)
        };
        headers.contains_key(header::HOST) && all_are(header::HOST, "") && all_are(header::ORIGIN, "http://")
    }

    async fn explain(&self, uri: &Uri) -> Response {
        let [type_name, namespace, name] =
            ["type", "namespace", "name"].map(|name| query(uri, name).next().unwrap_or_default());
        let key = Key::new(Some(&namespace), &name);
        let (installation, is_shown) = {
            let view = self.live.view.borrow();
            let is_shown = view.overview.rows().any(|row| row.type_name == type_name && row.key() == key);
            (view.installation.clone(), is_shown)
        };
        let Some(type_) = installation.types.iter().find(|each| each.name == type_name).filter(|_| is_shown) else {
            return text(StatusCode::NOT_FOUND, "There is no such object. It may have been deleted.");
        };
        match explain(&installation, type_, &key)
            .await
            .and_then(|explanation| pages::explanation(&explanation, &self.commands))
        {
            Ok(page) => content(JSON, page.to_string()),
            Err(error) => text(StatusCode::BAD_GATEWAY, format_args!("{error:#}")),
        }
    }
}
