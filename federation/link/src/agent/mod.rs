//! The agent's end: it carries out the manager's orders through `deliver`, and keeps to them while it is alone.

mod answers;
mod grant;
mod memory;
mod runs;
mod session;
mod stand_ins;
mod state;
mod type_state;
mod upgrade;

use std::{sync::Arc, time::Duration};

use federation_deliver::{Connection, MemberClient, PushMember};
use federation_runtime::Key;
use futures::{StreamExt, stream::FuturesUnordered};
use parking_lot::Mutex;
use tokio::{
    sync::{Notify, watch},
    time::sleep_until,
};

pub use self::memory::Unsaved;
use self::state::State;
use crate::{outbox::Outbox, wire};

/// How long after a manager has begun to state its orders those that it has not named are forgotten. They are not
/// followed meanwhile, and forgetting one removes nothing.
const FORGET_AFTER: Duration = Duration::from_secs(60);

pub struct Client {
    connection: Connection,
    system_namespace: String,
    member: Arc<dyn MemberClient>,
    state: Mutex<State>,
    outbox: Arc<Outbox<Subject>>,
    /// Tells `run` of a new channel, a new time to forget, or a change in a copy that runs once.
    wake: Arc<Notify>,
}

/// What the manager has yet to be told. A bare number before a key, or in a sweep, is a desk's.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Subject {
    Ping(u64),
    Copy(u32, Key),
    /// A copy of a custom kind has changed, perhaps in nothing that a sighting tells.
    Stirred(u32, Key),
    /// Every copy is to be looked at.
    Sweep(u32),
    Listed {
        channel: u32,
    },
}

impl Client {
    /// `memory` is what was stored, split in any way. Nothing is written before `serve` or `act_alone`.
    pub fn new(connection: Connection, system_namespace: &str, memory: Vec<wire::Remembered>) -> Self {
        let member = Arc::new(PushMember::new(&connection));
        Self::over(member, connection, system_namespace, memory)
    }

    fn over(
        member: Arc<dyn MemberClient>,
        connection: Connection,
        system_namespace: &str,
        memory: Vec<wire::Remembered>,
    ) -> Self {
        let (outbox, wake) = (Arc::new(Outbox::new()), Arc::new(Notify::new()));
        let state = Mutex::new(State::new(member.clone(), outbox.clone(), wake.clone(), memory));
        Self { connection, system_namespace: system_namespace.into(), member, state, outbox, wake }
    }

    /// Drives the watches and the lanes, for ever. Poll it in the same task as `serve`, so that a sighting is of one
    /// moment.
    pub async fn run(&self) {
        let mut channels = FuturesUnordered::new();
        loop {
            let forget_at = {
                let mut state = self.state.lock();
                channels.extend(state.take_opened());
                state.note_runs();
                state.forget_at()
            };
            tokio::select! {
            biased;
                            Some(_closed) = channels.next() => {}
                            () = self.wake.notified() => {}
                            () = async { if let Some(at) = forget_at { sleep_until(at).await } }, if forget_at.is_some() => {
                                self.state.lock().forget_unconfirmed();
                            }
                        }
        }
    }

    /// Repairs drift by the last orders until a manager speaks again. It removes nothing.
    pub fn act_alone(&self) {
        self.state.lock().act_alone();
    }

    /// Drops every order and watch. The copies stay.
    pub fn forget(&self) {
        self.state.lock().forget_all();
    }

    pub fn unsaved(&self) -> watch::Receiver<Unsaved> {
        self.state.lock().memory.unsaved()
    }

    /// The revision, and what there is to store at it.
    pub fn snapshot(&self) -> (u64, Vec<wire::Remembered>) {
        self.state.lock().snapshot()
    }

    /// The next start will find this revision, or a later one.
    pub fn saved(&self, revision: u64) {
        self.state.lock().change_memory(|memory| memory.saved(revision));
    }

    pub fn cannot_save(&self, cause: String) {
        self.state.lock().change_memory(|memory| memory.failure = Some(cause));
    }
}

#[cfg(test)]
mod tests;
