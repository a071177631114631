//! What goes wrong with the network, the servers and the managers.

use std::{sync::Arc, time::Duration};

use tokio::time::Instant;

use crate::{
    network::{Caller, Link},
    process::Process,
    server::{Call, Kind, Refusal, Verb, kinds::*},
    world::{HOST, Step, World},
};

pub static FAULTS: &[Step] = &[
    Step { name: "refuse some requests", weight: 3, take: |world| spell(world, Trouble::Refusals) },
    Step { name: "lose some messages", weight: 2, take: |world| spell(world, Trouble::Losses) },
    Step { name: "delay some messages", weight: 3, take: |world| spell(world, Trouble::Delays) },
    Step { name: "partition in silence", weight: 2, take: |world| spell(world, Trouble::Silence) },
    Step { name: "partition with resets", weight: 2, take: |world| spell(world, Trouble::Resets) },
    Step { name: "answer some requests with a 404", weight: 2, take: |world| spell(world, Trouble::SomeNotFound) },
    Step { name: "answer all requests with a 404", weight: 2, take: |world| spell(world, Trouble::AllNotFound) },
    Step { name: "answer for one kind with a 404", weight: 2, take: hide_some_kind },
    Step { name: "hold a watch back", weight: 2, take: hold_watch },
    Step { name: "compact", weight: 1, take: compact },
    Step { name: "crash the leader after a write", weight: 3, take: arm_crash },
    Step { name: "crash the leader", weight: 1, take: |world| leader(world).map(|process| process.kill()) },
    Step { name: "stop the leader", weight: 2, take: |world| leader(world).map(|process| process.stop.cancel()) },
    Step { name: "freeze the leader", weight: 1, take: freeze_leader },
];

/// The faults that are in force.
#[derive(Default)]
pub struct Weather {
    spells: Vec<Spell>,
    pub crash: Option<Crash>,
    /// By when all that has been set off is over.
    clear_at: Option<Instant>,
}

/// A manager dies right after a write.
pub struct Crash {
    /// How many it gets through first.
    pub spared: u8,
    pub in_members_only: bool,
}

struct Spell {
    trouble: Trouble,
    cluster: usize,
    /// `None` for all.
    replica: Option<usize>,
    until: Instant,
}

