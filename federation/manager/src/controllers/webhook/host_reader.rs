//! What a review needs to know of the host. It is read when first needed and remembered briefly, so an idle webhook
//! holds no watch and next to no memory. What cannot be read in time is unknown, and raises no doubt.

use std::{sync::Arc, time::Duration};

use federation_crds::core::{ApiResource, KubeFedCluster};
use federation_plan::{
    fleet::Cluster,
    kinds::{Abridged, Shape, Target},
    schedule::NamespacePlacement,
};
use federation_runtime::{
    Meta, Request, Resource,
    controller::watch::{Query, list},
};
use tokio::time::timeout;

use super::cache::{DEADLINE, ReadCache, Recency};
use crate::{
    host::{Host, resource_of},
    shared::{
        fleet::read_member,
        namespaces::{FederatedNamespace, key_for},
    },
};

const FLEET_LIFE: Duration = Duration::from_secs(5);
const SHAPE_LIFE: Duration = Duration::from_secs(3600);
/// The least time between two reads of a schema. A document can have some MiB, so even a doubt does not have it fetched
/// more often.
const SHAPE_RECHECK: Duration = Duration::from_secs(15);

pub(super) struct HostReader {
    host: Arc<Host>,
    members: Arc<ReadCache<(), Arc<[Cluster]>>>,
    placements: Arc<ReadCache<String, NamespacePlacement>>,
    shapes: Arc<ReadCache<ApiResource, Arc<Shape>>>,
}

impl HostReader {
    pub fn new(host: Arc<Host>) -> Self {
        let shapes = ReadCache::new(SHAPE_LIFE, SHAPE_RECHECK);
        let (members, placements) =
            (ReadCache::new(FLEET_LIFE, Duration::ZERO), ReadCache::new(FLEET_LIFE, Duration::ZERO));
        Self { host, members, placements, shapes }
    }

    pub async fn members(&self, recency: Recency) -> Option<Arc<[Cluster]>> {
        let host = self.host.clone();
        let read = async move {
            let clusters = Query::all(Resource::of::<KubeFedCluster>(), Some(&host.system_namespace));
            let member = |meta: Meta, json: &[u8]| Some(read_member(meta, json));
            list_living(&host, clusters, member).await.map(Into::into)
        };
        self.members.get((), recency, read).await
    }

    /// Where a namespace's FederatedNamespace places it. `federated` is the type of FederatedNamespaces.
    pub async fn placement(
        &self,
        federated: Resource,
        namespace: &str,
        recency: Recency,
    ) -> Option<NamespacePlacement> {
        let (host, path) = (self.host.clone(), federated.path(&key_for(namespace)));
        let read = async move {
            let Some(json) = host.api.find(Request::get(path)).await.ok()? else {
                return Some(NamespacePlacement::NotFederated);
            };
            Some(FederatedNamespace::decode(Meta::of(&json).ok()?, &json).placement)
        };
        self.placements.get(namespace.into(), recency, read).await
    }

    pub async fn shape(&self, of: &ApiResource, recency: Recency) -> Option<Arc<Shape>> {
        let (host, target) = (self.host.clone(), Target::new(&of.group, &of.version, &of.kind));
        let path = format!("/openapi/v3{}/{}", resource_of(of).group_path(), of.version);
        let read = async move {
            let mut document = Abridged::default();
            host.api.download(path, |piece| document.push(piece)).await.ok()?;
            Shape::of(document.json(), &target).map(Arc::new)
        };
        self.shapes.get(of.clone(), recency, read).await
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
