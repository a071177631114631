//! What a namespace and its FederatedNamespace mean for the objects inside.

mod marks;
mod standing;

use std::{collections::BTreeMap, sync::Arc};

use federation_crds::marks::{ORPHAN_ANNOTATION, PROTECT_ANNOTATION, is_set};
use federation_plan::{NamespaceGate, NamespaceLabels};
use federation_runtime::{
    Key, Meta, Resource,
    store::{Contents, Parts, Store, mirror},
    watch::Query,
};
use futures::FutureExt;
use tokio::sync::watch;

pub(crate) use self::marks::Marks;
pub use self::standing::{Declaration, Role, Standing};
use crate::host::{Host, namespaces};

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
    pub marks: Marks,
    /// Those of the host's Namespace.
    pub labels: NamespaceLabels,
}

impl FederatedNamespace {
    pub fn decode(meta: Meta, object: &[u8]) -> Self {
        Self {
            gate: if meta.is_deleting() {
                NamespaceGate::NotFederated
            } else {
                NamespaceGate::of(Parts::of(object).spec())
            },
            marks: Marks {
                orphan: is_set(meta.annotation(ORPHAN_ANNOTATION)),
                protect: is_set(meta.annotation(PROTECT_ANNOTATION)),
            },
            labels: None,
        }
    }

    fn labelled(&self, labels: NamespaceLabels) -> Self {
        Self { gate: self.gate.clone().labelled(labels.clone()), marks: self.marks, labels }
    }
}

/// The FederatedNamespace that counts for a namespace. Any other in it is misnamed.
pub(crate) fn key_for(namespace: &str) -> Key {
    Key::new(Some(namespace), namespace)
}

/// Namespaces that every cluster has for itself. A FederatedNamespace there only gates the objects inside.
fn is_built_in(name: &str, system_namespace: &str) -> bool {
    ["default", "kube-public", "kube-system", system_namespace].contains(&name)
}

/// Why the FederatedNamespace with this key has no copies, if it has none.
pub fn unsynced_namespace(key: &Key, system_namespace: &str) -> Option<String> {
    if *key != key_for(key.name()) {
        let namespace = key.namespace().unwrap_or_default();
        return Some(format!("a FederatedNamespace must be named {namespace:?}, like its namespace"));
    }
    is_built_in(key.name(), system_namespace)
        .then(|| "this namespace is never synced; its placement gates the objects in it".into())
}

impl Namespaces {
    /// The handle, and the future that keeps it current.
    pub fn follow(host: Arc<Host>, resource: Resource) -> (Self, impl Future<Output = ()>) {
        let (declared, watch_declared) =
            mirror(host.api.clone(), Query::all(resource.clone(), None), FederatedNamespace::decode);
        let query = Query { metadata_only: true, ..Query::all(namespaces(), None) };
        let (labels, watch_labels) = mirror(host.api.clone(), query, |meta: Meta, _: &[u8]| meta.labels);
        let (joined, store) = watch::channel(Contents::Unknown(None));
        let (join, mark) = (join_labels(declared, labels, joined), marks::keep_current(host, store.clone()));
        (Self { resource, store }, futures::future::join4(watch_declared, watch_labels, join, mark).map(drop))
    }
}

async fn join_labels(
    mut declared: Store<FederatedNamespace>,
    mut labels: Store<BTreeMap<String, String>>,
    joined: watch::Sender<Contents<FederatedNamespace>>,
) {
    loop {
        let contents = match (declared.borrow_and_update().known(), labels.borrow_and_update().known()) {
            (Ok(declared), Ok(labels)) => {
                let label = |(key, found): (Key, Arc<FederatedNamespace>)| {
                    let labelled = found.labelled(labels.get(&Key::new(None, key.name())).cloned());
                    (key, Arc::new(labelled))
                };
                Contents::Synced(declared.into_iter().map(label).collect())
            }
            (declared, labels) => Contents::Unknown(declared.err().flatten().or(labels.err().flatten())),
        };
        if *joined.borrow() != contents {
            joined.send_replace(contents);
        }
        futures::future::select(Box::pin(declared.changed()), Box::pin(labels.changed())).await;
    }
}
