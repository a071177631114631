//! The dashboard's routes: the page's files, and the two JSON documents that the page asks for.

use std::sync::Arc;

use axum::{Router, extract::State, middleware, routing::get};
use federation_runtime::{
    Key,
    server::{Response, content, query, text},
};
use http::{StatusCode, Uri};

use super::{
    access,
    files::{FILES, File},
    pages,
    site::Site,
};
use crate::fleet::explanation::explain;

const JSON: &str = "application/json";

pub(super) fn router(site: Arc<Site>) -> Router {
    let mut routes = Router::new().route("/api/fleet", get(fleet)).route("/api/explain", get(explanation));
    for File { path, content_type, body } in FILES {
        routes = routes.route(path, get(move || async move { content(content_type, body) }));
    }
    let routes = routes.fallback(async || text(StatusCode::NOT_FOUND, "there is no such page\n"));
    // `authorize` takes the secret off the path, so it has to run before a route is chosen, in an outer router.
    Router::new()
        .fallback_service(routes.with_state(site.clone()))
        .layer(middleware::from_fn_with_state(site, access::authorize))
        .layer(middleware::map_response(access::add_security_headers))
}

async fn fleet(State(site): State<Arc<Site>>, uri: Uri) -> Response {
    content(JSON, pages::fleet(&site, &site.live.view.borrow(), &uri).to_string())
}

/// Explains one of the objects that the page shows. Any other is not found, even if the user could read it.
async fn explanation(State(site): State<Arc<Site>>, uri: Uri) -> Response {
    let [type_name, namespace, name] =
        ["type", "namespace", "name"].map(|name| query(&uri, name).next().unwrap_or_default());
    let key = Key::new(Some(&namespace), &name);
    let (installation, is_shown, policy) = {
        let view = site.live.view.borrow();
        let row = view.overview.rows().find(|row| row.type_name == type_name && row.key() == key);
        (view.installation.clone(), row.is_some(), row.and_then(|row| view.overview.policy_of(row)).cloned())
    };
    let Some(type_) = installation.types.iter().find(|each| each.name == type_name).filter(|_| is_shown) else {
        return text(StatusCode::NOT_FOUND, "There is no such object. It may have been deleted.");
    };
    let explained = explain(&installation, type_, &key).await;
    match explained.and_then(|explanation| pages::explanation(&explanation, policy.as_ref(), &site.suggestions)) {
        Ok(page) => content(JSON, page.to_string()),
        Err(error) => text(StatusCode::BAD_GATEWAY, format_args!("{error:#}")),
    }
}
