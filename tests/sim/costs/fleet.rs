//! A fleet without random steps or faults, which a test drives by itself.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use crate::{
    faults::{Fate, Trouble, cast},
    meter::{Meter, Request},
    network::Caller,
    process,
    server::{Call, Kind, Server, Verb, kinds::*},
    setup::{self, Setup},
    world::{CLUSTERS, HOST, Shared, World},
};

pub const OSLO: usize = 1;
pub const LIMA: usize = 2;
/// The pull member.
pub const PUNE: usize = 3;

pub struct Fleet(Shared);

impl Fleet {
    /// Runs `test` once the manager leads and has reached its three members.
    pub fn run<T>(test: impl AsyncFnOnce(&Self) -> T) -> T {
        fastrand::seed(0);
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
        runtime.block_on(async {
            let mut world = World::new(0, false);
            world.setup = Setup {
                members: 3,
                pull_members: vec![PUNE],
                replicas: 1,
                names: &[],
                adopts: false,
                bulk_limit: 25,
                is_staged: false,
                steps: Vec::new(),
            };
            (world.servers, world.meter) = ((HOST..=PUNE).map(Server::new).collect(), Some(Meter::default()));
            setup::install(&mut world).expect("the servers take the installation");
            world.servers.iter_mut().for_each(|server| server.longest_page = usize::MAX);
            let fleet = Self(Arc::new(Mutex::new(world)));
            sleep(Duration::from_secs(1)).await;
            for caller in [Caller::Manager(0), Caller::Agent(PUNE)] {
                tokio::spawn(process::keep_running(fleet.0.clone(), caller));
            }
            fleet.settle().await;
            let outcome = test(&fleet).await;
            let violation = fleet.0.lock().record.violation.take();
            assert!(violation.is_none(), "{violation:?}");
            outcome
        })
    }

    /// Lets the manager finish its work, and returns the requests since the last call.
    pub async fn settle(&self) -> Vec<Request> {
        sleep(Duration::from_secs(20)).await;
        std::mem::take(&mut self.0.lock().meter.as_mut().unwrap().requests)
    }

    pub fn add_rule(&self, rule: impl Fn(&Request, &mut Fate) + Send + 'static) {
        self.0.lock().meter.as_mut().unwrap().rules.push(Box::new(rule));
    }

    pub fn lift_rules(&self) {
        self.0.lock().meter.as_mut().unwrap().rules.clear();
    }

    pub fn create(&self, kind: &'static Kind, namespace: &str, name: &str, object: Value) {
        self.0.lock().create(HOST, kind, (namespace, name), object).unwrap();
    }

    pub fn patch(&self, kind: &'static Kind, namespace: &str, name: &str, patch: Value) {
        self.0.lock().send(HOST, Call::new(Verb::Merge, kind, namespace, name), patch).unwrap();
    }

    pub fn delete(&self, kind: &'static Kind, namespace: &str, name: &str) {
        self.0.lock().send(HOST, Call::new(Verb::Delete, kind, namespace, name), Value::Null).unwrap();
    }

    /// Deletes as `kubectl delete --cascade=orphan` does.
    pub fn delete_orphaning(&self, kind: &'static Kind, namespace: &str, name: &str) {
        let options = json!({"propagationPolicy": "Orphan"});
        self.0.lock().send(HOST, Call::new(Verb::Delete, kind, namespace, name), options).unwrap();
    }

    pub fn snapshot_of_host(&self) -> usize {
        self.0.lock().servers[HOST].history.len()
    }

    /// Restores the host beneath the running manager, and raises etcd's revision.
    pub fn restore_host(&self, snapshot: usize) {
        let world = &mut *self.0.lock();
        let latest = world.servers[HOST].history.len();
        world.servers[HOST].restore(snapshot);
        world.servers[HOST].raise_version(latest + 1);
    }

    pub fn break_connections_to_host(&self) {
        cast(&mut self.0.lock(), HOST, Trouble::Resets);
    }

    /// Creates a namespace that is placed on every member.
    pub fn add_namespace(&self, name: &str) {
        self.create(&NAMESPACE, "", name, json!({}));
        self.create(&FEDERATED_NAMESPACE, name, name, placed_on(&[OSLO, LIMA, PUNE]));
    }

    /// Creates a FederatedConfigMap that is placed on every member.
    pub fn add_object(&self, namespace: &str, name: &str) {
        let mut object = placed_on(&[OSLO, LIMA, PUNE]);
        object["metadata"] = json!({"labels": {"app": "shop"}});
        object["spec"]["template"] = json!({"data": {"release": "first"}});
        self.create(&FEDERATED_CONFIG_MAP, namespace, name, object);
    }

    pub fn edit_object(&self, namespace: &str, name: &str, release: &str) {
        let patch = json!({"spec": {"template": {"data": {"release": release}}}});
        self.patch(&FEDERATED_CONFIG_MAP, namespace, name, patch);
    }

    pub fn count(&self, cluster: usize, kind: &Kind, matches: impl Fn(&Value) -> bool) -> usize {
        self.0.lock().servers[cluster].all(kind).filter(|object| matches(&object.value)).count()
    }

    /// How long it takes until `holds` is true. Fails after two minutes.
    pub async fn time_until(&self, what: &str, holds: impl Fn() -> bool) -> Duration {
        let start = Instant::now();
        while !holds() {
            assert!(start.elapsed() < Duration::from_secs(120), "waited in vain until {what}");
            sleep(Duration::from_millis(20)).await;
        }
        start.elapsed()
    }
}

pub fn placed_on(members: &[usize]) -> Value {
    let clusters: Value = members.iter().map(|member| json!({"name": CLUSTERS[*member]})).collect();
    json!({"spec": {"placement": {"clusters": clusters}}})
}
