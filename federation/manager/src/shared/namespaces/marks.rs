//! Copies a FederatedNamespace's annotations onto its Namespace, which outlives it and all that is inside.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use federation_crds::marks::{KEEP_CONTENTS_ANNOTATION, PROTECT_CONTENTS_ANNOTATION};
use federation_plan::source::Options;
use federation_runtime::{
    ApiError, Backoff, Key, Meta, Priority, Queue, Request, Resource, controller::reflector::Store,
};
use serde_json::json;

use super::{FederatedNamespace, HostNamespace, key_for};
use crate::{
    host::{Host, namespaces},
    shared::federated::options_of,
};

/// The field manager of the marks. It differs from that of our applies, because a Namespace is also a copy where the
/// host is a member.
const MARK_MANAGER: &str = "federation-orphaning";
/// How long a mark that was changed on the Namespace stays so. It bounds the rate of a conflict with another writer.
const REPAIR_DELAY: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Marks {
    pub orphan: bool,
    pub protect: bool,
}

impl Marks {
    /// The marks that a FederatedNamespace with these options sets.
    pub fn of(options: &Options) -> Self {
        Self { orphan: options.orphan, protect: options.protection.is_some() }
    }

    pub fn on(namespace: &Meta) -> Self {
        let has = |annotation| namespace.annotation(annotation) == Some("true");
        Self { orphan: has(KEEP_CONTENTS_ANNOTATION), protect: has(PROTECT_CONTENTS_ANNOTATION) }
    }

    pub async fn put_on(self, host: &Host, namespace: &str) -> Result<(), ApiError> {
        match host.find_meta(&namespaces(), &Key::new(None, namespace)).await? {
            Some(namespace) => self.write(host, &namespace).await,
            None => Ok(()),
        }
    }

    /// The write succeeds only at the version of `namespace`, so that it undoes no later mark.
    async fn write(self, host: &Host, namespace: &Meta) -> Result<(), ApiError> {
        if Self::on(namespace) == self {
            return Ok(());
        }
        let patch = json!({"metadata": {
            "resourceVersion": namespace.resource_version.to_string(),
            "annotations": {
                KEEP_CONTENTS_ANNOTATION: self.orphan.then_some("true"),
                PROTECT_CONTENTS_ANNOTATION: self.protect.then_some("true"),
            },
        }});
        let request = Request::merge_patch(namespaces().path(&namespace.key()), MARK_MANAGER, &patch);
        host.api.send(request.metadata()).await.map(drop)
    }
}

/// The marks of one namespace, as the two caches have them.
#[derive(Clone, Copy, PartialEq)]
struct CachedMarks {
    declared: Marks,
    recorded: Option<Marks>,
}

/// Keeps each Namespace's marks equal to those of its FederatedNamespace, whichever of the two changes.
pub(super) async fn keep_current(
    host: Arc<Host>,
    resource: Resource,
    mut declared: Store<FederatedNamespace>,
    mut recorded: Store<HostNamespace>,
) {
    host.leading().await;
    let queue = Queue::named("namespace-marks");
    let notice = async {
        let mut known = BTreeMap::<Key, CachedMarks>::new();
        loop {
            if let Some(current) = cached_marks(&mut declared, &mut recorded) {
                for (key, now) in current.iter().filter(|(key, now)| known.get(key) != Some(now)) {
                    let differs = now.recorded != Some(now.declared);
                    match known.get(key) {
                        // The cache of Namespaces may lag, so an edit is followed up whatever that cache says.
                        Some(before) if before.declared != now.declared => queue.push(key.clone(), Priority::Low),
                        Some(_) if differs => queue.push_after(key.clone(), REPAIR_DELAY, Priority::Low),
                        None if differs => queue.push(key.clone(), Priority::Low),
                        _ => {}
                    }
                }
                known = current;
            }
            futures::future::select(Box::pin(declared.changed()), Box::pin(recorded.changed())).await;
        }
    };
    let (host, resource, queue) = (&host, &resource, &queue);
    let work = queue.work(host.api.limiter(), |key, priority| async move {
        match copy_marks(host, resource, key.name()).await {
            Ok(()) => {}
            Err(error) if error.is_conflict() => queue.push_after(key, Backoff::DEFAULT.first, priority),
            Err(error) => {
                tracing::warn!(namespace = key.name(), %error, "cannot record whether the namespace is orphaned or protected");
                queue.push_after(key, Backoff::DEFAULT.after(6), priority);
            }
        }
    });
    tokio::join!(notice, work);
}

/// The cached marks, by the key of the FederatedNamespace. `None` until both types have been listed.
fn cached_marks(
    declared: &mut Store<FederatedNamespace>,
    recorded: &mut Store<HostNamespace>,
) -> Option<BTreeMap<Key, CachedMarks>> {
    let (declared, recorded) = (declared.borrow_and_update(), recorded.borrow_and_update());
    let (declared, recorded) = (declared.synced()?, recorded.synced()?);
    let well_named = declared.iter().filter(|(key, _)| key.namespace() == Some(key.name()));
    let cached = well_named.map(|(key, federated)| {
        let recorded = recorded.get(&Key::new(None, key.name())).map(|namespace| namespace.marks);
        (key.clone(), CachedMarks { declared: federated.marks, recorded })
    });
    Some(cached.collect())
}

/// Reads both objects afresh, the FederatedNamespace last. One that was orphaned and deleted a moment ago may still be in
/// the cache without its annotation, and the mark that it has left must stay.
async fn copy_marks(host: &Host, resource: &Resource, name: &str) -> Result<(), ApiError> {
    let Some(namespace) = host.find_meta(&namespaces(), &Key::new(None, name)).await? else { return Ok(()) };
    let Some(federated) = host.find_meta(resource, &key_for(name)).await? else { return Ok(()) };
    Marks::of(&options_of(&federated)).write(host, &namespace).await
}
