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
enum Wish {
    Hold(u8),
    Vacate,
    /// The member has confirmed that the copy is gone.
    Done,
}

struct World {
    cluster: Obedient,
    leader: Leader,
    process: Process,
    stream: Option<Stream>,
    stored: Vec<crate::wire::Remembered>,
    wishes: BTreeMap<&'static str, Wish>,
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
            Event::Place(name, content) => self.wish(name, Wish::Hold(content), Priority::High),
            Event::Unplace(name) => self.wish(name, Wish::Vacate, Priority::High),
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
                self.wishes.clone().into_iter().for_each(|(name, wish)| self.wish(name, wish, Priority::Low));
            }
        }
        settle().await;

        for (name, before) in NAMES.into_iter().zip(before) {
            let now = self.cluster.has(name);
            self.removals += usize::from(before.is_some() && now.is_none());
            assert!(now.is_none() || self.wishes[name] != Wish::Done, "{name} is there after it was confirmed gone");
        }
        assert!(self.removals <= self.permits, "a copy went without a permit");
    }

    fn wish(&mut self, name: &'static str, wish: Wish, priority: Priority) {
        self.wishes.insert(name, wish);
        match wish {
            Wish::Hold(content) => self.leader.hold(name, content, priority),
            Wish::Vacate => self.leader.vacate(name),
            Wish::Done => self.leader.channel.set_desired(&key(name), None, priority),
        }
    }

    fn reconcile(&mut self) {
        for name in NAMES {
            match self.leader.report(name) {
                SyncStatus::AwaitingPermit => {
                    self.permits += 1;
                    self.leader.permit(name);
                }
                SyncStatus::Gone => self.wish(name, Wish::Done, Priority::High),
                _ => {}
            }
        }
    }
}

async fn live_through(events: Vec<Event>) {
    let cluster = Obedient::default();
    let (leader, process) = (Leader::new(), Process::start(&cluster, &[]));
    let (stored, wishes) = Default::default();
    let mut world = World { cluster, leader, process, stream: None, stored, wishes, permits: 0, removals: 0 };
    let calm = [Event::Connect, Event::Flow { down: true, up: true }, Event::Save, Event::Reconcile, Event::Reconcile];
    for event in [Event::Connect].into_iter().chain(events).chain(calm) {
        world.undergo(event).await;
    }
    for (name, wish) in world.wishes {
        let expected = match wish {
            Wish::Hold(content) => (Some(digest(content)), true, SyncStatus::InSync),
            Wish::Done => (None, false, SyncStatus::Pending),
            Wish::Vacate => panic!("the removal of {name} has not ended"),
        };
        let found = (world.cluster.has(name), world.leader.channel.has_copy(&key(name)), world.leader.report(name));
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
