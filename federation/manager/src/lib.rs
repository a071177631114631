//! The host's controllers: types, clusters, sync and status.

mod clusters;
mod host;
mod installation;
mod kubefed_lock;
mod namespaces;
mod replicas;
mod seats;
mod status;
mod sync;
mod types;

use std::sync::Arc;

use federation_crds::core::Feature;
use federation_runtime::{
    Api, ApiError, Task,
    client::{ConnectError, Dialer},
};
use tokio_util::sync::CancellationToken;

use crate::{host::Host, kubefed_lock::KubeFedLock};

#[derive(Clone, Debug)]
pub struct Settings {
    pub system_namespace: String,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot connect to the host: {0}")]
    Connect(ConnectError),
    #[error("cannot {action} on the host: {cause}; check the host's address and the manager's rights")]
    Host { action: String, cause: ApiError },
    #[error("there is no KubeFedConfig \"{0}/kubefed\"; run `federation install`, or correct --kubefed-namespace")]
    NotInstalled(String),
    #[error("KubeFedConfig \"{namespace}/kubefed\" is invalid: {cause}")]
    InvalidConfig { namespace: String, cause: String },
    #[error("a controller failed; the cause is in the log above")]
    ControllerFailed,
}

/// Runs every controller until `shutdown` is cancelled.
pub async fn run(config: kube::Config, settings: Settings, shutdown: CancellationToken) -> Result<(), Error> {
    let start = async {
        let api = Api::new(Dialer::load(&config).await.map_err(Error::Connect)?);
        installation::load(api, settings.system_namespace).await
    };
    let Some(host) = shutdown.run_until_cancelled(start).await.transpose()?.map(Arc::new) else {
        return Ok(());
    };
    let mut lock = KubeFedLock::new(&host);
    let outcome = loop {
        match shutdown.run_until_cancelled(lock.acquire()).await {
            Some(Ok(())) => tracing::info!("promoted as leader"),
            ended => break ended.unwrap_or(Ok(())),
        }
        // Any controller that panics cancels this.
        let alive = shutdown.child_token();
        let tasks = start_controllers(host.clone(), &alive);
        let lost_lock = alive.run_until_cancelled(lock.keep()).await.is_some();
        alive.cancel();
        futures::future::join_all(tasks.into_iter().map(Task::stop)).await;
        if !lost_lock {
            break if shutdown.is_cancelled() { Ok(()) } else { Err(Error::ControllerFailed) };
        }
        tracing::warn!("stopped every controller, because KubeFed's leader lock is no longer safely ours");
    };
    lock.release().await;
    outcome
}

fn start_controllers(host: Arc<Host>, alive: &CancellationToken) -> Vec<Task> {
    tracing::info!("Starting cluster controller");
    let (fleet, run_clusters) = clusters::controller(host.clone(), alive.clone());
    let mut tasks = vec![Task::spawn(alive, run_clusters)];
    if host.config.is_enabled(Feature::PushReconciler) {
        let scheduler = host.config.is_enabled(Feature::SchedulerPreferences).then(|| {
            let (scheduler, run_scheduler) = replicas::Scheduler::start(host.clone(), fleet.clone());
            tasks.push(Task::spawn(alive, run_scheduler));
            scheduler
        });
        tasks.push(Task::spawn(alive, types::run(host, fleet, scheduler, alive.clone())));
    }
    tasks
}
