//! The named health checks of one replica.

use std::{sync::atomic::Ordering, time::Duration};

use federation_runtime::{ApiError, Request, controller::conditions::Aspect, server::health::Check};
use k8s_openapi::apimachinery::pkg::version::Info;
use tokio::time::{Instant, sleep};

use crate::framework::process::{Health, Installation, Process};

const HOST_PROBE_PERIOD: Duration = Duration::from_secs(5);
/// How often to look whether every cache is filled. It is longer than the gap between one list's end and the start of
/// the lists that it leads to.
const SYNC_POLL: Duration = Duration::from_millis(250);

impl Process {
    /// The checks whose failure a restart would mend.
    pub fn liveness_checks(&self) -> Vec<Check> {
        let is_stuck = self.health.election_due.lock().is_some_and(|due| due < Instant::now());
        let failure = is_stuck.then(|| "the election has stopped making rounds".into());
        vec![Check::PING, Check { name: "leader-election", failure }]
    }

    /// The checks whose failure says that this replica should get no traffic. They include those for liveness.
    pub fn readiness_checks(&self) -> Vec<Check> {
        let Health { host_failure, has_synced, .. } = &self.health;
        let not_started = self.installation.get().is_none().then(|| "the host has not answered yet".to_owned());
        let unsynced = (!has_synced.load(Ordering::Relaxed)).then(|| self.unsynced().unwrap_or("starting".into()));
        let failing = self.findings.current().into_iter().find(|finding| finding.aspect == Aspect::Unavailable);
        let mut checks = self.liveness_checks();
        checks.extend([
            Check { name: "host-api", failure: not_started.or_else(|| host_failure.lock().clone()) },
            Check { name: "cache-sync", failure: unsynced },
            Check { name: "controllers", failure: failing.map(|finding| finding.message) },
            Check { name: "shutdown", failure: self.stopping.is_cancelled().then(|| "the manager is stopping".into()) },
        ]);
        checks
    }

    /// Keeps the checks current, for ever.
    pub async fn keep_checks_current(&self, installation: &Installation) {
        let await_sync = async {
            let mut synced_polls = 0;
            while synced_polls < 2 {
                sleep(SYNC_POLL).await;
                synced_polls = if self.unsynced().is_some() { 0 } else { synced_polls + 1 };
            }
            self.health.has_synced.store(true, Ordering::Relaxed);
        };
        let probe_host = async {
            loop {
                sleep(HOST_PROBE_PERIOD).await;
                let failure = probe(installation).await.err();
                *self.health.host_failure.lock() = failure.map(|error| format!("the host does not answer: {error}"));
            }
        };
        tokio::join!(await_sync, probe_host);
    }
}

async fn probe(installation: &Installation) -> Result<(), ApiError> {
    let get = |path| installation.api.send_within(Request::get(path), HOST_PROBE_PERIOD);
    get("/readyz").await?;
    let version: Info = serde_json::from_slice(&get("/version").await?)?;
    installation.kubernetes_version.send_replace(version.git_version);
    Ok(())
}
