//! What a review needs to know of the host. It is read when first needed and remembered briefly, so an idle webhook
//! holds no watch and next to no memory. What cannot be read in time is unknown, and raises no doubt.

use std::{collections::HashMap, hash::Hash, sync::Arc, time::Duration};

use federation_crds::core::{ApiResource, KubeFedCluster};
use federation_plan::{
    Member, NamespaceGate, Target,
    admission::{Abridged, Shape},
};
use federation_runtime::{
    Meta, Request, Resource,
    watch::{Query, list},
};
use parking_lot::Mutex;
use tokio::time::{Instant, timeout};

use crate::{
    clusters::read_member,
    host::Host,
    namespaces::{FederatedNamespace, key_for},
    seats::resource_of,
};

/// A review reads twice at most, and the API server waits for three seconds.
const DEADLINE: Duration = Duration::from_millis(1200);
const FLEET_LIFE: Duration = Duration::from_secs(5);
const SHAPE_LIFE: Duration = Duration::from_secs(3600);
/// A document can have some MiB, so even a doubt does not have it fetched more often.
const SHAPE_RECHECK: Duration = Duration::from_secs(15);

/// How recent a fact must be.
#[derive(Clone, Copy)]
pub(super) enum Recency {
    Recent,
    /// Read after this moment. `kubectl apply` makes a namespace and its contents within milliseconds.
    Since(Instant),
}

pub(super) struct Facts {
    host: Arc<Host>,
    members: Arc<Memory<(), Arc<[Member]>>>,
    gates: Arc<Memory<String, NamespaceGate>>,
    shapes: Arc<Memory<ApiResource, Arc<Shape>>>,
}

impl Facts {
    pub fn new(host: Arc<Host>) -> Self {
        let shapes = Memory::new(SHAPE_LIFE, SHAPE_RECHECK);
        let (members, gates) = (Memory::new(FLEET_LIFE, Duration::ZERO), Memory::new(FLEET_LIFE, Duration::ZERO));
        Self { host, members, gates, shapes }
    }

    pub async fn members(&self, recency: Recency) -> Option<Arc<[Member]>> {
        let host = self.host.clone();
        let read = async move {
            let clusters = Query::all(Resource::of::<KubeFedCluster>(), Some(&host.system_namespace));
            let member = |meta: Meta, json: &[u8]| Some(read_member(meta, json));
            list_living(&host, Query { metadata_only: true, ..clusters }, member).await.map(Into::into)
        };
        self.members.recall((), recency, read).await
    }

    /// `federated` is the type of FederatedNamespaces.
    pub async fn gate(&self, federated: Resource, namespace: &str, recency: Recency) -> Option<NamespaceGate> {
        let (host, path) = (self.host.clone(), federated.path(&key_for(namespace)));
        let read = async move {
            let Some(json) = host.api.find(Request::get(path)).await.ok()? else {
                return Some(NamespaceGate::NotFederated);
            };
            Some(FederatedNamespace::decode(Meta::of(&json).ok()?, &json).gate)
        };
        self.gates.recall(namespace.into(), recency, read).await
    }

    pub async fn shape(&self, of: &ApiResource, recency: Recency) -> Option<Arc<Shape>> {
        let (host, target) = (self.host.clone(), Target::new(&of.group, &of.version, &of.kind));
        let path = format!("/openapi/v3{}/{}", resource_of(of).group_path(), of.version);
        let read = async move {
            let mut document = Abridged::default();
            host.api.download(path, |piece| document.push(piece)).await.ok()?;
            Shape::of(document.json(), &target).map(Arc::new)
        };
        self.shapes.recall(of.clone(), recency, read).await
    }

    /// The objects as they are now, without those that are being deleted.
    pub async fn current<T>(&self, resource: Resource, decode: impl Fn(Meta, &[u8]) -> Option<T>) -> Option<Vec<T>> {
        let query = Query::all(resource, Some(&self.host.system_namespace));
        timeout(DEADLINE, list_living(&self.host, query, decode)).await.ok()?
    }
}

async fn list_living<T>(host: &Host, query: Query, decode: impl Fn(Meta, &[u8]) -> Option<T>) -> Option<Vec<T>> {
    let mut all = Vec::new();
    let collect = |json: &[u8]| {
        all.extend(<Meta>::of(json).ok().filter(|meta| !meta.is_deleting()).and_then(|meta| decode(meta, json)));
    };
    list(&host.api, &query, collect).await.ok()?;
    Some(all)
}

/// Reads one thing at a time, so that a burst of reviews shares each read.
struct Memory<K, V> {
    life: Duration,
    /// A fact this young is never read again.
    rest: Duration,
    known: Mutex<HashMap<K, (Instant, Option<V>)>>,
    reading: Arc<tokio::sync::Mutex<()>>,
}

impl<K: Eq + Hash + Send + 'static, V: Clone + Send + 'static> Memory<K, V> {
    fn new(life: Duration, rest: Duration) -> Arc<Self> {
        Arc::new(Self { life, rest, known: Mutex::default(), reading: Arc::default() })
    }

    async fn recall(
        self: &Arc<Self>,
        key: K,
        recency: Recency,
        read: impl Future<Output = Option<V>> + Send + 'static,
    ) -> Option<V> {
        if let Some(known) = self.known(&key, recency) {
            return known;
        }
        let memory = self.clone();
        let refresh = async move {
            let turn = memory.reading.clone().lock_owned().await;
            if let Some(known) = memory.known(&key, recency) {
                return known;
            }
            // Apart from the review, so that a slow read still serves the next one.
            let finish = tokio::spawn(async move {
                let (began, value) = (Instant::now(), read.await);
                let mut known = memory.known.lock();
                known.retain(|_, (read, _)| read.elapsed() < memory.life);
                known.insert(key, (began, value.clone()));
                drop(turn);
                value
            });
            finish.await.ok()?
        };
        timeout(DEADLINE, refresh).await.ok()?
    }

    fn known(&self, key: &K, recency: Recency) -> Option<Option<V>> {
        let known = self.known.lock();
        let (read, value) = known.get(key)?;
        let is_recent = match recency {
            Recency::Recent => value.is_some() && read.elapsed() < self.life,
            Recency::Since(moment) => *read >= moment,
        };
        (is_recent || read.elapsed() < self.rest).then(|| value.clone())
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicU32, Ordering};

    use tokio::time::sleep;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_burst_shares_one_read_and_a_slow_read_serves_the_next_review() {
        let (memory, reads) = (Memory::new(FLEET_LIFE, Duration::ZERO), Arc::new(AtomicU32::new(0)));
        let recall = |recency, takes: Duration| {
            let reads = reads.clone();
            memory.recall((), recency, async move {
                sleep(takes).await;
                Some(reads.fetch_add(1, Ordering::Relaxed) + 1)
            })
        };
        let (quick, slow) = (DEADLINE / 10, DEADLINE * 3 / 2);
        assert_eq!(futures::future::join_all([(); 5].map(|()| recall(Recency::Recent, quick))).await, [Some(1); 5]);
        assert_eq!(recall(Recency::Since(Instant::now()), quick).await, Some(2));
        sleep(FLEET_LIFE).await;
        assert_eq!([recall(Recency::Recent, slow).await, recall(Recency::Recent, slow).await], [None, Some(3)]);
    }
}
