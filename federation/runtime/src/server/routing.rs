//! Helpers for axum routes. Every response has a content type, and every refusal says its cause in plain text.

use std::fmt::Display;

use axum::{
    body::Body,
    handler::Handler,
    response::{IntoResponse, Response},
    routing::MethodRouter,
};
use http::{
    HeaderValue, StatusCode, Uri,
    header::{ALLOW, CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS},
};
use percent_encoding::percent_decode_str;

use crate::telemetry::metrics::{self, render};

/// Routes `GET` and `HEAD` to `handler`, and refuses other methods.
pub fn get<T: 'static, S: Clone + Send + Sync + 'static>(handler: impl Handler<T, S>) -> MethodRouter<S> {
    axum::routing::get(handler).fallback(async || wrong_method("GET, HEAD"))
}

/// Routes `POST` to `handler`, and refuses other methods.
pub fn post<T: 'static, S: Clone + Send + Sync + 'static>(handler: impl Handler<T, S>) -> MethodRouter<S> {
    axum::routing::post(handler).fallback(async || wrong_method("POST"))
}

fn wrong_method(allowed: &'static str) -> Response {
    ([(ALLOW, allowed)], text(StatusCode::METHOD_NOT_ALLOWED, format_args!("this page takes {allowed}\n")))
        .into_response()
}

/// The fallback handler, for a path that has no route.
pub async fn not_found() -> Response {
    text(StatusCode::NOT_FOUND, "there is no such page\n")
}

/// The handler for `/metrics`.
pub async fn metrics() -> Response {
    content(metrics::CONTENT_TYPE, render())
}

/// Makes a 200 response.
pub fn content(content_type: &'static str, body: impl Into<Body>) -> Response {
    let mut response = Response::new(body.into());
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    response.headers_mut().insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    response
}

/// Makes a response in plain text.
pub fn text(status: StatusCode, message: impl Display) -> Response {
    (status, content("text/plain; charset=utf-8", message.to_string())).into_response()
}

/// Returns every value of one query parameter. A bare `?name` gives an empty one, and `+` is a space, as browsers send it.
pub fn query<'a>(uri: &'a Uri, name: &'a str) -> impl Iterator<Item = String> + 'a {
    let pairs = uri.query().unwrap_or_default().split('&').map(|pair| pair.split_once('=').unwrap_or((pair, "")));
    let decode = |value: &str| percent_decode_str(&value.replace('+', " ")).decode_utf8_lossy().into_owned();
    pairs.filter(move |(key, _)| *key == name).map(move |(_, value)| decode(value))
}