#[derive(Clone, Copy, Debug)]
pub enum Trouble {
    Refusals,
    Losses,
    Delays,
    Silence,
    Resets,
    StaleWatch(&'static Kind),
    /// A proxy answers one request in five with a 404 of its own.
    SomeNotFound,
    AllNotFound,
    /// It answers every request for this kind, and half of those for discovery.
    KindNotFound(&'static Kind),
    /// It answers the lists of this kind, and no other request.
    ListsNotFound(&'static Kind),
    /// These two strike the link between a pull member's agent and the manager.
    CutLink,
    SilentLink,
}

/// What proxies send with a 404.
const NOT_FOUND_PAGES: [&str; 3] = [
    "404 page not found",
    "<html><body><h1>404 Not Found</h1></body></html>",
    r#"{"kind":"Status","status":"Failure","code":404,"reason":"NotFound","message":"not found","details":{}}"#,
];

/// What becomes of one request.
pub struct Fate {
    pub way_there: Duration,
    pub way_back: Duration,
    /// Whether the server acts on it.
    pub arrives: bool,
    pub ending: Ending,
}

pub enum Ending {
    Answered,
    Refused(Refusal),
    NotFound(&'static str),
    Reset,
}

pub enum Flow {
    Free,
    HeldUntil(Instant),
    Broken,
}

/// Longer than any deadline of the manager's.
const NEVER: Duration = Duration::from_secs(90);

/// Most are shorter than a lease or a member's grace, and some outlast them.
pub fn some_length(world: &mut World) -> Instant {
    let until = Instant::now() + if world.one_in(4) { world.millis(5000..25_000) } else { world.millis(100..5000) };
    world.weather.lasts(until);
    until
}

fn some_cluster(world: &mut World) -> usize {
    if world.one_in(3) { HOST } else { world.some_member() }
}

fn spell(world: &mut World, trouble: Trouble) -> Option<()> {
    let cluster = some_cluster(world);
    cast(world, cluster, trouble)
}

pub fn cast(world: &mut World, cluster: usize, trouble: Trouble) -> Option<()> {
    let (until, replica) =
        (some_length(world), world.leader.as_ref().filter(|_| world.rng.bool()).map(|it| it.replica));
    let length = until - Instant::now();
    world.trace(format_args!("fault  {trouble:?} for {length:?} on cluster {cluster}, for replica {replica:?}"));
    world.weather.spells.push(Spell { trouble, cluster, replica, until });
    if let Trouble::Resets = trouble {
        world.watchers.iter().for_each(|watcher| watcher.wake(cluster));
    }
    Some(())
}

fn some_watched_kind(world: &mut World) -> Option<(usize, &'static Kind)> {
    let (cluster, kinds): (usize, &[&'static Kind]) = match world.one_in(3) {
        true => (world.some_member(), &[&CONFIG_MAP, &NAMESPACE]),
        false => (HOST, &[&FEDERATED_CONFIG_MAP, &FEDERATED_NAMESPACE, &CLUSTER]),
    };
    Some((cluster, *world.rng.choice(kinds)?))
}

fn hold_watch(world: &mut World) -> Option<()> {
    let (cluster, kind) = some_watched_kind(world)?;
    cast(world, cluster, Trouble::StaleWatch(kind))
}

fn hide_some_kind(world: &mut World) -> Option<()> {
    let (cluster, kind) = some_watched_kind(world)?;
    cast(world, cluster, Trouble::KindNotFound(kind))
}

fn compact(world: &mut World) -> Option<()> {
    let cluster = some_cluster(world);
    world.servers[cluster].compact();
    Some(())
}

/// For when a watch has been held back, which is when a compaction matters.
pub fn compact_at_times(world: &mut World, cluster: usize) {
    if world.one_in(3) {
        world.servers[cluster].compact();
    }
}

fn arm_crash(world: &mut World) -> Option<()> {
    world.weather.crash = Some(Crash { spared: world.rng.u8(..4), in_members_only: false });
    Some(())
}

pub fn leader(world: &World) -> Option<Arc<Process>> {
    world.leader.as_ref().map(|leader| leader.process.clone()).filter(|process| !process.is_dead())
}

fn freeze_leader(world: &mut World) -> Option<()> {
    leader(world)?.freeze(some_length(world));
    Some(())
}

impl Weather {
    fn lasts(&mut self, until: Instant) {
        self.clear_at = self.clear_at.max(Some(until));
    }

    /// Sets off nothing more, and says when the rest is over.
    pub fn clear(&mut self) -> Instant {
        self.crash = None;
        self.clear_at.unwrap_or_else(Instant::now)
    }

    /// Counts a write that has been stored, and says whether its writer dies before it hears of that.
    pub fn crashes_now(&mut self, cluster: usize) -> bool {
        let Some(crash) = self.crash.take_if(|crash| cluster != HOST || !crash.in_members_only) else { return false };
        self.crash = crash.spared.checked_sub(1).map(|spared| Crash { spared, ..crash });
        self.crash.is_none()
    }

    fn troubles(&mut self, link: Link) -> Vec<(Trouble, Instant)> {
        self.spells.retain(|spell| spell.until > Instant::now());
        let applies = |spell: &&Spell| {
            spell.cluster == link.cluster
                && match link.caller {
                    Caller::Manager(replica) => spell.replica.is_none_or(|it| it == replica),
                    Caller::Agent(_) => true,
                }
        };
        self.spells.iter().filter(applies).map(|spell| (spell.trouble, spell.until)).collect()
    }

    /// What becomes of the messages between a pull member's agent and the manager.
    pub fn link_flow(&mut self, member: usize) -> Flow {
        let flow = |(trouble, until)| match trouble {
            Trouble::CutLink => Some(Flow::Broken),
            Trouble::SilentLink => Some(Flow::HeldUntil(until)),
            _ => None,
        };
        let link = Link { caller: Caller::Agent(member), cluster: member };
        self.troubles(link).into_iter().find_map(flow).unwrap_or(Flow::Free)
    }

    pub fn flow(&mut self, link: Link, watched: &Kind) -> Flow {
        let flow = |(trouble, until)| match trouble {
            Trouble::Resets => Some(Flow::Broken),
            Trouble::Silence => Some(Flow::HeldUntil(until)),
            Trouble::StaleWatch(kind) if kind == watched => Some(Flow::HeldUntil(until)),
            _ => None,
        };
        self.troubles(link).into_iter().find_map(flow).unwrap_or(Flow::Free)
    }
}

impl Fate {
    /// `call` is `None` for a path that names no resource.
    pub fn draw(world: &mut World, link: Link, call: Option<&Call>, is_write: bool) -> Self {
        let (way_there, way_back) = (world.millis(1..15), world.millis(1..15));
        let mut fate = Self { way_there, way_back, arrives: true, ending: Ending::Answered };
        for (trouble, until) in world.weather.troubles(link) {
            match trouble {
                Trouble::Resets => (fate.arrives, fate.ending) = (false, Ending::Reset),
                Trouble::Silence => {
                    (fate.arrives, fate.way_back, fate.ending) = (false, until - Instant::now(), Ending::Reset);
                }
                Trouble::Refusals if world.rng.bool() => fate.refuse(world, is_write),
                Trouble::Losses if world.one_in(3) => fate.lose(world),
                Trouble::Delays if world.rng.bool() => fate.delay(world),
                Trouble::SomeNotFound if world.one_in(5) => fate.misroute(world),
                Trouble::ListsNotFound(hidden)
                    if call.is_some_and(|call| call.kind == hidden && call.verb == Verb::List) =>
                {
                    fate.misroute(world)
                }
                Trouble::AllNotFound => fate.misroute(world),
                Trouble::KindNotFound(hidden) if call.map_or_else(|| world.rng.bool(), |call| call.kind == hidden) => {
                    fate.misroute(world)
                }
                _ => {}
            }
        }
        fate
    }

    fn refuse(&mut self, world: &mut World, is_write: bool) {
        let failure = || Refusal::new(500, "InternalError", "etcdserver: leader changed");
        let (name, arrives, refusal) = match world.rng.u8(..4) {
            0 if is_write => ("409", false, Refusal::conflict("the object has been modified")),
            1 if is_write => ("500 for a write that was stored", self.arrives, failure()),
            2 => ("429", false, Refusal::throttled(world.rng.u8(..3))),
            _ => ("500", false, failure()),
        };
        world.count(name);
        (self.arrives, self.ending) = (arrives, Ending::Refused(refusal));
    }

    fn misroute(&mut self, world: &mut World) {
        world.count("404 from a proxy");
        (self.arrives, self.ending) =
            (false, Ending::NotFound(NOT_FOUND_PAGES[world.rng.usize(..NOT_FOUND_PAGES.len())]));
    }

    fn lose(&mut self, world: &mut World) {
        self.arrives &= !world.one_in(3);
        world.count(if self.arrives { "lost reply" } else { "lost request" });
        self.ending = Ending::Reset;
        if world.one_in(4) {
            self.way_back = NEVER;
        }
    }

    fn delay(&mut self, world: &mut World) {
        if world.one_in(3) {
            world.count("late request");
            self.way_there = world.millis(50..3000);
        } else {
            world.count("late reply");
            self.way_back = if world.one_in(8) { world.millis(3000..25_000) } else { world.millis(50..3000) };
        }
        world.weather.lasts(Instant::now() + self.way_there + self.way_back);
    }
}
