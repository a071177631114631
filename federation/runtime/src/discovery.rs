//! Asks a server what it serves.

use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{APIGroupList, APIResource, APIResourceList};

use crate::{Api, ApiError, Request, Resource};

const GROUPS_AT_ONCE: usize = 8;

impl Api {
    /// The types, each with its kind, whose objects go with their Namespace. Those of an extension server that is down are
    /// left out, since many clusters have one.
    pub async fn contents_of_namespaces(&self) -> Result<Vec<(Resource, String)>, ApiError> {
        let listed: APIGroupList = serde_json::from_slice(&self.send(Request::get("/apis")).await?)?;
        let named = listed.groups.into_iter().flat_map(|group| {
            // The preferred version comes first.
            group.versions.into_iter().map(move |version| Resource::new(&group.name, &version.version, ""))
        });
        let groups: Vec<Resource> = std::iter::once(Resource::new("", "v1", "")).chain(named).collect();
        let read = |group: Resource| async move {
            let served = match self.send(Request::get(format!("{}/{}", group.group_path(), group.version))).await {
                Err(error) if matches!(error.code(), Some(404 | 503)) && !group.group.is_empty() => Vec::new(),
                listed => serde_json::from_slice::<APIResourceList>(&listed?)?.resources,
            };
            let is_content = |served: &APIResource| {
                served.namespaced && ["list", "delete"].iter().all(|verb| served.verbs.iter().any(|has| has == verb))
            };
            let typed = |served: APIResource| (Resource::new(&group.group, &group.version, &served.name), served.kind);
            Ok::<Vec<_>, ApiError>(served.into_iter().filter(is_content).map(typed).collect())
        };
        let mut all = stream::iter(groups).map(read).buffered(GROUPS_AT_ONCE).try_concat().await?;
        let mut seen = std::collections::BTreeSet::new();
        all.retain(|(resource, _)| seen.insert(resource.qualified_name()));
        Ok(all)
    }

    pub async fn serves(&self, resource: &Resource) -> Result<bool, ApiError> {
        match self.send(Request::get(format!("{}/{}", resource.group_path(), resource.version))).await {
            Err(error) if error.is_not_found() => Ok(false),
            listed => {
                let listed: APIResourceList = serde_json::from_slice(&listed?)?;
                Ok(listed.resources.iter().any(|served| served.name == resource.plural))
            }
        }
    }
}
