//! What `join --pull` leaves in a member for its agent. The names are stored format.

use k8s_openapi::{ByteString, api::core::v1::Secret};
use serde_json::{Value, json};

/// The name of the agent's Deployment, ServiceAccount and Lease.
pub const AGENT_NAME: &str = "member-agent";
/// The Secret that holds the [`JoinSettings`]. It owns all that the agent stores.
pub const JOIN_SECRET: &str = "member-agent-join";
/// The label on each Secret that the agent writes for itself. The value says what the Secret holds.
pub const AGENT_DATA_LABEL: &str = "kubefed.io/agent-data";
/// The key, in the host's CA bundle, of the authorities that agents pin.
pub const AGENT_AUTHORITIES_KEY: &str = "agent-ca.crt";

const MEMBER: &str = "name";
const ADDRESS: &str = "manager-address";
const TOKEN: &str = "token";
const AUTHORITIES: &str = "ca.crt";
const PROXY: &str = "proxy-url";

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("Secret {JOIN_SECRET:?} has no key {0:?}; run `federation join --pull` again")]
pub struct MissingKey(&'static str);

/// The content of the join Secret. It has no `Debug`, because of the token and the proxy's password.
#[derive(Clone, PartialEq, Eq)]
pub struct JoinSettings {
    /// The name of the KubeFedCluster.
    pub member: String,
    /// `HOST:PORT`
    pub manager_address: String,
    pub token: String,
    /// The authorities that vouch for the manager, in PEM.
    pub authorities: String,
    pub proxy_url: Option<String>,
}

impl JoinSettings {
    pub fn from_secret(secret: &Secret) -> Result<Self, MissingKey> {
        let optional = |key: &str| {
            let text = String::from_utf8_lossy(&secret.data.as_ref()?.get(key)?.0);
            Some(text.trim().to_owned()).filter(|text| !text.is_empty())
        };
        let needed = |key| optional(key).ok_or(MissingKey(key));
        Ok(Self {
            member: needed(MEMBER)?,
            manager_address: needed(ADDRESS)?,
            token: needed(TOKEN)?,
            authorities: needed(AUTHORITIES)?,
            proxy_url: optional(PROXY),
        })
    }

    /// Returns the Secret's `data`. Every key is there, so that it replaces an earlier Secret however it is applied.
    pub fn secret_data(&self) -> Value {
        let encoded = |text: &str| ByteString(text.into());
        json!({
            MEMBER: encoded(&self.member),
            ADDRESS: encoded(&self.manager_address),
            TOKEN: encoded(&self.token),
            AUTHORITIES: encoded(&self.authorities),
            PROXY: encoded(self.proxy_url.as_deref().unwrap_or_default()),
        })
    }
}
