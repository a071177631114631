//! What the sync controllers of all types share for the deletion guard: the approvals, and the count of a batch.

mod census;

use std::{collections::HashMap, sync::Arc, time::Duration};

use federation_plan::guard::{Approvals, Batch, Size, Tally, approval_selector};
use federation_runtime::{
    Meta, Resource, Version,
    store::{Store, mirror},
    watch::Query,
};
use futures::FutureExt;
use k8s_openapi::api::core::v1::ConfigMap;
use parking_lot::Mutex;
use tokio::{sync::watch, time::Instant};

use crate::{host::Host, types::TypeConfig};

/// How long a batch that was found too large is not counted again, so that each of its copies costs no census.
const LARGE_BATCH_LIFE: Duration = Duration::from_secs(10);

/// The versions of the member and the FederatedNamespace on which a count depends.
pub(crate) type Stamp = (Version, Version);
/// The last census of one scope, and when it began.
type LastCensus = tokio::sync::Mutex<Option<(Instant, Result<Arc<Tally>, String>)>>;

pub(crate) struct Guard {
    host: Arc<Host>,
    configs: Store<TypeConfig>,
    honours_splits: bool,
    /// Empty until they are listed, which only holds more.
    pub approvals: watch::Receiver<Arc<Approvals>>,
    /// By namespace, for as long as someone waits.
    censuses: Mutex<HashMap<Option<Box<str>>, Arc<LastCensus>>>,
    large: Mutex<HashMap<Batch, (Stamp, Instant, Size)>>,
}

impl Guard {
    /// The handle, and the future that keeps the approvals current.
    pub fn follow(
        host: Arc<Host>,
        configs: Store<TypeConfig>,
        honours_splits: bool,
    ) -> (Arc<Self>, impl Future<Output = ()>) {
        let mut query = Query::all(Resource::of::<ConfigMap>(), Some(&host.system_namespace));
        query.label_selector = Some(approval_selector());
        let (mut stored, watch) = mirror(host.api.clone(), query, |_: Meta, object: &[u8]| {
            serde_json::from_slice::<ConfigMap>(object).ok().and_then(|stored| stored.data).unwrap_or_default()
        });
        let (publish, approvals) = watch::channel(Arc::default());
        let merge = async move {
            while stored.changed().await.is_ok() {
                let mut all = Approvals::default();
                stored.borrow_and_update().known().unwrap_or_default().values().for_each(|data| all.add(data));
                publish.send_replace(all.into());
            }
        };
        let guard =
            Self { host, configs, honours_splits, approvals, censuses: Mutex::default(), large: Mutex::default() };
        (guard.into(), futures::future::join(watch, merge).map(drop))
    }

    /// Only a count that began after `asked` can let a batch go. An earlier one can still hold it.
    pub async fn size(&self, batch: Batch, stamp: Stamp, asked: Instant) -> Result<Size, String> {
        if let Some((_, _, size)) =
            self.large.lock().get(&batch).filter(|(known, at, _)| *known == stamp && at.elapsed() < LARGE_BATCH_LIFE)
        {
            return Ok(*size);
        }
        let size = self.tally(batch.namespace(), asked).await?.size(&batch);
        let mut large = self.large.lock();
        large.retain(|_, (_, at, _)| at.elapsed() < LARGE_BATCH_LIFE);
        if size.exceeds(&self.host.config.deletion_guard) {
            large.insert(batch, (stamp, Instant::now(), size));
        }
        Ok(size)
    }

    /// A census of one namespace or of all, which began after `asked`. Those who ask together share it.
    pub async fn tally(&self, namespace: Option<&str>, asked: Instant) -> Result<Arc<Tally>, String> {
        let namespace = namespace.or(self.host.confined_to());
        let shared = {
            let mut censuses = self.censuses.lock();
            censuses.retain(|scope, shared| scope.as_deref() == namespace || Arc::strong_count(shared) > 1);
            censuses.entry(namespace.map(Into::into)).or_default().clone()
        };
        let mut last = shared.lock().await;
        if let Some((_, tally)) = last.as_ref().filter(|(began, _)| *began > asked) {
            return tally.clone();
        }
        let began = Instant::now();
        last.insert((began, self.census(namespace).await.map(Arc::new))).1.clone()
    }
}
