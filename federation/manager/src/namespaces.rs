//! What FederatedNamespaces mean for the objects inside them.

use std::{collections::BTreeMap, sync::Arc};

use federation_crds::marks::{KEEP_CONTENTS_ANNOTATION, ORPHAN_ANNOTATION, is_set};
use federation_plan::NamespaceGate;
use federation_runtime::{
    ApiError, Backoff, Key, Meta, Priority, Queue, Request, Resource,
    store::{Parts, Store, differences, mirror},
    watch::Query,
};
use futures::FutureExt;
use serde_json::json;

use crate::host::{Host, namespaces};

/// Not the manager of our applies: where the host is a member, its Namespaces are copies too.
const MARK_MANAGER: &str = "federation-orphaning";

/// The FederatedNamespaces of the host.
#[derive(Clone)]
pub(crate) struct Namespaces {
    pub resource: Resource,
    pub store: Store<FederatedNamespace>,
}

impl PartialEq for Namespaces {
    fn eq(&self, other: &Self) -> bool {
        self.store.same_channel(&other.store)
    }
}

#[derive(Debug, PartialEq)]
pub(crate) struct FederatedNamespace {
    pub gate: NamespaceGate,
    pub orphan: bool,
}

impl FederatedNamespace {
    pub fn decode(meta: Meta, object: &[u8]) -> Self {
        Self {
            gate: if meta.is_deleting() {
                NamespaceGate::NotFederated
            } else {
                NamespaceGate::of(Parts::of(object).spec())
            },
            orphan: is_set(meta.annotation(ORPHAN_ANNOTATION)),
        }
    }
}

/// The FederatedNamespace that counts for a namespace. Any other in it is misnamed.
pub(crate) fn key_for(namespace: &str) -> Key {
    Key::new(Some(namespace), namespace)
}

impl Namespaces {
    /// The handle, and the future that keeps it current.
    pub fn follow(host: Arc<Host>, resource: Resource) -> (Self, impl Future<Output = ()>) {
        let (store, fill) = mirror(host.api.clone(), Query::all(resource.clone(), None), FederatedNamespace::decode);
        let mark = mark_orphaned(host, store.clone());
        (Self { resource, store }, futures::future::join(fill, mark).map(drop))
    }
}

/// Copies each FederatedNamespace's orphan annotation onto its Namespace, which outlives it and all that is inside.
async fn mark_orphaned(host: Arc<Host>, store: Store<FederatedNamespace>) {
    host.leading().await;
    let queue = Queue::named("namespace-marks");
    let notice = async {
        let (mut store, mut known) = (store.clone(), BTreeMap::new());
        store.mark_changed();
        while store.changed().await.is_ok() {
            let Ok(current) = store.borrow_and_update().known() else { continue };
            differences(&known, &current).for_each(|key| queue.push(key.clone(), Priority::CatchUp));
            known = current;
        }
    };
    let (host, store, queue) = (&host, &store, &queue);
    let work = queue.work(host.api.limiter(), |key, priority| async move {
        let orphan = store.borrow().synced().and_then(|all| all.get(&key)).map(|found| found.orphan);
        if let Some(orphan) = orphan.filter(|_| key == key_for(key.name()))
            && let Err(error) = set_keep_contents(host, key.name(), orphan).await
        {
            tracing::warn!(namespace = key.name(), %error, "cannot record whether the namespace is to be orphaned");
            queue.push_after(key, Backoff::DEFAULT.after(6), priority);
        }
    });
    tokio::join!(notice, work);
}

pub(crate) fn keeps_contents(namespace: &Meta) -> bool {
    namespace.annotation(KEEP_CONTENTS_ANNOTATION) == Some("true")
}

pub(crate) async fn set_keep_contents(host: &Host, namespace: &str, keep: bool) -> Result<(), ApiError> {
    let key = Key::new(None, namespace);
    if host.find_meta(&namespaces(), &key).await?.is_some_and(|meta| keeps_contents(&meta) != keep) {
        let patch = json!({"metadata": {"annotations": {KEEP_CONTENTS_ANNOTATION: keep.then_some("true")}}});
        host.api.send(Request::merge_patch(namespaces().path(&key), MARK_MANAGER, &patch).metadata()).await?;
    }
    Ok(())
}
