//! What all parts of the agent share.

use std::sync::Arc;

use federation_runtime::client::Dialer;
use tokio_util::sync::CancellationToken;

use crate::{health::AgentHealth, options::Options};

/// What lasts as long as the process.
pub struct Agent {
    pub options: Options,
    pub system_namespace: String,
    pub dialer: Dialer,
    pub health: Arc<AgentHealth>,
    pub stopping: CancellationToken,
}
