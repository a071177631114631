//! All that one run consists of: the clusters, the managers, the faults in force, and the record of what happened.

use std::{
    collections::{BTreeMap, VecDeque},
    fmt::Arguments,
    sync::Arc,
    time::Duration,
};

use fastrand::Rng;
use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::{sync::Notify, time::Instant};

use crate::{
    agents::RunningAgent,
    faults::Weather,
    invariants::{Violation, Witness, Write, marks::has_orphan_finalizer},
    meter::Meter,
    network::Watcher,
    process::Process,
    server::{Call, Kind, Object, Server, Verb, kinds::NAMESPACE},
    setup::Setup,
};

/// Clusters go by their place in this list.
pub const CLUSTERS: [&str; 4] = ["host", "oslo", "lima", "pune"];
pub const HOST: usize = 0;
const FIRST_DAY: Timestamp = Timestamp::constant(1_800_000_000, 0);

pub type Shared = Arc<Mutex<World>>;

pub struct World {
    pub rng: Rng,
    pub setup: Setup,
    pub servers: Vec<Server>,
    pub leader: Option<Leader>,
    /// By member.
    pub agents: BTreeMap<usize, RunningAgent>,
    pub weather: Weather,
    /// The version of the host that a restore will go back to.
    pub snapshot: usize,
    /// What a plot has yet to do. It goes before any other step.
    pub sequel: VecDeque<Take>,
    /// How long the last step wants the next to wait.
    pub respite: Duration,
    pub watchers: Vec<Watcher>,
    pub witness: Witness,
    pub manager_wrote: Arc<Notify>,
    pub namespace_deleted: Arc<Notify>,
    /// Wakes the host's garbage collector.
    pub orphaning: Arc<Notify>,
    pub record: Record,
    /// Set in a run that measures costs. Such a run checks no invariant, since those know of one namespace only.
    pub meter: Option<Meter>,
    pub began: Instant,
}

/// Who last wrote the Lease.
pub struct Leader {
    pub replica: usize,
    pub process: Arc<Process>,
    /// When this process took the Lease.
    pub since: Instant,
    pub renewed: Instant,
}

#[derive(Default)]
pub struct Record {
    /// The first only: what follows from it tells nothing new.
    pub violation: Option<Violation>,
    /// How often each thing of note has happened.
    pub tally: BTreeMap<&'static str, u64>,
    /// Every request, answer, event and step, if that was asked for.
    pub trace: Option<Vec<String>>,
}

#[derive(Clone, Copy)]
pub enum Author {
    /// A manager or an agent. `sent` is the earliest moment at which it can have decided on the write.
    Manager {
        sent: Instant,
    },
    Other,
}

/// Something that may happen next. Each run leaves some out, so that the others meet more often.
pub struct Step {
    pub name: &'static str,
    pub weight: u32,
    pub take: Take,
}

/// Gives `None` where there is nothing to do it to.
pub type Take = fn(&mut World) -> Option<()>;

impl World {
    pub fn new(seed: u64, traced: bool) -> Self {
        let mut rng = Rng::with_seed(seed);
        let setup = Setup::draw(&mut rng, seed % 4 == 3);
        Self {
            rng,
            servers: (0..=setup.members).map(Server::new).collect(),
            setup,
            leader: None,
            agents: BTreeMap::new(),
            snapshot: 0,
            weather: Weather::default(),
            sequel: VecDeque::new(),
            respite: Duration::ZERO,
            watchers: Vec::new(),
            witness: Witness::default(),
            manager_wrote: Arc::default(),
            namespace_deleted: Arc::default(),
            orphaning: Arc::default(),
            record: Record { trace: traced.then(Vec::new), ..Record::default() },
            meter: None,
            began: Instant::now(),
        }
    }

    pub fn now(&self) -> Timestamp {
        FIRST_DAY + self.began.elapsed()
    }

    pub fn members(&self) -> std::ops::Range<usize> {
        HOST + 1..self.servers.len()
    }

    pub fn some_member(&mut self) -> usize {
        self.rng.usize(self.members())
    }

    pub fn one_in(&mut self, times: u32) -> bool {
        self.rng.u32(..times) == 0
    }

    pub fn millis(&mut self, range: std::ops::Range<u64>) -> Duration {
        Duration::from_millis(self.rng.u64(range))
    }

    pub fn trace(&mut self, line: Arguments) {
        if let Some(trace) = &mut self.record.trace {
            trace.push(format!("{:8.3} {line}", self.began.elapsed().as_secs_f64()));
        }
    }

    pub fn count(&mut self, what: &'static str) {
        *self.record.tally.entry(what).or_default() += 1;
        self.trace(format_args!("-- {what}"));
    }

    pub fn fail(&mut self, invariant: &'static str, message: String) {
        self.trace(format_args!("!! {invariant}: {message}"));
        self.record.violation.get_or_insert(Violation { invariant, message });
    }

    /// The only way to write to a server, so that the invariants and the watches miss nothing.
    pub fn change<T>(&mut self, cluster: usize, author: Author, act: impl FnOnce(&mut Server, Timestamp) -> T) -> T {
        let (known, now) = (self.servers[cluster].history.len(), self.now());
        let outcome = act(&mut self.servers[cluster], now);
        let changes = self.servers[cluster].history[known..].to_vec();
        for change in changes {
            let object = change.object();
            if let Author::Other = author {
                let after = change.after.as_ref().map_or(&Value::Null, |after| &after.value);
                self.trace(format_args!("others {} {object} is now {after}", CLUSTERS[cluster]));
            }
            if object.kind == &NAMESPACE && object.is_deleting() {
                self.namespace_deleted.notify_one();
            }
            if has_orphan_finalizer(object) {
                self.orphaning.notify_one();
            }
            self.watchers.retain(|watcher| watcher.tell(cluster, object.kind));
            if self.meter.is_none() {
                Write { cluster, author, change }.check(self);
            }
        }
        outcome
    }

    /// A write by a person. Gives `None` if the server refuses it.
    pub fn send(&mut self, cluster: usize, call: Call, body: Value) -> Option<()> {
        let call = Call { manager: "kubectl".into(), body, ..call };
        self.change(cluster, Author::Other, |server, now| server.write(call, now)).ok().map(drop)
    }

    pub fn create(&mut self, cluster: usize, kind: &'static Kind, key: (&str, &str), object: Value) -> Option<()> {
        self.send(cluster, Call::new(Verb::Create, kind, key.0, key.1), object)
    }

    pub fn patch(&mut self, cluster: usize, object: &Object, patch: Value) -> Option<()> {
        self.send(cluster, Call::new(Verb::Merge, object.kind, &object.namespace, &object.name), patch)
    }

    pub fn edit(&mut self, cluster: usize, object: &Object, edit: impl FnOnce(&mut Value)) -> Option<()> {
        let mut edited = object.value.clone();
        edit(&mut edited);
        self.send(cluster, Call::new(Verb::Replace, object.kind, &object.namespace, &object.name), edited)
    }

    pub fn delete(&mut self, cluster: usize, object: &Object) -> Option<()> {
        self.send(cluster, Call::new(Verb::Delete, object.kind, &object.namespace, &object.name), Value::Null)
    }

    pub fn all(&self, cluster: usize, kind: &Kind) -> Vec<Arc<Object>> {
        self.servers[cluster].all(kind).cloned().collect()
    }

    pub fn some(&mut self, cluster: usize, kind: &Kind) -> Option<Arc<Object>> {
        let all = self.all(cluster, kind);
        self.rng.choice(all)
    }
}
