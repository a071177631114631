//! Probes one member, and publishes whether it is ready.

use std::{sync::Arc, time::Duration};

use federation_crds::core::{KubeFedCluster, KubeFedClusterSpec, KubeFedClusterStatus};
use federation_deliver::{Connection, Credentials, Probe, ProbeError, PushMember};
use federation_plan::{Cadence, Readiness};
use federation_runtime::{Events, Resource, Warning};
use serde_json::json;
use tokio::{
    sync::watch,
    time::{Instant, sleep},
};

use super::{
    Access, Cluster, Link,
    board::Board,
    status::{self, Unready},
};
use crate::{
    credentials::Renewals,
    host::{Host, now},
    metrics::MemberHealth,
};

/// An unchanged status is rewritten this often, so that `lastProbeTime` shows a manager that has stopped.
const REFRESH: Duration = Duration::from_secs(300);
/// One fault can give another error at every probe, which is not worth a write each.
const PERIODS_PER_REWORDING: u32 = 6;
/// Listing nodes is dear in a large member, so it waits one more period for each so many of them.
const NODES_PER_PERIOD: u32 = 25;

pub(super) struct Monitor {
    pub host: Arc<Host>,
    pub board: Arc<Board>,
    pub events: Arc<Events>,
    pub renewals: Renewals,
    pub cluster: Arc<Cluster>,
}

#[derive(Clone)]
pub(super) struct Settings {
    pub cluster: Arc<Cluster>,
    pub access: Access,
}

impl Settings {
    /// Hands them to a running monitor, unless they need another connection. A renewed token and a new latency profile
    /// do not, and so cost no relist.
    pub fn offer_to(&self, running: &watch::Sender<Self>) -> bool {
        let old = running.borrow().clone();
        if old.cluster.meta.generation == self.cluster.meta.generation && old.access == self.access {
            return true;
        }
        let same_account = matches!((&self.access, &old.access), (Ok(new), Ok(old)) if new.continues(old));
        let fits = same_account && self.route() == old.route();
        if fits {
            running.send_replace(self.clone());
        }
        fits
    }

    /// All of the spec that a connection depends on.
    fn route(&self) -> Result<KubeFedClusterSpec, String> {
        let mut spec = self.cluster.spec.clone()?;
        spec.latency_profile = None;
        Ok(spec)
    }
}

impl Monitor {
    /// The first probe of new settings decides. Otherwise the thresholds count from the published state, so that a restart
    /// flips nothing.
    pub fn start(
        self,
        settings: watch::Receiver<Settings>,
        settings_changed: bool,
    ) -> impl Future<Output = ()> + use<> {
        let health = MemberHealth::new(self.name());
        let connection = settings.borrow().access.as_ref().map_err(Clone::clone).and_then(|credentials| {
            let spec = self.cluster.spec.as_ref().map_err(Clone::clone)?;
            let _timer = health.connection_time.time();
            Connection::open(spec, credentials, self.host.member_conduct.clone()).map_err(|error| error.to_string())
        });
        let published = self.cluster.status.as_ref().filter(|status| {
            let current = status.observed_generation.is_none_or(|seen| seen == self.cluster.meta.generation);
            current && !settings_changed && !status.conditions.is_empty()
        });
        let unready = published.map(status::unready_reason);
        let ready = unready.map(|reason| reason.is_none());
        self.board.set_link(self.name(), unready.flatten().map_or(Link::Probing, |reason| Link::Down(reason.into())));
        unready.inspect(|reason| health.show(*reason));
        self.run(connection, settings, Readiness::starting_from(ready), health)
    }

