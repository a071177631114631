//! What a namespace and its FederatedNamespace mean for the objects inside.

mod marks;
mod state;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use federation_crds::marks::SYNC_FINALIZER;
use federation_plan::{fleet::NamespaceLabels, schedule::NamespacePlacement, source::Deletion};
use federation_runtime::{
    Key, Meta, Priority, Queue, Resource,
    controller::{
        reflector::{Contents, Parts, Store, both_synced, reflector_if_served, reflector_with_changes},
        watch::Query,
    },
};
use futures::FutureExt;
use parking_lot::Mutex;
use tokio::sync::{broadcast, watch};

pub(crate) use self::marks::Marks;
pub use self::state::{Declaration, NamespaceRole, namespace_state};
use super::federated::{deletion_of, options_of};
use crate::host::{Host, namespaces};

/// How many changes a reader may be behind before it has to compare all FederatedNamespaces.
const CHANGES_KEPT: usize = 1024;

/// The FederatedNamespaces of the host.
#[derive(Clone)]
pub(crate) struct Namespaces {
    pub resource: Resource,
    pub store: Store<FederatedNamespace>,
    /// Tells of each key that `store` changes after its first list. `None` where there is only one namespace.
    pub changes: Option<broadcast::Sender<Key>>,
    /// Their type is propagated, so that each of them gets our finalizer.
    pub are_propagated: bool,
}

impl PartialEq for Namespaces {
    fn eq(&self, other: &Self) -> bool {
        self.store.same_channel(&other.store) && self.are_propagated == other.are_propagated
    }
}

#[derive(Debug, PartialEq)]
pub(crate) struct FederatedNamespace {
    pub placement: NamespacePlacement,
    pub marks: Marks,
    pub deletion: Deletion,
    /// The FederatedNamespace is in force, and lacks our finalizer. A deletion would remove it before its marks are on
    /// the Namespace.
    pub lacks_finalizer: bool,
    /// The labels of the host's Namespace.
    pub labels: NamespaceLabels,
    /// Its annotation `kubefed.io/approve`, which may end the holds on what is in the namespace.
    approve: Option<Box<str>>,
    is_paused: bool,
}

impl FederatedNamespace {
    pub fn decode(meta: Meta, object: &[u8]) -> Self {
        let (parts, options) = (Parts::of(object), options_of(&meta));
        Self {
            placement: if meta.is_deleting() {
                NamespacePlacement::NotFederated
            } else {
                NamespacePlacement::of(parts.spec())
            },
            marks: Marks::of(&options),
            deletion: deletion_of(&meta),
            lacks_finalizer: !meta.is_deleting() && !meta.finalizers.iter().any(|name| name == SYNC_FINALIZER),
            labels: None,
            is_paused: options.apply.paused.is_some(),
            approve: options.approve,
        }
    }

    fn labelled(&self, labels: NamespaceLabels) -> Self {
        Self {
            placement: self.placement.clone().labelled(labels.clone()),
            marks: self.marks,
            deletion: self.deletion,
            lacks_finalizer: self.lacks_finalizer,
            labels,
            approve: self.approve.clone(),
            is_paused: self.is_paused,
        }
    }
}

/// What is kept of a Namespace on the host.
#[derive(PartialEq)]
struct HostNamespace {
    labels: Arc<BTreeMap<String, String>>,
    marks: Marks,
}

impl HostNamespace {
    fn decode(meta: Meta, _: &[u8]) -> Self {
        Self { marks: Marks::on(&meta), labels: meta.labels.into() }
    }
}

/// The FederatedNamespace that counts for a namespace. Any other in it is misnamed.
pub(crate) fn key_for(namespace: &str) -> Key {
    Key::new(Some(namespace), namespace)
}

