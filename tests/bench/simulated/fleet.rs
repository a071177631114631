//! A real host and manager with simulated members, as the benchmark drives them.

use std::{
    process::Stdio,
    time::{Duration, Instant},
};

use base64::prelude::{BASE64_STANDARD, Engine};
use federation_crds::marks::{CLUSTER_ID_ANNOTATION, JOIN_TOKEN_ANNOTATION};
use federation_link::joining::AGENT_AUTHORITIES_KEY;
use federation_plan::fleet::enrolment::Invitation;
use federation_testkit::{Federation, eventually_within, is_ready, object};
use futures::{StreamExt, stream};
use serde::de::DeserializeOwned;
use serde_json::json;
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines},
    process::{Child, ChildStdout},
};

use super::protocol::{Addresses, Command, Counts, cluster_id, may_hang, member_name};
use crate::{
    machine::{Usage, until_idle},
    observers::is_placed,
    stage,
    workload::{Revision, Workload},
};

const AT_ONCE: usize = 16;
const LONGEST_WAIT: Duration = Duration::from_secs(900);
/// One for each default type.
const WATCHES_OF_A_MEMBER: usize = 10;

pub struct Fleet {
    pub federation: Federation,
    pub workload: Workload,
    pub members: usize,
    simulator: Child,
    answers: Lines<BufReader<ChildStdout>>,
}

