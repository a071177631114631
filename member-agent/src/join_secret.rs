//! The member's join Secret, which says where the manager is and who the agent is to be.

use federation_link::{
    joining::{JOIN_SECRET, JoinSettings, MissingKey},
    transport::Destination,
};
use federation_runtime::{
    Api, Key, Meta, Resource,
    controller::{
        reflector::{Contents, Store, reflector},
        watch::Query,
    },
    pki::{self, Certificate},
};
use k8s_openapi::api::core::v1::Secret;
use tokio::sync::watch;

use crate::agent::Agent;

#[derive(Clone, PartialEq)]
pub struct JoinSecret {
    pub uid: String,
    pub settings: JoinSettings,
    pub route: Route,
    /// The authorities that must vouch for the manager while the token is used.
    pub authorities: Vec<Certificate>,
}

/// The way to the manager. It has no `Debug`, because of the proxy's password.
#[derive(Clone, PartialEq)]
pub struct Route {
    /// `HOST:PORT`
    pub address: String,
    pub proxy_url: Option<String>,
    pub destination: Destination,
}

impl Route {
    pub fn new(address: &str, proxy_url: Option<&str>) -> Result<Self, &'static str> {
        let destination = Destination::new(address, proxy_url)?;
        Ok(Self { address: address.into(), proxy_url: proxy_url.map(Into::into), destination })
    }
}

/// Publishes each usable state of the Secret, for ever.
pub async fn follow(agent: &Agent, publish: watch::Sender<Option<JoinSecret>>) {
    let key = Key::new(Some(&agent.system_namespace), JOIN_SECRET);
    let api = Api::new(agent.dialer.named("agent-state"));
    let (secret, follow_secret) = reflector(api, Query::one(Resource::of::<Secret>(), &key), decode);
    tokio::join!(follow_secret, publish_changes(agent, secret, publish));
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
enum JoinSecretError {
    #[error("Secret {JOIN_SECRET:?} cannot be decoded")]
    Undecodable,
    #[error(transparent)]
    Incomplete(#[from] MissingKey),
    #[error("Secret {JOIN_SECRET:?} is unusable: {0}")]
    Route(&'static str),
    #[error("Secret {JOIN_SECRET:?} is unusable: as for ca.crt, {0}")]
    Authorities(pki::Error),
}

fn decode(meta: Meta, json: &[u8]) -> Result<JoinSecret, JoinSecretError> {
    let secret = serde_json::from_slice(json).map_err(|_| JoinSecretError::Undecodable)?;
    let settings = JoinSettings::from_secret(&secret)?;
    Ok(JoinSecret {
        uid: meta.uid,
        route: Route::new(&settings.manager_address, settings.proxy_url.as_deref()).map_err(JoinSecretError::Route)?,
        authorities: Certificate::all_in(settings.authorities.as_bytes()).map_err(JoinSecretError::Authorities)?,
        settings,
    })
}

/// Publishes each usable state of the Secret. A bad edit leaves the last good settings in force, and only the Secret's
/// deletion takes them away.
async fn publish_changes(
    agent: &Agent,
    mut secret: Store<Result<JoinSecret, JoinSecretError>>,
    publish: watch::Sender<Option<JoinSecret>>,
) {
    while secret.changed().await.is_ok() {
        let problem = match &*secret.borrow_and_update() {
            Contents::Unknown(cause) => cause.clone(),
            Contents::Synced(found) => match found.values().next().map(|found| (**found).clone()) {
                Some(Ok(join_secret)) => {
                    publish.send_replace(Some(join_secret));
                    None
                }
                Some(Err(error)) => Some(error.to_string()),
                None => {
                    publish.send_replace(None);
                    let namespace = &agent.system_namespace;
                    Some(format!(
                        "waiting for Secret \"{namespace}/{JOIN_SECRET}\"; run `federation join --pull`, or correct \
                         --context or --kubefed-namespace"
                    ))
                }
            },
        };
        if let Some(problem) = &problem {
            tracing::warn!("{problem}");
        }
        *agent.health.join_problem.lock() = problem;
    }
}
