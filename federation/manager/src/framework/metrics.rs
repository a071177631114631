//! The controllers' metrics, under KubeFed's names.

use std::{any::Any, sync::Arc};

use federation_deliver::KUBEFED_BUCKETS;
use federation_runtime::{
    ApiError, Limiter,
    telemetry::metrics::{Counter, Family, Gauge, Histogram, Summary},
};
use tokio::time::Instant;

use super::version::BUILD;

const CONTROLLER: [&str; 1] = ["controller"];

static RESULTS: Family<Counter, 2> =
    Family::new("controller_runtime_reconcile_total", "Reconciliations, by how they ended.", ["controller", "result"]);
static ERRORS: Family<Counter, 1> =
    Family::new("controller_runtime_reconcile_errors_total", "Reconciliations that failed.", CONTROLLER);
static TIME: Family<Histogram, 1> =
    Family::new("controller_runtime_reconcile_time_seconds", "How long a reconciliation took.", CONTROLLER);
static MOST_WORKERS: Family<Gauge, 1> =
    Family::new("controller_runtime_max_concurrent_reconciles", "The most reconciliations at once.", CONTROLLER);
static WORKERS: Family<Gauge, 1> =
    Family::new("controller_runtime_active_workers", "Reconciliations in progress.", CONTROLLER);

const REPLACED: &str = "Deprecated: use controller_runtime_reconcile_time_seconds.";
static OLD_TIME: Family<Histogram, 1> =
    Family::new("controller_runtime_reconcile_duration_seconds", REPLACED, CONTROLLER).buckets(KUBEFED_BUCKETS);
static OLD_SUMMARY: Family<Summary, 1> =
    Family::new("controller_runtime_reconcile_quantile_seconds", REPLACED, CONTROLLER);
static OLD_SYNC_TIME: Family<Histogram, 0> =
    Family::new("reconcile_federated_resources_duration_seconds", REPLACED, []).buckets(KUBEFED_BUCKETS);

static STATES: Family<Gauge, 2> =
    Family::new("kubefedcluster_total", "1 for the state that a member is in.", ["cluster", "state"]);
static PROBE_TIME: Family<Histogram, 0> =
    Family::new("cluster_health_status_duration_seconds", "How long a health check of a member took.", [])
        .buckets(KUBEFED_BUCKETS);
static CONNECTION_TIME: Family<Histogram, 0> =
    Family::new("cluster_client_connection_duration_seconds", "How long it took to set up a member's client.", [])
        .buckets(KUBEFED_BUCKETS);

const UNUSED: &str = "Always 0, as in KubeFed: members are joined and unjoined by another process.";
static JOINED: Family<Gauge, 0> = Family::new("joined_cluster_total", UNUSED, []);
static JOIN_TIME: Family<Histogram, 0> =
    Family::new("join_cluster_duration_seconds", UNUSED, []).buckets(KUBEFED_BUCKETS);
static UNJOIN_TIME: Family<Histogram, 0> =
    Family::new("unjoin_cluster_duration_seconds", UNUSED, []).buckets(KUBEFED_BUCKETS);

pub(crate) static STALLED: Family<Gauge, 1> =
    Family::new("federation_stalled_objects", "Federated objects that need a person.", ["kind"]);
pub(crate) static HOLDS: Family<Gauge, 1> =
    Family::new("federation_holds", "Copies whose removal or update waits for an approval.", ["kind"]);
pub(crate) static LEADING: Family<Gauge, 1> =
    Family::new("leader_election_master_status", "1 on the leader, 0 on a standby.", ["name"]);
static BUILD_INFO: Family<Gauge, 2> = Family::new("federation_build_info", "Always 1.", ["commit", "version"]);

/// The series that every replica serves from its start, for as long as this is kept.
pub(crate) fn constants() -> impl Any + Send {
    let build = BUILD_INFO.with([BUILD.git_commit, BUILD.version]);
    build.set(1.0);
    let times = [&OLD_SYNC_TIME, &PROBE_TIME, &CONNECTION_TIME, &JOIN_TIME, &UNJOIN_TIME].map(|times| times.with([]));
    (build, JOINED.with([]), times)
}

