//! What the sync controllers of all types share for the deletion guard: the approvals, and fresh lists of the host.

mod count;
mod fresh;

use std::{collections::HashMap, sync::Arc, time::Duration};

use federation_plan::{
    fleet::Cluster,
    guard::{Approvals, approval_selector},
    index::{Group, Index},
    prune::BatchSize,
};
use federation_runtime::{
    ApiError, Meta, Resource, Version,
    controller::{
        reflector::{Store, reflector},
        watch::Query,
    },
};
use futures::FutureExt;
use k8s_openapi::api::core::v1::ConfigMap;
use parking_lot::Mutex;
use tokio::{
    sync::{Semaphore, watch},
    time::Instant,
};

pub(crate) use self::fresh::FreshRead;
use crate::{host::Host, shared::type_configs::TypeConfig};

/// How long a batch that was found too large is not counted again, so that each of its copies costs no lists.
const LARGE_BATCH_LIFE: Duration = Duration::from_secs(10);
/// Each count has one list in flight, and lists do not pass the limiter of calls.
const COUNTS_AT_ONCE: usize = 16;

/// The versions of the member and the FederatedNamespace on which a count depends.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct InputVersions {
    pub member: Version,
    pub namespace: Version,
}

/// The members as one list gave them, sorted by name, each with its resource version.
pub(crate) struct ListedMembers(Vec<(Cluster, Version)>);

#[derive(Clone, Debug, thiserror::Error)]
pub(crate) enum ListError {
    #[error("the FederatedTypeConfigs are not listed yet")]
    TypesUnknown,
    #[error("cannot list {resource}: {cause}")]
    Failed { resource: String, cause: Arc<ApiError> },
}

/// One namespace, or `None` for all.
type Scope = Option<Box<str>>;
type FreshList<T> = FreshRead<Result<Arc<T>, ListError>>;

/// A batch that was found too large.
struct LargeBatch {
    versions: InputVersions,
    counted: Instant,
    size: BatchSize,
}

impl ListedMembers {
    pub fn all(&self) -> Vec<&Cluster> {
        self.0.iter().map(|(member, _)| member).collect()
    }

    pub fn version_of(&self, name: &str) -> Version {
        let found = self.0.binary_search_by(|(member, _)| (*member.name).cmp(name));
        found.map(|at| self.0[at].1).unwrap_or_default()
    }
}

pub(crate) struct Guard {
    host: Arc<Host>,
    configs: Store<TypeConfig>,
    /// The stored approvals. There are none until they are listed, which can only hold more removals.
    pub approvals: watch::Receiver<Arc<Approvals>>,
    members: FreshList<ListedMembers>,
    /// The count of each namespace, kept for as long as a caller waits for it.
    indexes: Mutex<HashMap<Scope, Arc<FreshList<Index>>>>,
    large: Mutex<HashMap<(Group, Box<str>), LargeBatch>>,
    counts: Semaphore,
}

impl Guard {
    /// The handle, and the future that keeps the approvals current.
    pub fn follow(host: Arc<Host>, configs: Store<TypeConfig>) -> (Arc<Self>, impl Future<Output = ()>) {
        let mut query = Query::all(Resource::of::<ConfigMap>(), Some(&host.system_namespace));
        query.label_selector = Some(approval_selector());
        let (mut stored, watch) = reflector(host.api.clone(), query, |_: Meta, object: &[u8]| {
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
        let (members, indexes, large) = Default::default();
        let guard = Self { host, configs, approvals, members, indexes, large, counts: Semaphore::new(COUNTS_AT_ONCE) };
        (guard.into(), futures::future::join(watch, merge).map(drop))
    }

    /// The members, from a list that began after `asked`.
    pub async fn members(&self, asked: Instant) -> Result<Arc<ListedMembers>, ListError> {
        self.members.after(asked, async { self.list_members().await.map(Arc::new) }).await
    }

    /// The size of a batch of removals from one member. Only a count that began after `asked` can let a batch go. An
    /// earlier one can still hold it.
    pub async fn size(
        &self,
        group: Group,
        member: &str,
        versions: InputVersions,
        asked: Instant,
    ) -> Result<BatchSize, ListError> {
        let (is_recent, batch) = (|it: &LargeBatch| it.counted.elapsed() < LARGE_BATCH_LIFE, (group, member.into()));
        if let Some(known) =
            self.large.lock().get(&batch).filter(|known| known.versions == versions && is_recent(known))
        {
            return Ok(known.size);
        }
        let namespace = if let Group::Removal { namespace, .. } = &batch.0 { namespace.as_deref() } else { None };
        let size = BatchSize::of(&*self.index(namespace, asked).await?, &batch.0, member);
        let mut large = self.large.lock();
        large.retain(|_, known| is_recent(known));
        if size.exceeds(&self.host.config.deletion_guard) {
            large.insert(batch, LargeBatch { versions, counted: Instant::now(), size });
        }
        Ok(size)
    }

    /// The index of one namespace or of all, from lists that began after `asked`.
    pub async fn index(&self, namespace: Option<&str>, asked: Instant) -> Result<Arc<Index>, ListError> {
        let namespace = namespace.or(self.host.confined_to());
        let shared = {
            let mut indexes = self.indexes.lock();
            indexes.retain(|scope, shared| scope.as_deref() == namespace || Arc::strong_count(shared) > 1);
            indexes.entry(namespace.map(Into::into)).or_default().clone()
        };
        let count = async {
            let _turn = self.counts.acquire().await;
            self.count(namespace).await.map(Arc::new)
        };
        shared.after(asked, count).await
    }
}
