//! Probes one member, and publishes whether it is ready.

use std::{sync::Arc, time::Duration};

use federation_crds::core::{KubeFedCluster, KubeFedClusterSpec, KubeFedClusterStatus};
use federation_deliver::{Connection, Credentials, Probe, ProbeError};
use federation_link::server::{Delivery, Peers};
use federation_plan::fleet::{ProbeSchedule, Readiness};
use federation_runtime::{Events, Resource, Version, Warning};
use futures::future::OptionFuture;
use serde_json::json;
use tokio::{
    sync::watch,
    time::{Instant, sleep},
};

use super::{
    probe_results::ProbeResults,
    status::{self, Change, Unready},
    transport::Transport,
};
use crate::{
    framework::metrics::MemberHealth,
    host::{Host, now},
    shared::{
        fleet::{Access, ClusterObject, ConfigError, Connectivity},
        renewals::Renewals,
    },
};

/// An unchanged status is rewritten this often, so that `lastProbeTime` shows a manager that has stopped.
const REFRESH: Duration = Duration::from_secs(300);
/// A new message alone is written at most once in so many periods. One fault can give another error at every probe.
const PERIODS_PER_REWORDING: u32 = 6;
/// Listing nodes is expensive in a large member, so the next list waits one more period for each so many nodes.
const NODES_PER_PERIOD: u32 = 25;

pub(super) struct Monitor {
    pub host: Arc<Host>,
    pub results: Arc<ProbeResults>,
    pub events: Arc<Events>,
    pub renewals: Renewals,
    pub peers: Arc<Peers>,
    pub cluster: Arc<ClusterObject>,
}

#[derive(Clone)]
pub(super) struct Settings {
    pub cluster: Arc<ClusterObject>,
    /// The member's credentials, or `None` for a pull member.
    pub access: Option<Access>,
}

/// What a new monitor takes for the member's readiness.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Start {
    /// The thresholds count from the published status, so that a restart of the manager flips nothing.
    FromStatus,
    /// The settings have changed, so the first probe decides.
    Afresh,
}

/// The status that the host has, as far as the monitor knows.
struct Published {
    status: KubeFedClusterStatus,
    version: Version,
    /// When the monitor last wrote it.
    written_at: Option<Instant>,
    /// When it is written again even if nothing has changed.
    refresh_at: Instant,
}

/// The connection to a ready member, for as long as the same cluster answers.
struct Delivering {
    cluster_id: Option<String>,
    _agent: Option<Delivery>,
}

impl Settings {
    /// Hands the settings to a running monitor, and returns whether that worked. It does not if they need another
    /// connection. A renewed token and a new latency profile need none, and so cost no relist.
    pub fn offer_to(&self, running: &watch::Sender<Self>) -> bool {
        let old = running.borrow().clone();
        if old.cluster.meta.generation == self.cluster.meta.generation && old.access == self.access {
            // The next probe compares its result with this status, and need not come any sooner for that.
            running.send_if_modified(|settings| {
                settings.cluster = self.cluster.clone();
                false
            });
            return true;
        }
        let same_account = match (&self.access, &old.access) {
            (Some(Ok(new)), Some(Ok(old))) => new.continues(old),
            (new, old) => new.is_none() && old.is_none(),
        };
        let fits = same_account && self.connection_spec() == old.connection_spec();
        if fits {
            running.send_replace(self.clone());
        }
        fits
    }

    /// All of the spec that a connection depends on.
    fn connection_spec(&self) -> Result<KubeFedClusterSpec, ConfigError> {
        let mut spec = self.cluster.spec.clone().map_err(ConfigError::new)?;
        spec.latency_profile = None;
        Ok(spec)
    }
}

impl Monitor {
    /// Publishes what is known of the member so far, and returns the future that probes it.
    pub fn start(self, settings: watch::Receiver<Settings>, start: Start) -> impl Future<Output = ()> + use<> {
        let health = MemberHealth::new(self.name());
        let transport = self.open(settings.borrow().access.as_ref(), &health);
        let published = self.cluster.status.as_ref().filter(|status| {
            let current = status.observed_generation.is_none_or(|seen| seen == self.cluster.meta.generation);
            current && start == Start::FromStatus && !status.conditions.is_empty()
        });
        let unready = published.map(status::unready_reason);
        let ready = unready.map(|reason| reason.is_none());
        self.results.set_connectivity(
            self.name(),
            unready.flatten().map_or(Connectivity::Probing, |reason| Connectivity::Down(reason.into())),
        );
        if let Some(reason) = unready {
            health.show(reason);
        }
        self.run(transport, settings, Readiness::starting_from(ready), health)
    }

