//! A pull member as the controllers see it.

use std::{sync::Arc, time::Duration};

use federation_deliver::{Answer, MemberClient, Notify, Query, SyncStatus, TypeSync, TypeSyncSpec};
use federation_plan::copy::{Desired, Observed, Removal};
use federation_runtime::{ApiError, Key, Priority};
use futures::future::BoxFuture;

use super::{Peer, RemoteCache, State, Subject};
use crate::{convert::questions, outbox::Lane};

/// While this lasts, the agent follows the controllers. After it, the agent goes on with what it was last told.
///
/// A channel that closes within it stands for a type that is no longer delivered. So drop this first when the member
/// is given up on.
pub struct Delivery(PullMember);

#[derive(Clone)]
struct PullMember {
    peer: Arc<Peer>,
    delivery: u32,
}

struct PullChannel {
    peer: Arc<Peer>,
    number: u32,
}

struct CloseOnDrop(Arc<PullChannel>);

impl Peer {
    pub fn deliver(self: &Arc<Self>) -> Delivery {
        let mut state = self.state.lock();
        let delivery = state.next_number();
        state.caches.clear();
        state.delivery = Some(delivery);
        state.tell(Lane::Control, Subject::Begin(delivery));
        Delivery(PullMember { peer: self.clone(), delivery })
    }
}

impl Delivery {
    pub fn member(&self) -> Arc<dyn MemberClient> {
        Arc::new(self.0.clone())
    }
}

impl Drop for Delivery {
    fn drop(&mut self) {
        let mut state = self.0.peer.state.lock();
        if let Some(delivery) = state.delivery.take_if(|delivery| *delivery == self.0.delivery) {
            state.caches.clear();
            state.tell(Lane::Control, Subject::Adjourn(delivery));
        }
    }
}

impl MemberClient for PullMember {
    fn open(&self, spec: Arc<TypeSyncSpec>, notify: Notify) -> (Arc<dyn TypeSync>, BoxFuture<'static, ()>) {
        let mut state = self.peer.state.lock();
        let number = state.next_number();
        if state.delivery == Some(self.delivery) {
            state.caches.insert(number, RemoteCache::new(spec, notify));
            state.announce_channel(number);
        }
        let channel = Arc::new(PullChannel { peer: self.peer.clone(), number });
        let close = CloseOnDrop(channel.clone());
        let stay_open = async move {
            let _close = close;
            std::future::pending().await
        };
        (channel, Box::pin(stay_open))
    }

    fn query(&self, query: Query, deadline: Duration) -> BoxFuture<'_, Result<Answer, ApiError>> {
        Box::pin(async move { questions::read_answer(self.peer.ask(questions::write_query(query), deadline).await?) })
    }
}

impl Drop for CloseOnDrop {
    fn drop(&mut self) {
        let mut state = self.0.peer.state.lock();
        if state.caches.remove(&self.0.number).is_some() {
            state.tell(Lane::Control, Subject::Close(self.0.number));
        }
    }
}

impl PullChannel {
    fn read<T>(&self, read: impl FnOnce(&RemoteCache) -> T) -> Option<T> {
        self.peer.state.lock().caches.get(&self.number).map(read)
    }

    /// `change` returns whether the agent must be told.
    fn change(&self, key: &Key, priority: Priority, change: impl FnOnce(&mut RemoteCache) -> bool) {
        let state: &mut State = &mut self.peer.state.lock();
        let is_connected = state.session.is_some();
        let Some(cache) = state.caches.get_mut(&self.number) else { return };
        if !change(cache) {
            return;
        }
        if !is_connected {
            return cache.drop_if_blank(key);
        }
        let lane = if priority == Priority::High { Lane::High } else { Lane::Low };
        state.tell(lane, Subject::Order(self.number, key.clone()));
    }
}

impl TypeSync for PullChannel {
    fn set_desired(&self, key: &Key, order: Option<Arc<Desired>>, priority: Priority) {
        self.change(key, priority, |cache| cache.order(key, order, priority));
    }

    fn permit(&self, key: &Key, removal: Removal) {
        self.change(key, Priority::High, |cache| cache.permit(key, removal));
    }

    fn status(&self, key: &Key) -> SyncStatus {
        self.read(|cache| cache.report(key)).unwrap_or(SyncStatus::Pending)
    }

    fn has_copy(&self, key: &Key) -> bool {
        self.read(|cache| cache.has_copy(key)).unwrap_or(false)
    }

    fn observed(&self, key: &Key) -> Option<Arc<Observed>> {
        self.read(|cache| cache.observed(key))?
    }

    fn is_listed(&self) -> bool {
        self.read(RemoteCache::is_listed).unwrap_or(false)
    }

    fn keys(&self) -> Vec<Key> {
        self.read(RemoteCache::keys).unwrap_or_default()
    }
}
