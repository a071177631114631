//! What the health checks and metrics of the agent say.

use std::sync::Arc;

use federation_runtime::{
    server::health::Check,
    telemetry::metrics::{Family, Gauge},
};
use parking_lot::Mutex;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

static LEADING: Family<Gauge, 0> = Family::new("federation_agent_leading", "Whether this replica acts.", []);
static CONNECTED: Family<Gauge, 0> =
    Family::new("federation_agent_connected", "Whether the manager has admitted this agent's stream.", []);
static COPIES: Family<Gauge, 0> = Family::new("federation_agent_copies", "The copies in the stored desired state.", []);
static SAVE_FAILING: Family<Gauge, 0> =
    Family::new("federation_agent_save_failing", "Whether the last attempt to store the desired state failed.", []);
static TIME_LEFT: Family<Gauge, 0> =
    Family::new("federation_agent_certificate_seconds_left", "Until the agent's certificate expires.", []);

pub struct AgentHealth {
    /// Why there are no usable join settings.
    pub join_problem: Mutex<Option<String>>,
    /// The time by which the election must have begun its next round.
    pub election_due: Mutex<Option<Instant>>,
    stopping: CancellationToken,
    pub leading: Arc<Gauge>,
    pub connected: Arc<Gauge>,
    pub copies: Arc<Gauge>,
    pub save_failing: Arc<Gauge>,
    pub certificate_left: Arc<Gauge>,
}

/// Keeps a gauge at 1 until it is dropped.
pub struct GaugeGuard<'a>(&'a Gauge);

impl AgentHealth {
    pub fn new(stopping: CancellationToken) -> Self {
        let certificate_left = TIME_LEFT.with([]);
        certificate_left.follow(|| None);
        Self {
            join_problem: Mutex::new(Some("the member has not answered yet".into())),
            election_due: Mutex::default(),
            stopping,
            leading: LEADING.with([]),
            connected: CONNECTED.with([]),
            copies: COPIES.with([]),
            save_failing: SAVE_FAILING.with([]),
            certificate_left,
        }
    }

    pub fn liveness(&self) -> Vec<Check> {
        let is_stuck = self.election_due.lock().is_some_and(|due| due < Instant::now());
        let failure = is_stuck.then(|| "it has stopped making rounds".into());
        vec![Check::PING, Check { name: "leader-election", failure }]
    }

    /// Returns the checks for readiness. The link is not among them: a standby has none, and an agent without its host
    /// still does its job.
    pub fn readiness(&self) -> Vec<Check> {
        let stopping = self.stopping.is_cancelled().then(|| "the agent is stopping".into());
        let joined = Check { name: "joined", failure: self.join_problem.lock().clone() };
        [self.liveness(), vec![joined, Check { name: "shutdown", failure: stopping }]].concat()
    }
}

impl<'a> GaugeGuard<'a> {
    pub fn new(gauge: &'a Gauge) -> Self {
        gauge.set(1.0);
        Self(gauge)
    }
}

impl Drop for GaugeGuard<'_> {
    fn drop(&mut self) {
        self.0.set(0.0);
    }
}
