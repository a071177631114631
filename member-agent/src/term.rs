//! One term: load what was stored, then deliver, call the manager and store, all at once.

use std::time::Duration;

use federation_deliver::Connection;
use federation_link::agent::Client;
use federation_runtime::{Api, ApiError, Backoff, Fence, Key, Meta, Request, Resource, client::ClientOptions};
use k8s_openapi::api::core::v1::Namespace;
use tokio::{
    sync::{Notify, mpsc, watch},
    time::{sleep, timeout},
};

use crate::{
    agent::Agent,
    connector::Connector,
    join_secret::JoinSecret,
    keyring::{self, Keyring},
    secrets::Secrets,
    state::{Loaded, StateStore},
};

const LOAD_RETRY: Backoff = Backoff { longest: Duration::from_secs(5), ..Backoff::DEFAULT };
/// The time for the save at a stop, which is well within the grace period of a pod.
const LAST_SAVE: Duration = Duration::from_secs(5);
/// How many deletions of Secrets may wait. Most are the agent's own, during a save. A Secret whose deletion is missed
/// is written at the next save.
const DELETIONS_WAITING: usize = 1024;
const DRAIN: Duration = Duration::from_millis(500);

/// Runs one term, which began with the `current` join Secret. It returns once the process is to stop, and nothing
/// writes any more.
pub async fn run(agent: &Agent, fence: &Fence, current: &JoinSecret, join_secret: watch::Receiver<Option<JoinSecret>>) {
    let api = |name, limits| {
        Api::with_options(
            agent.dialer.named(name),
            ClientOptions { limits, fence: fence.clone(), ..ClientOptions::default() },
        )
    };
    let secrets = Secrets::new(api("agent-state", Default::default()), &agent.system_namespace, &current.uid);
    let load = async {
        let mut failures = 0;
        loop {
            match tokio::try_join!(cluster_id(agent, &secrets.api), Keyring::load(&secrets), StateStore::load(&secrets))
            {
                Ok(loaded) => return loaded,
                Err(error) => tracing::warn!("cannot read what the agent has stored in the member: {error}"),
            }
            failures += 1;
            sleep(LOAD_RETRY.after(failures)).await;
        }
    };
    let Some((cluster_id, keyring, Loaded { mut store, stored })) = agent.stopping.run_until_cancelled(load).await
    else {
        return;
    };
    let connection = Connection::over(api("agent", agent.options.limits()));
    let client = Client::new(connection, &current.settings.member, &agent.system_namespace, stored);
    let connector = Connector { client: &client, keyring, cluster_id, health: &agent.health };
    let (identity_deleted, (tell_state, state_deleted)) = (Notify::new(), mpsc::channel(DELETIONS_WAITING));
    let sort_deletion = |name: String| match name == keyring::SECRET {
        true => identity_deleted.notify_one(),
        false => drop(tell_state.try_send(name)),
    };
    let work = async {
        tokio::join!(
            client.run(),
            connector.run(join_secret),
            connector.keyring.restore(&identity_deleted),
            store.keep(&client, state_deleted, &agent.health),
            secrets.follow_deletions(sort_deletion),
        )
    };
    agent.stopping.run_until_cancelled(work).await;

    if !matches!(timeout(LAST_SAVE, store.save(&client)).await, Ok(Ok(()))) {
        tracing::warn!("stopping with the latest desired state not stored; the manager will send it again");
    }
    fence.drain(DRAIN).await;
}

async fn cluster_id(agent: &Agent, api: &Api) -> Result<String, ApiError> {
    let path = Resource::of::<Namespace>().path(&Key::new(None, &agent.system_namespace));
    Ok(<Meta>::of(&api.send(Request::get(path).metadata()).await?)?.uid)
}
