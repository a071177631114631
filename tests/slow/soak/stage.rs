//! The fleet of the soak: two managers, a in push mode, and b and c in pull mode.
//!
//! A process that is killed starts afresh, which would hide a leak. So one manager and the agent of b are *veterans*:
//! they are frozen like the others, but never killed.

use std::{
    cell::RefCell,
    fs,
    net::SocketAddr,
    time::{Duration, Instant},
};

use federation_testkit::{Daemon, Federation};
use serde_json::json;

use super::client::Client;
use crate::fixtures::{poll, setup};

/// Nothing here would restart a manager that gave up on a host that is down.
const PATIENT_START: &str = "--startup-timeout=30m";
const LEADING: &str = r#"leader_election_master_status{name="kubefed-controller-manager"}"#;
const PAUSE: Duration = Duration::from_millis(500);

pub struct Stage {
    /// The manager that gets killed. The federation's own is the veteran.
    pub mortal: Daemon,
    pub f: Federation,
    pub namespace: String,
    pub host: Client,
    pub members: [Client; 3],
    mortal_address: SocketAddr,
    start: Instant,
    journal: RefCell<String>,
}

impl Stage {
    pub async fn start() -> Self {
        // Quick enough that the longer outages make a member not ready, and the shorter ones do not.
        let probes = json!({"clusterHealthCheck": {"period": "3s"}});
        let f = setup().config(probes).without_relays().taking_agents().members(&["a"]).start().await;
        let mut mortal_address = f.agent_address;
        mortal_address.set_port(mortal_address.port() + 1);
        for member in [&f.b, &f.c] {
            member.wire.spread_over(&[f.agent_address, mortal_address]);
            f.join_pull(member.name()).await;
            f.wait_until_ready(member.name()).await;
        }
        let stage = Self {
            mortal: f.manager.replica(),
            namespace: f.federated_namespace(&["*"]).await,
            host: Client::new(&f.host),
            members: f.members().map(Client::new),
            mortal_address,
            start: Instant::now(),
            journal: RefCell::default(),
            f,
        };
        stage.start_mortal();
        stage
    }

    pub fn start_mortal(&self) {
        self.mortal.start_with_flags(&[&format!("--agent-listen={}", self.mortal_address), PATIENT_START]);
    }

    /// It must not be frozen.
    pub async fn leads(&self, manager: &Daemon) -> bool {
        manager.port("metrics").await.metric(LEADING).await == Some(1.0)
    }

    pub async fn wait_until_leading(&self, manager: &Daemon) {
        poll(PAUSE, "the other manager takes the lead", async || self.leads(manager).await, |leads| *leads).await;
    }

    /// A leader holds more than a standby, so the veteran is always measured as one.
    pub async fn let_the_veteran_lead(&self) {
        if !self.leads(&self.f.manager).await {
            self.note("stop the other manager");
            self.mortal.stop().await;
            self.wait_until_leading(&self.f.manager).await;
            self.start_mortal();
        }
    }

    pub fn veterans(&self) -> [(&'static str, &Daemon); 2] {
        [("the veteran manager", &self.f.manager), ("the agent of b", &self.f.b.agent)]
    }

    fn daemons(&self) -> impl Iterator<Item = (&'static str, &Daemon)> {
        self.veterans().into_iter().chain([("the other manager", &self.mortal), ("the agent of c", &self.f.c.agent)])
    }

    pub fn assert_running(&self) {
        for (role, daemon) in self.daemons() {
            assert!(daemon.is_running(), "{role} has ended by itself");
        }
        self.f.sites().iter().for_each(|site| site.plane.check_running().unwrap_or_else(|cause| panic!("{cause}")));
    }

    /// A supervisor restarts a controller that panics, so only the log tells.
    pub fn assert_no_panic(&self) {
        for (role, daemon) in self.daemons() {
            assert_eq!(daemon.log().lines().find(|line| line.contains("panicked")), None, "{role} has panicked");
        }
    }

    /// Adds to the journal, which is kept if the soak fails.
    pub fn record(&self, event: &str) {
        let now = k8s_openapi::jiff::Timestamp::now();
        self.journal.borrow_mut().push_str(&format!("{now:.6} {event}\n"));
    }

    /// Prints it too.
    pub fn note(&self, event: &str) {
        println!("{:5} s  {event}", self.start.elapsed().as_secs());
        self.record(event);
    }
}

impl Drop for Stage {
    /// The cause of a failure may lie minutes before it, and in any of the logs.
    fn drop(&mut self) {
        if !std::thread::panicking() {
            return;
        }
        let folder = format!("{}/soak-{}", env!("CARGO_TARGET_TMPDIR"), std::process::id());
        let logs = self.daemons().map(|(role, daemon)| (role, daemon.log())).chain([("journal", self.journal.take())]);
        let keep = |(role, log): (&str, String)| fs::write(format!("{folder}/{}.log", role.replace(' ', "-")), log);
        match fs::create_dir_all(&folder).and_then(|()| logs.into_iter().try_for_each(keep)) {
            Ok(()) => eprintln!("the journal and the logs are in {folder}"),
            Err(cause) => eprintln!("cannot keep the logs in {folder}: {cause}"),
        }
    }
}
