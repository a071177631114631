//! What `install` finds on the host before its first write.

use federation_crds::core::{FederatedTypeConfig, Scope};

use crate::client::Client;

/// The installation as it is, or as it will be if it is new.
pub struct Existing<'a> {
    pub host: &'a Client,
    pub namespace: &'a str,
    pub scope: Scope,
    pub types: Vec<FederatedTypeConfig>,
    /// Whether the namespace has a KubeFedConfig.
    pub is_installed: bool,
    pub made_by_kubefed: bool,
}