    async fn run(
        mut self,
        opened: Result<Connection, String>,
        mut settings: watch::Receiver<Settings>,
        mut readiness: Readiness,
        health: MemberHealth,
    ) {
        let mut published = self.cluster.status.clone().unwrap_or_default();
        let mut status = published.clone();
        let (mut published_at, mut topology_at) = (None::<Instant>, Instant::now());
        let started = Instant::now();
        let (mut linked_to, mut answered_at) = (None, started);
        loop {
            let Settings { cluster, access } = settings.borrow_and_update().clone();
            self.cluster = cluster;
            let connection = opened.clone().and_then(|connection| {
                connection.carry_on_with(access.as_ref()?).map_err(|error| error.to_string())?;
                Ok(connection)
            });
            let cadence = self.cadence();
            let timer = health.probe_time.time();
            let outcome = self.probe(&connection).await;
            drop(timer);
            if outcome.as_ref().is_err_and(Unready::is_certain) {
                readiness = Readiness::starting_from(Some(false));
            }
            if outcome.is_ok() {
                answered_at = Instant::now();
            }
            if readiness.observe_with_grace(outcome.is_ok(), answered_at.elapsed(), cadence) == outcome.is_ok() {
                health.show(outcome.as_ref().err().map(Unready::reason));
                match (&outcome, &connection) {
                    (Ok(probe), Ok(connection)) => {
                        if linked_to.replace(probe.cluster_id.clone()).as_ref() != Some(&probe.cluster_id) {
                            self.link_up(connection, probe);
                        }
                        if Instant::now() >= topology_at {
                            topology_at = Instant::now() + self.read_topology(connection, &mut status).await;
                        }
                    }
                    (Ok(_), Err(_)) => {}
                    (Err(unready), _) => {
                        linked_to = None;
                        self.board.set_link(self.name(), Link::Down(unready.reason().into()));
                    }
                }
                let term = access.as_ref().ok().and_then(Credentials::term);
                let expiry = term.map(|term| self.renewals.condition(self.name(), term, &now()));
                status::record(&mut status, &outcome, expiry, self.cluster.meta.generation, &now());
                let to_the_word = published_at.is_none_or(|at| at.elapsed() >= cadence.period * PERIODS_PER_REWORDING);
                let news = !status::says_the_same(&status, &published, to_the_word);
                if (news || published_at.unwrap_or(started).elapsed() >= REFRESH) && self.publish(&status).await {
                    if let Err(unready) = &outcome
                        && !status::says_the_same(&status, &published, false)
                    {
                        self.warn(unready);
                    }
                    (published, published_at) = (status.clone(), Some(Instant::now()));
                }
            }
            tokio::select! {
                () = sleep(cadence.period.mul_f64(1.0 - fastrand::f64() / 10.0)) => {}
                Ok(()) = settings.changed() => {}
            }
        }
    }

    fn cadence(&self) -> Cadence {
        let profile = self.cluster.spec.as_ref().ok().and_then(|spec| spec.latency_profile);
        Cadence::of(profile.unwrap_or_default(), &self.host.config.cluster_health_check)
    }

    async fn probe(&self, connection: &Result<Connection, String>) -> Result<Probe, Unready> {
        let connection = connection.as_ref().map_err(|cause| Unready::Malformed(cause.clone()))?;
        let timeout = self.host.config.cluster_health_check.timeout();
        let probe = connection.probe(&self.host.system_namespace, timeout).await.map_err(|error| match error {
            ProbeError::Unhealthy => Unready::Unhealthy,
            error => Unready::Unreachable(error.to_string()),
        })?;
        if let Some(id) = &probe.cluster_id {
            self.board.claim(self.name(), id).map_err(Unready::Duplicate)?;
        }
        Ok(probe)
    }

    fn link_up(&self, connection: &Connection, probe: &Probe) {
        tracing::info!(cluster = self.name(), version = ?probe.kubernetes_version, "the member is ready");
        let is_host = probe.cluster_id.as_ref() == Some(&self.host.cluster_id);
        self.board.set_link(self.name(), Link::Up { member: Arc::new(PushMember::new(connection)), is_host });
    }

    /// Returns how long the result is good for. Zones are a courtesy, so a failure keeps the last ones.
    async fn read_topology(&self, connection: &Connection, status: &mut KubeFedClusterStatus) -> Duration {
        let (timeout, period) = (self.host.config.cluster_health_check.timeout(), self.cadence().period);
        match tokio::time::timeout(timeout * 5, connection.topology()).await {
            Ok(Ok(topology)) => {
                (status.zones, status.region) = (topology.zones.into_iter().collect(), topology.region);
                (period * (topology.nodes / NODES_PER_PERIOD)).min(REFRESH)
            }
            failure => {
                tracing::debug!(cluster = self.name(), ?failure, "cannot read zones and region from the nodes");
                (period * 6).min(REFRESH)
            }
        }
    }

    async fn publish(&self, status: &KubeFedClusterStatus) -> bool {
        // In a merge patch, only null clears a field.
        let patch = json!({"metadata": {"uid": self.cluster.meta.uid}, "status": {
            "conditions": status.conditions,
            "kubernetesVersion": status.kubernetes_version,
            "region": status.region,
            "zones": Some(&status.zones).filter(|zones| !zones.is_empty()),
            "clusterID": status.cluster_id,
            "observedGeneration": status.observed_generation,
        }});
        let path = Resource::of::<KubeFedCluster>().status_path(&self.cluster.meta.key());
        let written = self.host.patch(path, &patch).await;
        written
            .inspect_err(|error| tracing::warn!(cluster = self.name(), %error, "cannot write the member's status"))
            .is_ok()
    }

    fn warn(&self, unready: &Unready) {
        let message = unready.message();
        tracing::warn!(cluster = self.name(), "the member is not ready: {message}");
        let reason = if unready.is_certain() { "MalformedClusterConfig" } else { "RetrievingClusterHealthFailed" };
        let (resource, meta) = (Resource::of::<KubeFedCluster>(), &self.cluster.meta);
        self.events.warn(Warning::new(&resource, "KubeFedCluster", &meta.key(), &meta.uid, reason, message));
    }

    fn name(&self) -> &str {
        &self.cluster.meta.name
    }
}
