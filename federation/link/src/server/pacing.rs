//! Keeps the queue on the way to an agent short, so that a grant or a probe never waits long.
//!
//! Sockets, standby replicas and load balancers all buffer, so only the agent can say what has arrived. It echoes the
//! checkpoints that the manager puts between its messages.

use bytes::Bytes;
use federation_runtime::{Key, SendWindow};
use prost::Message;
use tokio::time::Instant;

use crate::{
    error::IDLE_TIMEOUT,
    wire::{self, Down, ToAgent},
};

const PART_BYTES: usize = 16 << 10;
/// A checkpoint follows after so many bytes. It must be less than the smallest window, or that could stay full for ever.
const CHECKPOINT_BYTES: u64 = 8 << 10;

/// What one session has sent, and the large message that it is sending.
#[derive(Default)]
pub(super) struct Pacing {
    window: SendWindow,
    /// The bytes that have been sent, that a checkpoint covers, and that the agent has confirmed.
    sent: u64,
    covered: u64,
    confirmed: u64,
    /// Since when a checkpoint has been awaited and none has come.
    waiting_since: Option<Instant>,
    pub transfer: Option<Transfer>,
}

/// A large message on its way.
pub(super) struct Transfer {
    pub subject: Subject,
    rest: Bytes,
    has_begun: bool,
}

/// What a large message is about. Its transfer is given up when that changes, since other messages overtake it.
pub(super) enum Subject {
    Manifest { subscription: u32, key: Key, serial: u64 },
    Question { number: u32 },
}

impl Pacing {
    pub fn has_room(&self) -> bool {
        self.window.has_room()
    }

    /// Counts a message that is being sent, and returns whether a checkpoint is due after it.
    pub fn count(&mut self, bytes: usize) -> bool {
        self.window.sent(bytes);
        self.sent += bytes as u64;
        self.sent - self.covered >= CHECKPOINT_BYTES
    }

    pub fn checkpoint(&mut self) -> u64 {
        self.waiting_since.get_or_insert_with(Instant::now);
        self.covered = self.sent;
        self.covered
    }

    /// Takes the agent's echo of a checkpoint, which may be any number.
    pub fn confirm(&mut self, checkpoint: u64) {
        let confirmed = checkpoint.min(self.covered);
        if confirmed > self.confirmed {
            self.window.arrived(usize::try_from(confirmed - self.confirmed).unwrap_or(usize::MAX));
            self.confirmed = confirmed;
            self.waiting_since = (confirmed < self.covered).then(Instant::now);
        }
    }

    /// Whether the agent has stopped reading. The window keeps the connection from filling up, which would show that too.
    pub fn is_stalled(&self) -> bool {
        self.waiting_since.is_some_and(|since| since.elapsed() >= IDLE_TIMEOUT)
    }
}

impl Transfer {
    pub fn new(subject: Subject, message: ToAgent) -> Self {
        Self { subject, rest: Down::from(message).encode_to_vec().into(), has_begun: false }
    }

    pub fn next_part(&mut self) -> wire::Part {
        let bytes = self.rest.split_to(self.rest.len().min(PART_BYTES));
        wire::Part { is_first: !std::mem::replace(&mut self.has_begun, true), is_last: self.rest.is_empty(), bytes }
    }
}
