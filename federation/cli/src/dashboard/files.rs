//! The files of the page, which are built into the program.

const JAVASCRIPT: &str = "text/javascript; charset=utf-8";

pub(super) struct File {
    pub path: &'static str,
    pub content_type: &'static str,
    pub body: &'static str,
}

/// These have no data of any cluster, so they are served without the secret too.
pub(super) const FILES: [File; 8] = [
    File { path: "/", content_type: "text/html; charset=utf-8", body: include_str!("page/index.html") },
    File { path: "/style.css", content_type: "text/css; charset=utf-8", body: include_str!("page/style.css") },
    File { path: "/main.js", content_type: JAVASCRIPT, body: include_str!("page/main.js") },
    File { path: "/address.js", content_type: JAVASCRIPT, body: include_str!("page/address.js") },
    File { path: "/draw.js", content_type: JAVASCRIPT, body: include_str!("page/draw.js") },
    File { path: "/parts.js", content_type: JAVASCRIPT, body: include_str!("page/parts.js") },
    File { path: "/views.js", content_type: JAVASCRIPT, body: include_str!("page/views.js") },
    File { path: "/icon.svg", content_type: "image/svg+xml", body: include_str!("page/icon.svg") },
];
