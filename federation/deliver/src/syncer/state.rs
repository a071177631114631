//! The state that the tasks of one type in one member share.

use std::sync::{Arc, atomic::AtomicBool};

use federation_plan::kinds::Shape;
use federation_runtime::{Api, Queue, Resource};
use parking_lot::Mutex;
use tokio::sync::{Notify, OnceCell, broadcast};

use crate::{
    cache::{CopyCache, StorageClasses},
    interface::TypeSyncSpec,
};

/// An object that has appeared in the member, and that other copies may be waiting for.
#[derive(Clone, Debug)]
pub(crate) enum Arrival {
    /// The namespace itself, or a ServiceAccount in it.
    InNamespace(Box<str>),
    /// A CRD.
    Definition,
}

/// Syncs one type to one member. A watch fills the cache, and the reconcile loop works through the queue.
pub(crate) struct Syncer {
    pub api: Api,
    /// The member's name for the log, if this process syncs to several clusters.
    pub member: Option<Arc<str>>,
    pub spec: Arc<TypeSyncSpec>,
    pub cache: Mutex<CopyCache>,
    pub queue: Arc<Queue>,
    /// The type at a version that this member serves, for the requests that do not depend on the version.
    pub served: Mutex<Resource>,
    /// The member's server refuses an apply with a resource version for a new object, so copies are created by `POST`.
    pub refuses_create_only: AtomicBool,
    /// The type's fields, read when a misspelt one is first refused. `None` if the member publishes none.
    pub shape: OnceCell<Option<Shape>>,
    /// Tells that the watch has been opened, after which the member may know more fields.
    pub watch_opened: Notify,
    pub arrivals: broadcast::Sender<Arrival>,
    pub storage_classes: StorageClasses,
}