impl Fleet {
    /// The manager runs, and has no members yet.
    pub async fn start(members: usize, takes_agents: bool, manager_flags: &[String]) -> Self {
        let setup =
            stage::setup().members(&[]).manager_flags(&Vec::from_iter(manager_flags.iter().map(String::as_str)));
        let federation = if takes_agents { setup.taking_agents() } else { setup }.start().await;
        federation.members().iter().for_each(|unused| unused.plane.stop());
        let workload = Workload::new(&federation, federation.federated_namespace(&["*"]).await);
        let mut command = tokio::process::Command::new(std::env::current_exe().unwrap());
        command.arg(format!("--simulate={members}")).stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true);
        let mut simulator = command.spawn().unwrap();
        let answers = BufReader::new(simulator.stdout.take().unwrap()).lines();
        Self { federation, workload, members, simulator, answers }
    }

    pub async fn join_in_push_mode(&mut self) {
        let (Addresses { ca_pem, urls }, host) = (self.answer().await, &self.federation.host);
        let join = async |(number, url)| {
            let name = member_name(number);
            let mut secret = object("v1", "Secret", &self.federation.system_namespace, &name);
            secret["stringData"] = json!({"token": name});
            host.create(&secret).await;
            let mut cluster = self.federation.system_object("KubeFedCluster", &name);
            cluster["spec"] =
                json!({"apiEndpoint": url, "caBundle": BASE64_STANDARD.encode(&ca_pem), "secretRef": {"name": name}});
            host.create(&cluster).await;
        };
        stream::iter(urls.iter().enumerate()).for_each_concurrent(AT_ONCE, join).await;
        self.until_joined().await;
    }

    pub async fn join_in_pull_mode(&mut self) {
        let (_, federation): (Addresses, _) = (self.answer().await, &self.federation);
        let invite = async |number| {
            let name = member_name(number);
            let mut cluster = federation.system_object("KubeFedCluster", &name);
            cluster["metadata"]["annotations"] = json!({
                CLUSTER_ID_ANNOTATION: cluster_id(number),
                JOIN_TOKEN_ANNOTATION: Invitation::new(&name, i64::MAX).to_string(),
            });
            cluster["spec"] = json!({"mode": "Pull"});
            federation.host.create(&cluster).await;
        };
        stream::iter(0..self.members).for_each_concurrent(AT_ONCE, invite).await;
        let bundle = object("v1", "ConfigMap", &federation.system_namespace, "federation-ca-bundle");
        let bundle = federation.host.wait_for(&bundle, |it| it["data"][AGENT_AUTHORITIES_KEY].is_string()).await;
        self.tell(Command::StartAgents {
            manager: federation.agent_address.to_string(),
            authorities: bundle["data"][AGENT_AUTHORITIES_KEY].as_str().unwrap().into(),
            system_namespace: federation.system_namespace.clone(),
        })
        .await;
        self.until_joined().await;
    }

    async fn until_joined(&mut self) {
        let clusters = self.federation.system_object("KubeFedCluster", "");
        let ready = async || {
            self.until_idle().await;
            self.federation.host.list(&clusters).await.iter().filter(|cluster| is_ready(cluster)).count()
        };
        eventually_within(LONGEST_WAIT, "every member is ready", ready, |ready| *ready == self.members).await;
        self.until_idle().await;
        let watches = self.tell(Command::Count).await.open_watches;
        assert!(watches >= self.members * WATCHES_OF_A_MEMBER, "every type must be watched in every member: {watches}");
    }

    pub async fn tell(&mut self, command: Command) -> Counts {
        self.simulator.stdin.as_mut().unwrap().write_all(format!("{}\n", json!(command)).as_bytes()).await.unwrap();
        self.answer().await
    }

    async fn answer<T: DeserializeOwned>(&mut self) -> T {
        let line = tokio::time::timeout(LONGEST_WAIT, self.answers.next_line()).await.expect("the copies never came");
        serde_json::from_str(&line.unwrap().expect("the simulating process has ended")).unwrap()
    }

    /// Creates the objects, and returns once every member holds them and every status says so.
    pub async fn create(&mut self, names: &[String]) {
        let revision = Revision::fresh();
        let create = async |name: &String| drop(self.workload.create(name, revision).await);
        stream::iter(names).for_each_concurrent(AT_ONCE, create).await;
        self.until_copied(revision, names.len(), false).await;
        self.until_placed(names).await;
    }

    /// Edits the objects, and returns the time until all members hold the edit or, with `steady`, all that never hang.
    pub async fn edit(&mut self, names: &[String], steady: bool) -> Duration {
        let (revision, start) = (Revision::fresh(), Instant::now());
        let edit = async |name: &String| drop(self.workload.edit(name, revision).await);
        stream::iter(names).for_each_concurrent(AT_ONCE, edit).await;
        self.until_copied(revision, names.len(), steady).await;
        start.elapsed()
    }

    async fn until_copied(&mut self, Revision(revision): Revision, objects: usize, steady: bool) {
        let members = (0..self.members).filter(|number| !(steady && may_hang(*number))).count();
        self.tell(Command::Await { revision, copies: members * objects, steady }).await;
    }

    /// Waits until the status of each object counts every member.
    pub async fn until_placed(&self, names: &[String]) {
        for name in names {
            let placed = async || {
                let found = self.federation.host.get(&self.workload.federated_object(name)).await;
                is_placed(&found.unwrap(), self.members)
            };
            eventually_within(LONGEST_WAIT, "a status counts every member", placed, |placed| *placed).await;
        }
    }

    /// Waits until the manager, the members and the host have little to do, and returns since when.
    pub async fn until_idle(&self) -> Instant {
        let host = self.federation.host.plane.api_server().pid().unwrap();
        until_idle(&[self.federation.manager.pid(), self.simulator.id().unwrap(), host]).await
    }

    pub fn usage(&self) -> Usage {
        Usage::of(self.federation.manager.pid()).expect("the simulated fleets need Linux's /proc")
    }

    /// Patches of federated ConfigMaps, and all writes to the host by any client.
    pub async fn host_writes(&self) -> (f64, f64) {
        let counts = self.federation.host.write_counts().await;
        let ours = counts.matching(|kind| kind.resource == "federatedconfigmaps" && kind.verb == "PATCH");
        (ours as f64, counts.matching(|_| true) as f64)
    }
}
