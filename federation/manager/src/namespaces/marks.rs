//! Copies a FederatedNamespace's annotations onto its Namespace, which outlives it and all that is inside.

use std::{collections::BTreeMap, sync::Arc};

use federation_crds::marks::{KEEP_CONTENTS_ANNOTATION, PROTECT_CONTENTS_ANNOTATION};
use federation_plan::Options;
use federation_runtime::{
    ApiError, Backoff, Key, Meta, Priority, Queue, Request,
    store::{Store, differences},
};
use serde_json::json;

use super::{FederatedNamespace, key_for};
use crate::host::{Host, namespaces};

/// Not the manager of our applies: where the host is a member, its Namespaces are copies too.
const MARK_MANAGER: &str = "federation-orphaning";

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Marks {
    pub orphan: bool,
    pub protect: bool,
}

impl Marks {
    /// Those that a FederatedNamespace with these options sets.
    pub fn of(options: &Options) -> Self {
        Self { orphan: options.orphan, protect: options.protection.is_some() }
    }

    pub fn on(namespace: &Meta) -> Self {
        let has = |annotation| namespace.annotation(annotation) == Some("true");
        Self { orphan: has(KEEP_CONTENTS_ANNOTATION), protect: has(PROTECT_CONTENTS_ANNOTATION) }
    }

    pub async fn put_on(self, host: &Host, namespace: &str) -> Result<(), ApiError> {
        let key = Key::new(None, namespace);
        if host.find_meta(&namespaces(), &key).await?.is_some_and(|meta| Self::on(&meta) != self) {
            let patch = json!({"metadata": {"annotations": {
                KEEP_CONTENTS_ANNOTATION: self.orphan.then_some("true"),
                PROTECT_CONTENTS_ANNOTATION: self.protect.then_some("true"),
            }}});
            host.api.send(Request::merge_patch(namespaces().path(&key), MARK_MANAGER, &patch).metadata()).await?;
        }
        Ok(())
    }
}

pub(super) async fn keep_current(host: Arc<Host>, store: Store<FederatedNamespace>) {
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
        let marks = store.borrow().synced().and_then(|all| all.get(&key)).map(|found| found.marks);
        if let Some(marks) = marks.filter(|_| key == key_for(key.name()))
            && let Err(error) = marks.put_on(host, key.name()).await
        {
            tracing::warn!(namespace = key.name(), %error, "cannot record whether the namespace is orphaned or protected");
            queue.push_after(key, Backoff::DEFAULT.after(6), priority);
        }
    });
    tokio::join!(notice, work);
}