impl Namespaces {
    /// The handle, and the future that keeps it current.
    pub fn follow(host: Arc<Host>, resource: Resource) -> (Self, impl Future<Output = ()>) {
        // In scope Namespaced, FederatedNamespaces only limit placement. The host need not serve them, and the manager
        // may not list its Namespaces.
        if let Some(namespace) = host.confined_to() {
            let query = Query::one(resource.clone(), &key_for(namespace));
            let (store, watch) = reflector_if_served(host.api.clone(), query, remembering_decoder());
            return (Self { resource, store, changes: None, are_propagated: false }, watch.left_future());
        }
        let (to_join, to_mark) = (Arc::<Queue>::default(), Arc::<Queue>::default());
        let queues = [to_join.clone(), to_mark.clone()];
        let note = move |key: &Key| queues.iter().for_each(|queue| queue.push(key.clone(), Priority::Low));
        let query = Query::all(resource.clone(), None);
        let (declared, watch_declared) =
            reflector_with_changes(host.api.clone(), query, remembering_decoder(), note.clone());
        let query = Query { metadata_only: true, ..Query::all(namespaces(), None) };
        let note = move |namespace: &Key| note(&key_for(namespace.name()));
        let (on_host, watch_host) = reflector_with_changes(host.api.clone(), query, HostNamespace::decode, note);
        let ((joined, store), changes) =
            (watch::channel(Contents::Unknown(None)), broadcast::Sender::new(CHANGES_KEPT));
        let mark = marks::keep_current(host, resource.clone(), declared.clone(), on_host.clone(), to_mark);
        let join = join_labels(declared, on_host, to_join, joined, changes.clone());
        (
            Self { resource, store, changes: Some(changes), are_propagated: false },
            futures::future::join4(watch_declared, watch_host, join, mark).map(drop).right_future(),
        )
    }
}

/// A decoder that remembers a deletion with `--cascade=orphan`. It sees each state that a watch brings, while a store
/// shows only the last, which may have lost the finalizer `orphan`.
fn remembering_decoder() -> impl Fn(Meta, &[u8]) -> FederatedNamespace {
    let unrecorded_uids = Mutex::new(BTreeSet::new());
    move |meta, object| {
        let (uid, mut unrecorded_uids) = (meta.uid.clone(), unrecorded_uids.lock());
        let mut decoded = FederatedNamespace::decode(meta, object);
        if unrecorded_uids.remove(&uid) {
            decoded.deletion = decoded.deletion.after(Deletion::OrphanUnrecorded);
        }
        if decoded.deletion == Deletion::OrphanUnrecorded {
            unrecorded_uids.insert(uid);
        }
        decoded
    }
}

/// Keeps in `joined` each FederatedNamespace with the labels of its Namespace. `to_join` has the keys for which either
/// has changed.
async fn join_labels(
    declared: Store<FederatedNamespace>,
    labels: Store<HostNamespace>,
    to_join: Arc<Queue>,
    joined: watch::Sender<Contents<FederatedNamespace>>,
    changes: broadcast::Sender<Key>,
) {
    let report_trouble = |trouble| {
        joined.send_if_modified(|contents| std::mem::replace(contents, Contents::Unknown(trouble)) != *contents);
    };
    to_join.discard_until(both_synced(declared.clone(), labels.clone(), report_trouble)).await;
    let join = |key: &Key| {
        let found = declared.borrow().synced()?.get(key)?.clone();
        let labels = labels.borrow().synced()?.get(&Key::new(None, key.name())).map(|it| it.labels.clone());
        Some(Arc::new(found.labelled(labels)))
    };
    let keys = declared.borrow().known().unwrap_or_default().into_keys();
    joined.send_replace(Contents::Synced(keys.filter_map(|key| Some((key.clone(), join(&key)?))).collect()));
    let update = |key: Key, _| {
        let now = join(&key);
        let is_news = joined.send_if_modified(|contents| match (contents, now) {
            (Contents::Synced(all), Some(now)) => all.insert(key.clone(), now.clone()) != Some(now),
            (Contents::Synced(all), None) => all.remove(&key).is_some(),
            (Contents::Unknown(_), _) => false,
        });
        if is_news {
            // There may be no reader yet.
            let _ = changes.send(key);
        }
        1
    };
    to_join.drain(update).await;
}
