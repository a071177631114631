//! The spans that say which controller, object or member a log line is about.
//!
//! They are at the level `ERROR`, so that they show at every verbosity. A span allocates, so there is one for each task
//! and for each call to the host, and none for a copy or for an object at rest. No field is called `name`, because
//! JSON logs give the span's own name under that key.

use federation_runtime::Key;
use tracing::{Span, error_span};

/// For the task of a named controller, or of one type's sync or status controller.
pub(crate) fn controller(name: &str) -> Span {
    error_span!(parent: None, "controller", controller = name)
}

/// For the work on one object on the host.
pub(crate) fn object(kind: &str, key: &Key) -> Span {
    error_span!("object", kind, %key)
}

/// For the work on one member.
pub(crate) fn member(cluster: &str) -> Span {
    error_span!("member", cluster)
}
