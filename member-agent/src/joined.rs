//! The member's join Secret, which says where the manager is and who the agent is to be.

use std::fmt::Display;

use federation_link::{
    joining::{JOIN_SECRET, JoinSettings},
    transport::Destination,
};
use federation_runtime::{
    Api, Key, Meta, Resource,
    controller::{
        reflector::{Contents, Store, reflector},
        watch::Query,
    },
    pki::Certificate,
};
use k8s_openapi::api::core::v1::Secret;
use tokio::sync::watch;

use crate::Agent;

#[derive(Clone, PartialEq)]
pub struct Joined {
    pub uid: String,
    pub settings: JoinSettings,
    pub route: Route,
    /// What the manager's certificate must stem from while the token is used.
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
pub async fn follow(agent: &Agent, publish: watch::Sender<Option<Joined>>) {
    let key = Key::new(Some(&agent.system_namespace), JOIN_SECRET);
    let api = Api::new(agent.dialer.named("agent-state"));
    let (secret, follow_secret) = reflector(api, Query::one(Resource::of::<Secret>(), &key), decode);
    tokio::join!(follow_secret, announce(agent, secret, publish));
}

fn decode(meta: Meta, json: &[u8]) -> Result<Joined, String> {
    let secret = serde_json::from_slice(json).map_err(|_| format!("Secret {JOIN_SECRET:?} cannot be decoded"))?;
    let settings = JoinSettings::from_secret(&secret)?;
    let unusable = |cause: &dyn Display| format!("Secret {JOIN_SECRET:?} is unusable: {cause}");
    let route = Route::new(&settings.manager_address, settings.proxy_url.as_deref());
    let authorities = Certificate::all_in(settings.authorities.as_bytes());
    Ok(Joined {
        uid: meta.uid,
        route: route.map_err(|remedy| unusable(&remedy))?,
        authorities: authorities.map_err(|error| unusable(&format_args!("as for ca.crt, {error}")))?,
        settings,
    })
}

/// A bad edit leaves the last good settings in force. Only the Secret's deletion takes them away.
async fn announce(agent: &Agent, mut secret: Store<Result<Joined, String>>, publish: watch::Sender<Option<Joined>>) {
    while secret.changed().await.is_ok() {
        let problem = match &*secret.borrow_and_update() {
            Contents::Unknown(cause) => cause.clone(),
            Contents::Synced(found) => match found.values().next().map(|found| (**found).clone()) {
                Some(Ok(joined)) => {
                    publish.send_replace(Some(joined));
                    None
                }
                Some(Err(problem)) => Some(problem),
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
        problem.iter().for_each(|problem| tracing::warn!("{problem}"));
        *agent.health.unjoined.lock() = problem;
    }
}
