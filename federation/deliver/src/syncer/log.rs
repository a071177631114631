//! Log lines that say which member, type and object they are about.

/// Logs an event in a span with the syncer's member and kind, and with the copy's key if there is one.
///
/// The span is made for this one line, at the line's own level. A span around each task would take memory for every
/// type in every member, and one around each step an allocation for every copy, although nearly all steps log nothing.
macro_rules! log_in_span {
    ($level:ident, $syncer:expr, $key:expr, $($event:tt)+) => {{
        let key: Option<&federation_runtime::Key> = $key;
        let span = tracing::span!(
            parent: None,
            tracing::Level::$level,
            "sync",
            cluster = $syncer.member.as_deref(),
            kind = $syncer.spec.target.kind,
            key = key.map(tracing::field::display),
        );
        span.in_scope(|| tracing::event!(tracing::Level::$level, $($event)+));
    }};
}

pub(crate) use log_in_span;
