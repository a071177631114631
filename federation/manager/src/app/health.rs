//! The named health checks of one replica.

use std::{sync::atomic::Ordering, time::Duration};

use federation_runtime::{ApiError, Request, controller::conditions::Aspect};
use k8s_openapi::apimachinery::pkg::version::Info;
use tokio::time::{Instant, sleep};

use crate::framework::process::{Health, Installation, Process};

const HOST_PROBE_PERIOD: Duration = Duration::from_secs(5);
/// Longer than the gap between one list's end and the start of the lists that it leads to.
const SYNC_POLL: Duration = Duration::from_millis(250);

pub(crate) struct Check {
    pub name: &'static str,
    /// Whether a restart would help. The others only say that this replica should get no traffic.
    pub is_liveness: bool,
    pub outcome: Result<(), String>,
}

impl Process {
    pub fn checks(&self) -> Vec<Check> {
        let Health { host_failure, has_synced, election_due } = &self.health;
        let unless = |failure: Option<String>| failure.map_or(Ok(()), Err);
        let is_stuck = election_due.lock().is_some_and(|due| due < Instant::now());
        let not_started = self.installation.get().is_none().then(|| "the host has not answered yet".to_owned());
        let unsynced = (!has_synced.load(Ordering::Relaxed)).then(|| self.unsynced().unwrap_or("starting".into()));
        let failing = self.findings.current().into_iter().find(|finding| finding.aspect == Aspect::Unavailable);
        [
            ("leader-election", true, is_stuck.then(|| "the election has stopped making rounds".into())),
            ("host-api", false, not_started.or_else(|| host_failure.lock().clone())),
            ("cache-sync", false, unsynced),
            ("controllers", false, failing.map(|finding| finding.message)),
            ("shutdown", false, self.stopping.is_cancelled().then(|| "the manager is stopping".into())),
        ]
        .map(|(name, is_liveness, failure)| Check { name, is_liveness, outcome: unless(failure) })
        .into()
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
