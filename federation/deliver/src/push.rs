//! A member that this process reaches through its API server.

use std::{
    sync::{Arc, atomic::AtomicBool},
    time::Duration,
};

use federation_plan::{
    copy::{Desired, Observed, Removal},
    kinds::Shape,
};
use federation_runtime::{Api, ApiError, Key, Priority, Queue, Resource};
use futures::future::BoxFuture;
use parking_lot::Mutex;
use tokio::sync::{OnceCell, broadcast};

use crate::{
    Answer, Connection, MemberClient, Notify, Query, SyncStatus, TypeSync, TypeSyncSpec,
    storage_classes::StorageClasses, table::CopyCache,
};

pub struct PushMember {
    pub(crate) api: Api,
    arrivals: broadcast::Sender<Arrival>,
}

/// Something that other copies may be waiting for has appeared in the member.
#[derive(Clone, Debug)]
pub(crate) enum Arrival {
    /// The namespace itself, or a ServiceAccount in it.
    InNamespace(Box<str>),
    Definition,
}

/// One type in one member: a watch fills the table, and a lane works through the queue.
pub(crate) struct Copies {
    pub api: Api,
    pub spec: Arc<TypeSyncSpec>,
    pub table: Mutex<CopyCache>,
    pub queue: Arc<Queue>,
    /// The type at a version that this member serves, for all that does not depend on the version.
    pub served: Mutex<Resource>,
    pub refuses_create_only: AtomicBool,
    /// The type's fields, read when a misspelt one is first refused. `None` if the member publishes none.
    pub shape: OnceCell<Option<Shape>>,
    pub arrivals: broadcast::Sender<Arrival>,
    pub storage_classes: StorageClasses,
}

impl PushMember {
    pub fn new(connection: &Connection) -> Self {
        Self { api: connection.api.clone(), arrivals: broadcast::Sender::new(16) }
    }

    pub(crate) fn copies(&self, spec: Arc<TypeSyncSpec>, queue: Arc<Queue>, notify: Notify) -> Copies {
        Copies {
            api: self.api.clone(),
            storage_classes: StorageClasses::new(notify.clone()),
            table: Mutex::new(CopyCache::new(spec.clone(), queue.clone(), notify)),
            queue,
            served: Mutex::new(spec.resource.clone()),
            shape: OnceCell::new(),
            refuses_create_only: AtomicBool::new(false),
            arrivals: self.arrivals.clone(),
            spec,
        }
    }
}

impl MemberClient for PushMember {
    fn open(&self, spec: Arc<TypeSyncSpec>, notify: Notify) -> (Arc<dyn TypeSync>, BoxFuture<'static, ()>) {
        let queue = Queue::named(&format!("{}-members", spec.resource.qualified_name()));
        let copies = Arc::new(self.copies(spec, queue.into(), notify));
        let channel = copies.clone();
        let run = async move {
            let lane = copies.queue.work(copies.api.limiter(), |key, _| copies.deliver(key));
            tokio::join!(lane, copies.observe(), copies.wake_on_namespaces(), copies.look_up_storage_classes());
        };
        (channel, Box::pin(run))
    }

    fn query(&self, query: Query, deadline: Duration) -> BoxFuture<'_, Result<Answer, ApiError>> {
        Box::pin(query.answer(self, deadline))
    }
}

impl Copies {
    async fn wake_on_namespaces(&self) {
        let mut arrivals = self.arrivals.subscribe();
        loop {
            match arrivals.recv().await {
                Ok(Arrival::InNamespace(namespace)) => self.table.lock().retry_failed(Some(&namespace)),
                Ok(Arrival::Definition) => {}
                Err(_missed_some) => self.table.lock().retry_failed(None),
            }
        }
    }
}

impl TypeSync for Copies {
    fn set_desired(&self, key: &Key, order: Option<Arc<Desired>>, priority: Priority) {
        self.table.lock().order(key, order, priority);
    }

    fn permit(&self, key: &Key, removal: Removal) {
        self.table.lock().permit(key, removal);
    }

    fn observed(&self, key: &Key) -> Option<Arc<Observed>> {
        let observed = self.table.lock().observed(key)?;
        Some(self.storage_classes.complete(key, observed))
    }

    fn is_listed(&self) -> bool {
        self.table.lock().is_listed()
    }

    fn keys(&self) -> Vec<Key> {
        self.table.lock().keys()
    }

    fn status(&self, key: &Key) -> SyncStatus {
        let table = self.table.lock();
        let awaits_class = || table.observed(key).is_some_and(|it| self.storage_classes.is_awaited(key, &it));
        match table.report(key) {
            // A report before the class is known would be taken back at once, and cost status writes at every restart.
            SyncStatus::InSync if self.spec.target.is_volume_claim() && awaits_class() => SyncStatus::Pending,
            report => report,
        }
    }

    fn has_copy(&self, key: &Key) -> bool {
        self.table.lock().has_copy(key)
    }
}