    fn open(&self, access: Option<&Access>, health: &MemberHealth) -> Result<Transport, ConfigError> {
        let options = &self.host.member_options;
        let Some(access) = access else {
            return Ok(Transport::Pull(self.peers.peer(&self.cluster.meta.uid, &options.fence)));
        };
        let (credentials, spec) =
            (access.as_ref().map_err(Clone::clone)?, self.cluster.spec.as_ref().map_err(ConfigError::new)?);
        let _timer = health.connection_time.time();
        Connection::open(spec, credentials, options.clone()).map(Transport::Push).map_err(ConfigError::new)
    }

    async fn run(
        mut self,
        opened: Result<Transport, ConfigError>,
        mut settings: watch::Receiver<Settings>,
        mut readiness: Readiness,
        health: MemberHealth,
    ) {
        let mut status = self.cluster.status.clone().unwrap_or_default();
        let mut published = Published {
            status: status.clone(),
            version: self.cluster.meta.resource_version,
            written_at: None,
            refresh_at: Instant::now() + REFRESH,
        };
        let (mut delivering, mut answered_at, mut topology_at) = (None::<Delivering>, Instant::now(), Instant::now());
        loop {
            let Settings { cluster, access } = settings.borrow_and_update().clone();
            self.cluster = cluster;
            let transport = opened.clone().and_then(|transport| transport.with_renewed(access.as_ref()));
            let schedule = self.schedule();
            let timer = health.probe_time.time();
            let mut outcome = self.probe(&transport).await;
            drop(timer);
            if let Ok(transport) = &transport {
                status.agent = transport.agent_status(status.agent.take());
            }
            if matches!(outcome, Err(Unready::Unreachable(_)))
                && status.agent.as_ref().is_some_and(|agent| !agent.readmission_requests.is_empty())
            {
                outcome = Err(Unready::AwaitingReadmission(self.name().into()));
            }
            match &outcome {
                Ok(_) => answered_at = Instant::now(),
                Err(unready) if unready.is_certain() => readiness = Readiness::starting_from(Some(false)),
                Err(_) => {}
            }
            // A probe that contradicts the member's readiness counts only once a threshold is reached.
            if readiness.observe_with_grace(outcome.is_ok(), answered_at.elapsed(), schedule) == outcome.is_ok() {
                health.show(outcome.as_ref().err().map(Unready::reason));
                if let Err(unready) = &outcome {
                    delivering = None;
                    self.results.set_connectivity(self.name(), Connectivity::Down(unready.reason().into()));
                } else if let (Ok(probe), Ok(transport)) = (&outcome, &transport) {
                    if delivering.as_ref().is_none_or(|it| it.cluster_id != probe.cluster_id) {
                        delivering = Some(self.start_delivery(transport, probe));
                    }
                    if Instant::now() >= topology_at {
                        topology_at = Instant::now() + self.read_topology(transport, &mut status).await;
                    }
                }
                let expiry = access.iter().flatten().find_map(Credentials::expiry);
                let expiry = expiry.map(|expiry| self.renewals.condition(self.name(), expiry, &now()));
                status::record(&mut status, &outcome, expiry, self.cluster.meta.generation, &now());
                self.publish_if_due(&status, outcome.as_ref().err(), &mut published).await;
            }
            let agent_arrived = OptionFuture::from(transport.as_ref().ok().map(Transport::agent_arrived));
            tokio::select! {
                biased;
                () = sleep(schedule.period.mul_f64(1.0 - fastrand::f64() / 10.0)) => {}
                Ok(()) = settings.changed() => {}
                Some(()) = agent_arrived, if outcome.is_err() => {}
            }
        }
    }

    /// Writes the status if it says something new, or has not been written for long.
    async fn publish_if_due(
        &self,
        status: &KubeFedClusterStatus,
        unready: Option<&Unready>,
        published: &mut Published,
    ) {
        let change = Change::between(&published.status, status);
        let may_reword =
            published.written_at.is_none_or(|at| at.elapsed() >= self.schedule().period * PERIODS_PER_REWORDING);
        let is_due = change == Change::State
            || (change == Change::Wording && may_reword)
            || self.host_contradicts(status, published.version)
            || Instant::now() >= published.refresh_at;
        if is_due && let Some(version) = self.publish(status).await {
            if let Some(unready) = unready.filter(|_| change == Change::State) {
                self.warn(unready);
            }
            let now = Instant::now();
            *published =
                Published { status: status.clone(), version, written_at: Some(now), refresh_at: now + REFRESH };
        }
    }

