//! The state that the handlers of requests share.

use std::sync::Arc;

use super::{freshness::Freshness, suggestions::Suggestions};
use crate::fleet::live::Live;

pub(super) struct Site {
    pub live: Arc<Live>,
    pub freshness: Freshness,
    pub suggestions: Suggestions,
    /// The name of the host's context.
    pub context: String,
    pub port: u16,
    /// The first segment of every path that has data, which keeps other users of this machine out. The page moves it
    /// from its address to the browser's storage for this port. A cookie would be sent to every port of the host.
    pub secret: String,
}
