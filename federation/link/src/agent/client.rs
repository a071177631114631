//! The handle to the agent's end. Its methods continue in `session`, `answers` and `upgrade`.

use std::sync::Arc;

use federation_deliver::{Connection, MemberClient, PushMember};
use futures::{StreamExt, stream::FuturesUnordered};
use parking_lot::Mutex;
use tokio::{
    sync::{Notify, watch},
    time::sleep_until,
};

use super::{
    outgoing::Outgoing,
    saves::Unsaved,
    state::{Snapshot, State},
};
use crate::{outbox::Outbox, wire};

/// The agent's end of the link. It outlasts every stream.
pub struct Client {
    pub(super) connection: Connection,
    pub(super) system_namespace: String,
    pub(super) member: Arc<dyn MemberClient>,
    pub(super) state: Mutex<State>,
    pub(super) outbox: Arc<Outbox<Outgoing>>,
    /// Tells `run` of a new type, a new time to forget, or a change in a copy that runs once.
    pub(super) wake: Arc<Notify>,
}

impl Client {
    /// Makes a client from the desired state that was stored, which may be split in any way. Nothing is written before
    /// `serve` or `act_alone`.
    pub fn new(
        connection: Connection,
        member_name: &str,
        system_namespace: &str,
        stored: Vec<wire::StoredType>,
    ) -> Self {
        let member = Arc::new(PushMember::new(&connection).named(member_name));
        Self::over(member, connection, system_namespace, stored)
    }

    pub(super) fn over(
        member: Arc<dyn MemberClient>,
        connection: Connection,
        system_namespace: &str,
        stored: Vec<wire::StoredType>,
    ) -> Self {
        let (outbox, wake) = (Arc::new(Outbox::new()), Arc::new(Notify::new()));
        let state = Mutex::new(State::new(member.clone(), outbox.clone(), wake.clone(), stored));
        Self { connection, system_namespace: system_namespace.into(), member, state, outbox, wake }
    }

    /// Drives the watches and writes of all types, and never returns. Poll it in the same task as `serve`, so that all
    /// parts of a status are read at one moment.
    pub async fn run(&self) {
        let mut syncs = FuturesUnordered::new();
        loop {
            let forget_at = {
                let mut state = self.state.lock();
                syncs.extend(state.take_opened());
                state.note_runs();
                state.forget_at()
            };
            tokio::select! {
                biased;
                Some(_closed) = syncs.next() => {}
                () = self.wake.notified() => {}
                () = async { if let Some(at) = forget_at { sleep_until(at).await } }, if forget_at.is_some() => {
                    self.state.lock().forget_unconfirmed();
                }
            }
        }
    }

    /// Repairs drift by the last desired state, until a manager connects again. It removes nothing.
    pub fn act_alone(&self) {
        self.state.lock().act_alone();
    }

    /// Drops all desired state and every watch. The copies stay.
    pub fn forget(&self) {
        self.state.lock().forget_all();
    }

    /// Returns the revision of the desired state, which changes whenever there is something to store.
    pub fn unsaved(&self) -> watch::Receiver<Unsaved> {
        self.state.lock().saves.unsaved()
    }

    pub fn snapshot(&self) -> Snapshot {
        self.state.lock().snapshot()
    }

    /// Records that the next start will find this revision, or a later one.
    pub fn saved(&self, revision: u64) {
        self.state.lock().update_saves(|saves| saves.saved(revision));
    }

    /// Records why a save has failed. Removals that wait for it report that cause.
    pub fn cannot_save(&self, cause: String) {
        self.state.lock().update_saves(|saves| saves.failure = Some(cause));
    }
}
