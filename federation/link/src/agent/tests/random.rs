//! Any mix of edits, removals, delays, cuts, crashes and failovers.

use std::collections::BTreeMap;

use federation_deliver::SyncStatus;
use federation_runtime::Priority;
use proptest::{prelude::*, test_runner::RngSeed};

use super::rig::*;

const NAMES: [&str; 2] = ["one", "two"];

#[derive(Clone, Copy, Debug)]
enum Event {
    Place(&'static str, u8),
    Unplace(&'static str),
    /// The controllers act on the reports.
    Reconcile,
    Save,
    Flow {
        down: bool,
        up: bool,
    },
    Cut,
    Connect,
    Crash,
    Failover,
}

#[derive(Clone, Copy, PartialEq)]
enum Goal {
    Present(u8),
    Absent,
    /// The member has confirmed that the copy is gone.
    Done,
}

struct World {
    cluster: FakeMember,
    leader: Leader,
    process: Process,
    stream: Option<Stream>,
    stored: Vec<crate::wire::StoredType>,
    goals: BTreeMap<&'static str, Goal>,
    permits: usize,
    removals: usize,
}

impl World {
    async fn undergo(&mut self, event: Event) {
        let before = NAMES.map(|name| self.cluster.has(name));
        if matches!(event, Event::Cut | Event::Crash | Event::Failover) && self.stream.take().is_some() {
            settle().await;
        }
        match event {
            Event::Place(name, content) => self.set_goal(name, Goal::Present(content), Priority::High),
            Event::Unplace(name) => self.set_goal(name, Goal::Absent, Priority::High),
            Event::Reconcile => self.reconcile(),
            Event::Save => self.stored = self.process.save(),
            Event::Flow { down, up } => self.stream.iter().for_each(|stream| {
                stream.down.flows.send_replace(down);
                stream.up.flows.send_replace(up);
            }),
            Event::Connect if self.stream.is_none() => self.stream = Some(Stream::between(&self.leader, &self.process)),
            Event::Cut | Event::Connect => {}
            Event::Crash => {
                self.process = Process::start(&self.cluster, &self.stored);
                self.process.client.act_alone();
            }
            Event::Failover => {
                self.leader = Leader::new();
                self.goals.clone().into_iter().for_each(|(name, goal)| self.set_goal(name, goal, Priority::Low));
            }
        }
        settle().await;

        for (name, before) in NAMES.into_iter().zip(before) {
            let now = self.cluster.has(name);
            self.removals += usize::from(before.is_some() && now.is_none());
            assert!(now.is_none() || self.goals[name] != Goal::Done, "{name} is there after it was confirmed gone");
        }
        assert!(self.removals <= self.permits, "a copy went without a permit");
    }

    fn set_goal(&mut self, name: &'static str, goal: Goal, priority: Priority) {
        self.goals.insert(name, goal);
        match goal {
            Goal::Present(content) => self.leader.place(name, content, priority),
            Goal::Absent => self.leader.remove(name),
            Goal::Done => self.leader.sync.set_desired(&key(name), None, priority),
        }
    }

    fn reconcile(&mut self) {
        for name in NAMES {
            match self.leader.status(name) {
                SyncStatus::AwaitingPermit => {
                    self.permits += 1;
                    self.leader.permit(name);
                }
                SyncStatus::Gone => self.set_goal(name, Goal::Done, Priority::High),
                _ => {}
            }
        }
    }
}

async fn live_through(events: Vec<Event>) {
    let cluster = FakeMember::default();
    let (leader, process) = (Leader::new(), Process::start(&cluster, &[]));
    let (stored, goals) = Default::default();
    let mut world = World { cluster, leader, process, stream: None, stored, goals, permits: 0, removals: 0 };
    let calm = [Event::Connect, Event::Flow { down: true, up: true }, Event::Save, Event::Reconcile, Event::Reconcile];
    for event in [Event::Connect].into_iter().chain(events).chain(calm) {
        world.undergo(event).await;
    }
    for (name, goal) in world.goals {
        let expected = match goal {
            Goal::Present(content) => (Some(digest(content)), true, SyncStatus::InSync),
            Goal::Done => (None, false, SyncStatus::Pending),
            Goal::Absent => panic!("the removal of {name} has not ended"),
        };
        let found = (world.cluster.has(name), world.leader.sync.has_copy(&key(name)), world.leader.status(name));
        assert_eq!(found, expected, "{name}");
    }
}

fn event() -> impl Strategy<Value = Event> {
    let name = || proptest::sample::select(&NAMES[..]);
    prop_oneof![
        3 => (name(), 0..2u8).prop_map(|(name, content)| Event::Place(name, content)),
        3 => name().prop_map(Event::Unplace),
        4 => Just(Event::Reconcile),
        2 => Just(Event::Save),
        2 => any::<(bool, bool)>().prop_map(|(down, up)| Event::Flow { down, up }),
        3 => Just(Event::Connect),
        2 => proptest::sample::select(&[Event::Cut, Event::Crash, Event::Failover][..]),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 1000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]
    #[test]
    fn no_copy_goes_without_a_permit_or_returns_once_gone_and_the_ends_come_to_agree(events in prop::collection::vec(event(), 0..40)) {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().start_paused(true).build().unwrap();
        runtime.block_on(live_through(events));
    }
}
