//! One pull member, whether or not its agent is connected at the moment.
//!
//! The methods of [`Peer`] continue in `session`, `member` and `questions`.

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
};

use federation_runtime::Fence;
use parking_lot::Mutex;
use tokio::sync::watch;

use super::state::{Contact, State};

/// The [`Peer`] of each pull member, for as long as somebody holds it.
#[derive(Default)]
pub struct Peers(Mutex<HashMap<String, Weak<Peer>>>);

impl Peers {
    /// Returns the peer for the KubeFedCluster with this UID, and makes it if need be. It sends nothing while `fence`
    /// is closed.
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

    /// Returns the peer of a member, if somebody holds it.
    pub fn find(&self, uid: &str) -> Option<Arc<Peer>> {
        self.0.lock().get(uid)?.upgrade()
    }
}

/// The manager's end of the link to one pull member. It outlasts every stream.
pub struct Peer {
    pub(super) fence: Fence,
    pub(super) state: Mutex<State>,
    pub(super) connected: watch::Sender<bool>,
}

impl Peer {
    pub fn contact(&self) -> Option<Contact> {
        self.state.lock().contact.clone()
    }

    /// Returns whether an agent is connected, as a value that can be watched.
    pub fn connected(&self) -> watch::Receiver<bool> {
        self.connected.subscribe()
    }

    pub fn renewed(&self, certificate_expiry: i64) {
        if let Some(contact) = &mut self.state.lock().contact {
            contact.agent.certificate_expiry = certificate_expiry;
        }
    }

    /// Notes a request to be readmitted, for the KubeFedCluster to show. It is not the member's while an agent is connected.
    pub fn asks_for_readmission(&self, id: String) {
        let mut state = self.state.lock();
        if state.session.is_none() {
            add_request(&mut state.readmission_requests, id);
        }
    }

    /// Returns the IDs of all requests that are open, given those that the KubeFedCluster has `recorded`.
    pub fn readmission_requests(&self, recorded: Vec<String>) -> Vec<String> {
        let state = self.state.lock();
        let mut all = if state.has_had_agent { Vec::new() } else { recorded };
        state.readmission_requests.iter().for_each(|id| add_request(&mut all, id.clone()));
        all
    }

    /// Notes that an agent has used a new join token, after which no earlier one can be readmitted.
    pub fn enrolled(&self) {
        self.state.lock().void_readmission_requests();
    }

    /// Notes why this member's own agent was refused, for its KubeFedCluster to say.
    pub fn turned_away(&self, cause: String) {
        self.state.lock().disconnect_cause = Some(format!("its agent was refused: {cause}"));
    }
}

/// A later caller never displaces an earlier one, or an approval could go to it unnoticed.
fn add_request(requests: &mut Vec<String>, id: String) {
    const MOST_REQUESTS: usize = 8;
    if requests.len() < MOST_REQUESTS && !requests.contains(&id) {
        requests.push(id);
    }
}
