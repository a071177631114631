//! A pull member as the controllers see it.

use std::{sync::Arc, time::Duration};

use federation_deliver::{Answer, MemberClient, Notify, Query, SyncStatus, TypeSync, TypeSyncSpec};
use federation_plan::copy::{Desired, Observed, Removal};
use federation_runtime::{ApiError, Key, Priority};
use futures::future::BoxFuture;

use super::{
    peer::Peer,
    remote_cache::RemoteCache,
    state::{Outgoing, State},
};
use crate::{convert::questions, outbox::SendPriority};

/// The controllers' use of a pull member. While it lasts, the agent follows them. After it, the agent goes on with the
/// desired state that it has.
///
/// A `TypeSync` that closes during the delivery stands for a type that is no longer delivered, which the agent then
/// forgets. So drop the delivery first when the member is given up on.
pub struct Delivery(PullMember);

#[derive(Clone)]
struct PullMember {
    peer: Arc<Peer>,
    delivery: u32,
}

struct RemoteTypeSync {
    peer: Arc<Peer>,
    subscription: u32,
}

struct CloseOnDrop(Arc<RemoteTypeSync>);

impl Peer {
    /// Starts a delivery, in place of any earlier one.
    pub fn deliver(self: &Arc<Self>) -> Delivery {
        let mut state = self.state.lock();
        let delivery = state.next_number();
        state.caches.clear();
        state.delivery = Some(delivery);
        state.enqueue(SendPriority::Control, Outgoing::Begin { delivery });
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
            state.enqueue(SendPriority::Control, Outgoing::End { delivery });
        }
    }
}

impl MemberClient for PullMember {
    fn open(&self, spec: Arc<TypeSyncSpec>, notify: Notify) -> (Arc<dyn TypeSync>, BoxFuture<'static, ()>) {
        let mut state = self.peer.state.lock();
        let subscription = state.next_number();
        if state.delivery == Some(self.delivery) {
            state.caches.insert(subscription, RemoteCache::new(spec, notify));
            state.subscribe(subscription);
        }
        let sync = Arc::new(RemoteTypeSync { peer: self.peer.clone(), subscription });
        let close = CloseOnDrop(sync.clone());
        let stay_open = async move {
            let _close = close;
            std::future::pending().await
        };
        (sync, Box::pin(stay_open))
    }

    fn query(&self, query: Query, deadline: Duration) -> BoxFuture<'_, Result<Answer, ApiError>> {
        Box::pin(async move { questions::read_answer(self.peer.ask(questions::write_query(query), deadline).await?) })
    }
}

impl Drop for CloseOnDrop {
    fn drop(&mut self) {
        let mut state = self.0.peer.state.lock();
        if state.caches.remove(&self.0.subscription).is_some() {
            state.enqueue(SendPriority::Control, Outgoing::Unsubscribe { subscription: self.0.subscription });
        }
    }
}

impl RemoteTypeSync {
    fn read<T>(&self, read: impl FnOnce(&RemoteCache) -> T) -> Option<T> {
        self.peer.state.lock().caches.get(&self.subscription).map(read)
    }

    /// Changes the cache's entry for `key`. `change` returns whether the agent must be told.
    fn change(&self, key: &Key, priority: Priority, change: impl FnOnce(&mut RemoteCache) -> bool) {
        let state: &mut State = &mut self.peer.state.lock();
        let is_connected = state.session.is_some();
        let Some(cache) = state.caches.get_mut(&self.subscription) else { return };
        if !change(cache) {
            return;
        }
        if !is_connected {
            return cache.drop_if_empty(key);
        }
        state.enqueue(priority.into(), Outgoing::Desired { subscription: self.subscription, key: key.clone() });
    }
}

impl TypeSync for RemoteTypeSync {
    fn set_desired(&self, key: &Key, desired: Option<Arc<Desired>>, priority: Priority) {
        self.change(key, priority, |cache| cache.set_desired(key, desired, priority));
    }

    fn permit(&self, key: &Key, removal: Removal) {
        self.change(key, Priority::High, |cache| cache.permit(key, removal));
    }

    fn status(&self, key: &Key) -> SyncStatus {
        self.read(|cache| cache.status(key)).unwrap_or(SyncStatus::Pending)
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