/// From best to worst.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Outcome {
    Success,
    /// It will be looked at again without a change.
    NeedsRecheck,
    /// An input has not been listed yet.
    NotSynced,
    Error,
}

impl Outcome {
    /// Losing a race with another writer is no error.
    pub fn of(error: &ApiError) -> Self {
        if error.is_conflict() || error.is_missing() { Self::NeedsRecheck } else { Self::Error }
    }
}

/// The reconciliations of one controller.
pub(crate) struct Reconciles {
    /// By [`Outcome`].
    results: [Arc<Counter>; 4],
    errors: Arc<Counter>,
    times: Vec<Arc<Histogram>>,
    summary: Arc<Summary>,
    workers: Arc<Gauge>,
    _most_workers: Arc<Gauge>,
}

/// One reconciliation. It is counted when it is dropped, by the worst that was noted.
pub(crate) struct Reconcile<'a> {
    outcome: Outcome,
    of: &'a Reconciles,
    started: Instant,
}

impl Reconciles {
    pub fn new(controller: &str, limiter: &Limiter) -> Self {
        let most_workers = MOST_WORKERS.with([controller]);
        most_workers.set(limiter.most() as f64);
        Self {
            results: ["success", "needs_recheck", "not_synced", "error"].map(|it| RESULTS.with([controller, it])),
            errors: ERRORS.with([controller]),
            times: vec![TIME.with([controller]), OLD_TIME.with([controller])],
            summary: OLD_SUMMARY.with([controller]),
            workers: WORKERS.with([controller]),
            _most_workers: most_workers,
        }
    }

    /// For a sync controller, whose times also go into a series that all types share.
    pub fn of_federated_type(controller: &str, limiter: &Limiter) -> Self {
        let mut reconciles = Self::new(controller, limiter);
        reconciles.times.push(OLD_SYNC_TIME.with([]));
        reconciles
    }

    pub fn begin(&self) -> Reconcile<'_> {
        self.workers.add(1.0);
        Reconcile { outcome: Outcome::Success, of: self, started: Instant::now() }
    }
}

impl Reconcile<'_> {
    pub fn note(&mut self, outcome: Outcome) {
        self.outcome = self.outcome.max(outcome);
    }
}

impl Drop for Reconcile<'_> {
    fn drop(&mut self) {
        let Reconciles { results, errors, times, summary, workers, .. } = self.of;
        let took = self.started.elapsed();
        workers.add(-1.0);
        results[self.outcome as usize].increment();
        if self.outcome == Outcome::Error {
            errors.increment();
        }
        times.iter().for_each(|times| times.observe(took));
        summary.observe(took);
    }
}

/// The health of one member.
pub(crate) struct MemberHealth {
    states: [Arc<Gauge>; 3],
    pub probe_time: Arc<Histogram>,
    pub connection_time: Arc<Histogram>,
}

impl MemberHealth {
    pub fn new(cluster: &str) -> Self {
        let states = ["ready", "notready", "offline"].map(|state| STATES.with([cluster, state]));
        // Until its state is known, zeros would look like an outage.
        states.iter().for_each(|gauge| gauge.follow(|| None));
        Self { states, probe_time: PROBE_TIME.with([]), connection_time: CONNECTION_TIME.with([]) }
    }

    /// Takes the reason why the member is not ready, if it is not.
    pub fn show(&self, unready_reason: Option<&str>) {
        let is_offline = matches!(unready_reason, Some("ClusterNotReachable" | "AwaitingReadmission"));
        let holds = [unready_reason.is_none(), unready_reason.is_some() && !is_offline, is_offline];
        self.states.iter().zip(holds).for_each(|(gauge, holds)| gauge.set(holds.into()));
    }
}
