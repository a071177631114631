//! Copies a FederatedNamespace's annotations onto its Namespace, which outlives it and all that is inside.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use federation_crds::marks::{KEEP_CONTENTS_ANNOTATION, PROTECT_CONTENTS_ANNOTATION};
use federation_plan::source::Options;
use federation_runtime::{
    ApiError, Backoff, Key, Meta, Priority, Queue, Request, Resource,
    controller::reflector::{Store, both_synced},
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

/// Keeps each Namespace's marks equal to those of its FederatedNamespace. `changed` has the keys for which either has
/// changed.
pub(super) async fn keep_current(
    host: Arc<Host>,
    resource: Resource,
    declared: Store<FederatedNamespace>,
    recorded: Store<HostNamespace>,
    changed: Arc<Queue>,
) {
    changed.discard_until(host.leading()).await;
    let queue = Queue::named("namespace-marks");
    let notice = async {
        changed.discard_until(both_synced(declared.clone(), recorded.clone(), drop)).await;
        let all = declared.borrow().known().unwrap_or_default();
        all.into_keys().for_each(|key| changed.push(key, Priority::Low));
        let mut known = BTreeMap::<Key, CachedMarks>::new();
        let compare = |key: Key, _| {
            let Some(now) = cached_marks(&declared, &recorded, &key) else {
                known.remove(&key);
                return 1;
            };
            let differs = now.recorded != Some(now.declared);
            match known.insert(key.clone(), now) {
                // The cache of Namespaces may lag, so an edit is followed up whatever that cache says.
                Some(before) if before.declared != now.declared => queue.push(key, Priority::Low),
                Some(before) if differs && before != now => queue.push_after(key, REPAIR_DELAY, Priority::Low),
                None if differs => queue.push(key, Priority::Low),
                _ => {}
            }
            1
        };
        changed.drain(compare).await;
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

/// The cached marks of the FederatedNamespace with this key, unless it is absent or misnamed.
fn cached_marks(
    declared: &Store<FederatedNamespace>,
    recorded: &Store<HostNamespace>,
    key: &Key,
) -> Option<CachedMarks> {
    let declared = declared.borrow().synced()?.get(key).filter(|_| key.namespace() == Some(key.name()))?.marks;
    let recorded = recorded.borrow().synced()?.get(&Key::new(None, key.name())).map(|namespace| namespace.marks);
    Some(CachedMarks { declared, recorded })
}

/// Reads both objects afresh, the FederatedNamespace last. One that was orphaned and deleted a moment ago may still be in
/// the cache without its annotation, and the mark that it has left must stay.
async fn copy_marks(host: &Host, resource: &Resource, name: &str) -> Result<(), ApiError> {
    let Some(namespace) = host.find_meta(&namespaces(), &Key::new(None, name)).await? else { return Ok(()) };
    let Some(federated) = host.find_meta(resource, &key_for(name)).await? else { return Ok(()) };
    Marks::of(&options_of(&federated)).write(host, &namespace).await
}