    fn schedule(&self) -> ProbeSchedule {
        let profile = self.cluster.spec.as_ref().ok().and_then(|spec| spec.latency_profile);
        ProbeSchedule::of(profile.unwrap_or_default(), &self.host.config.cluster_health_check)
    }

    async fn probe(&self, transport: &Result<Transport, ConfigError>) -> Result<Probe, Unready> {
        let transport = transport.as_ref().map_err(|cause| Unready::Malformed(cause.clone()))?;
        let timeout = self.host.config.cluster_health_check.timeout();
        let probe = transport.probe(&self.host.system_namespace, timeout).await.map_err(|error| match error {
            ProbeError::Unhealthy(_) => Unready::Unhealthy(error.to_string()),
            error => Unready::Unreachable(error.to_string()),
        })?;
        if let Some(id) = &probe.cluster_id {
            self.results.claim(self.name(), id)?;
        }
        Ok(probe)
    }

    fn start_delivery(&self, transport: &Transport, probe: &Probe) -> Delivering {
        tracing::info!(version = ?probe.kubernetes_version, "the member is ready");
        let is_host = probe.cluster_id.as_ref() == Some(&self.host.cluster_id);
        let (client, delivery) = transport.deliver(self.name());
        self.results.set_connectivity(self.name(), Connectivity::Up { client, is_host });
        Delivering { cluster_id: probe.cluster_id.clone(), _agent: delivery }
    }

    /// Reads the member's zones and region into `status`, and returns how long they are good for. Nothing depends on
    /// them, so a failure keeps the last ones.
    async fn read_topology(&self, transport: &Transport, status: &mut KubeFedClusterStatus) -> Duration {
        let (timeout, period) = (self.host.config.cluster_health_check.timeout(), self.schedule().period);
        match transport.topology(timeout * 5).await {
            Ok(topology) => {
                (status.zones, status.region) = (topology.zones.into_iter().collect(), topology.region);
                (period * (topology.nodes / NODES_PER_PERIOD)).min(REFRESH)
            }
            failure => {
                tracing::debug!(?failure, "cannot read zones and region from the nodes");
                (period * 6).min(REFRESH)
            }
        }
    }

    /// Whether the host has lost the readiness that was published at this version, as it does in a restore.
    fn host_contradicts(&self, status: &KubeFedClusterStatus, published: Version) -> bool {
        let ClusterObject { meta, status: stored, .. } = &*self.cluster;
        !published.supersedes(meta.resource_version)
            && stored.as_ref().map(status::unready_reason) != Some(status::unready_reason(status))
    }

    /// Writes the status, and returns the version that has it, or `None` if the write has failed.
    async fn publish(&self, status: &KubeFedClusterStatus) -> Option<Version> {
        // In a merge patch, only null clears a field.
        let agent = status.agent.as_ref().map(|agent| {
            let mut fields = json!(agent);
            fields["readmissionRequests"] = json!(Some(&agent.readmission_requests).filter(|ids| !ids.is_empty()));
            fields
        });
        let patch = json!({"metadata": {"uid": self.cluster.meta.uid}, "status": {
            "conditions": status.conditions,
            "kubernetesVersion": status.kubernetes_version,
            "region": status.region,
            "zones": Some(&status.zones).filter(|zones| !zones.is_empty()),
            "clusterID": status.cluster_id,
            "agent": agent,
            "observedGeneration": status.observed_generation,
        }});
        let path = Resource::of::<KubeFedCluster>().status_path(&self.cluster.meta.key());
        let written = self.host.patch(path, &patch).await;
        written
            .inspect_err(|error| tracing::warn!(%error, "cannot write the member's status"))
            .ok()
            .map(|meta| meta.resource_version)
    }

    fn warn(&self, unready: &Unready) {
        let message = unready.message();
        tracing::warn!("the member is not ready: {message}");
        let reason = if unready.is_certain() { "MalformedClusterConfig" } else { "RetrievingClusterHealthFailed" };
        let (resource, meta) = (Resource::of::<KubeFedCluster>(), &self.cluster.meta);
        self.events.warn(Warning::new(&resource, "KubeFedCluster", &meta.key(), &meta.uid, reason, message));
    }

    fn name(&self) -> &str {
        &self.cluster.meta.name
    }
}
