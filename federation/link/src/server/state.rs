//! What the manager knows of one pull member, and what it has yet to send to its agent.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
    time::SystemTime,
};

use federation_runtime::Key;
use tokio::sync::oneshot;
use tokio_util::sync::DropGuard;

use super::{pacing::Pacing, remote_cache::RemoteCache};
use crate::{
    outbox::{Outbox, SendPriority},
    wire,
};

/// An agent that has proved who it is.
#[derive(Clone, Debug)]
pub struct Agent {
    pub release: String,
    /// The version of the protocol that both ends have agreed on.
    pub protocol: u32,
    pub cluster_id: String,
    /// When the agent's certificate expires, in Unix time.
    pub certificate_expiry: i64,
}

/// The agent that connected last.
#[derive(Clone, Debug)]
pub struct Contact {
    pub agent: Agent,
    pub last_heard: SystemTime,
}

#[derive(Default)]
pub(super) struct State {
    pub session: Option<Session>,
    pub contact: Option<Contact>,
    /// Why no agent is connected, if more is known than that none has called.
    pub disconnect_cause: Option<String>,
    /// The IDs of the requests to be readmitted since an agent last connected or enrolled, oldest first.
    pub readmission_requests: Vec<String>,
    /// An agent has connected or enrolled, which voids the requests that an earlier leader has recorded.
    pub has_had_agent: bool,
    /// The number of the `Delivery` in force.
    pub delivery: Option<u32>,
    /// The cache of each open type, by the number of its subscription.
    pub caches: BTreeMap<u32, RemoteCache>,
    last_number: u32,
}

/// An item in the outbox. Its message is made only when it is sent, from the state at that moment.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Outgoing {
    Grant,
    Checkpoint,
    /// `Begin` and `End` name their delivery, so that the outbox merges neither with an earlier one.
    Begin {
        delivery: u32,
    },
    End {
        delivery: u32,
    },
    Subscribe {
        subscription: u32,
    },
    Desired {
        subscription: u32,
        key: Key,
    },
    /// The desired state once more, with its large manifest.
    Manifest {
        subscription: u32,
        key: Key,
    },
    CaughtUp {
        subscription: u32,
    },
    Unsubscribe {
        subscription: u32,
    },
    Question {
        number: u32,
    },
    LargeQuestion {
        number: u32,
    },
    NextPart,
}

/// The stream of the agent that is connected.
pub(super) struct Session {
    pub number: u32,
    pub outbox: Arc<Outbox<Outgoing>>,
    /// The questions that await a reply, by number.
    pub questions: HashMap<u32, OpenQuestion>,
    pub last_ping: u64,
    /// `None` if the agreed protocol has no checkpoints and no parts.
    pub pacing: Option<Pacing>,
    /// Ends the stream when a newer session replaces this one.
    pub _end_on_drop: DropGuard,
}

pub(super) struct OpenQuestion {
    pub question: wire::Question,
    pub asker: oneshot::Sender<wire::Answer>,
}

impl State {
    /// Returns a new number for a session, a delivery, a subscription or a question.
    pub fn next_number(&mut self) -> u32 {
        self.last_number = self.last_number.wrapping_add(1);
        self.last_number
    }

    /// Queues an item. Without a session it is dropped, because the next session states everything anew.
    pub fn enqueue(&self, priority: SendPriority, item: Outgoing) {
        if let Some(session) = &self.session {
            session.outbox.push(priority, item);
        }
    }

    pub fn void_readmission_requests(&mut self) {
        (self.readmission_requests, self.has_had_agent) = (Vec::new(), true);
    }

    pub fn pacing(&mut self) -> Option<&mut Pacing> {
        self.session.as_mut()?.pacing.as_mut()
    }

    /// Holds back all but control messages while the window is full.
    pub fn follow_window(&self) {
        if let Some(Session { outbox, pacing: Some(pacing), .. }) = &self.session {
            outbox.hold(!pacing.has_room());
        }
    }

    /// Queues a subscription, and the desired state of all its copies.
    pub fn subscribe(&mut self, subscription: u32) {
        self.enqueue(SendPriority::Control, Outgoing::Subscribe { subscription });
        for key in self.caches.get_mut(&subscription).map(RemoteCache::restate).unwrap_or_default() {
            self.enqueue(SendPriority::Low, Outgoing::Desired { subscription, key });
        }
        self.enqueue(SendPriority::Low, Outgoing::CaughtUp { subscription });
    }
}
