//! The manager's end: one pull member, whether or not its agent is connected at the moment.

mod member;
mod questions;
mod remote_cache;
mod session;

use std::{
    collections::{BTreeMap, HashMap},
    sync::{Arc, Weak},
    time::SystemTime,
};

use federation_runtime::{Fence, Key};
use parking_lot::Mutex;
use tokio::sync::watch;

pub use self::member::Delivery;
use self::{remote_cache::RemoteCache, session::Session};
use crate::outbox::Lane;

/// The peer of each pull member, for as long as somebody holds it.
#[derive(Default)]
pub struct Peers(Mutex<HashMap<String, Weak<Peer>>>);

impl Peers {
    /// `uid` is the KubeFedCluster's. Nothing is sent while the fence is shut.
    pub fn peer(&self, uid: &str, fence: &Fence) -> Arc<Peer> {
        let mut peers = self.0.lock();
        peers.get(uid).and_then(Weak::upgrade).unwrap_or_else(|| {
            let peer =
                Arc::new(Peer { fence: fence.clone(), state: Mutex::default(), connected: watch::Sender::new(false) });
            peers.retain(|_, peer| peer.strong_count() > 0);
            peers.insert(uid.into(), Arc::downgrade(&peer));
            peer
        })
    }

    /// The peer of a member, if somebody holds it.
    pub fn find(&self, uid: &str) -> Option<Arc<Peer>> {
        self.0.lock().get(uid)?.upgrade()
    }
}

pub struct Peer {
    fence: Fence,
    state: Mutex<State>,
    connected: watch::Sender<bool>,
}

/// An agent that has proved who it is.
#[derive(Clone, Debug)]
pub struct Agent {
    pub release: String,
    pub cluster_id: String,
    /// Unix time.
    pub certificate_expiry: i64,
}

/// The agent that connected last.
#[derive(Clone, Debug)]
pub struct Contact {
    pub agent: Agent,
    pub last_heard: SystemTime,
}

#[derive(Default)]
struct State {
    session: Option<Session>,
    contact: Option<Contact>,
    /// Why no agent is connected, if more is known than that none has called.
    absence: Option<String>,
    /// The number of the [`Delivery`] in force.
    delivery: Option<u32>,
    caches: BTreeMap<u32, RemoteCache>,
    last_number: u32,
}

/// What the agent has yet to be told.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Subject {
    Grant,
    /// These two bear the delivery's number, so that none is merged with an earlier one.
    Begin(u32),
    Adjourn(u32),
    Open(u32),
    Order(u32, Key),
    CaughtUp(u32),
    Close(u32),
    Question(u32),
}

impl Peer {
    pub fn contact(&self) -> Option<Contact> {
        self.state.lock().contact.clone()
    }

    /// Changes whenever an agent connects or is lost.
    pub fn connected(&self) -> watch::Receiver<bool> {
        self.connected.subscribe()
    }

    pub fn renewed(&self, certificate_expiry: i64) {
        self.state.lock().contact.iter_mut().for_each(|contact| contact.agent.certificate_expiry = certificate_expiry);
    }

    /// Notes why this member's own agent was refused, for its KubeFedCluster to say.
    pub fn turned_away(&self, cause: String) {
        self.state.lock().absence = Some(format!("its agent was refused: {cause}"));
    }
}

impl State {
    /// For sessions, deliveries, channels and questions alike.
    fn next_number(&mut self) -> u32 {
        self.last_number = self.last_number.wrapping_add(1);
        self.last_number
    }

    /// Without a session this is dropped, because the next one states everything anew.
    fn tell(&self, lane: Lane, subject: Subject) {
        if let Some(session) = &self.session {
            session.outbox.push(lane, subject);
        }
    }

    fn announce_channel(&mut self, channel: u32) {
        self.tell(Lane::Control, Subject::Open(channel));
        for key in self.caches.get_mut(&channel).map(RemoteCache::restate).unwrap_or_default() {
            self.tell(Lane::Low, Subject::Order(channel, key));
        }
        self.tell(Lane::Low, Subject::CaughtUp(channel));
    }
}
