//! Asks a server what it serves.

use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{APIGroupList, APIResource, APIResourceList};

use crate::{Api, ApiError, Request, Resource};

const GROUPS_AT_ONCE: usize = 8;

/// What discovery says of the types whose objects go with their Namespace.
#[derive(Default)]
pub struct NamespacedTypes {
    /// Each with its kind.
    pub types: Vec<(Resource, String)>,
    /// The group versions that did not say which types they have, as when their extension server is down.
    pub unanswered: Vec<String>,
}

impl Api {
    pub async fn namespaced_types(&self) -> Result<NamespacedTypes, ApiError> {
        let listed: APIGroupList = serde_json::from_slice(&self.send(Request::get("/apis")).await?)?;
        let named = listed.groups.into_iter().flat_map(|group| {
            // The preferred version comes first.
            group.versions.into_iter().map(move |version| Resource::new(&group.name, &version.version, ""))
        });
        let groups: Vec<Resource> = std::iter::once(Resource::new("", "v1", "")).chain(named).collect();
        let read = |group: Resource| async move {
            let served = match self.send(Request::get(format!("{}/{}", group.group_path(), group.version))).await {
                Err(error) if matches!(error.code(), Some(404 | 503)) && !group.group.is_empty() => {
                    let unanswered = vec![format!("{}/{}", group.group, group.version)];
                    return Ok(NamespacedTypes { types: Vec::new(), unanswered });
                }
                listed => serde_json::from_slice::<APIResourceList>(&listed?)?.resources,
            };
            let is_content = |served: &APIResource| {
                served.namespaced && ["list", "delete"].iter().all(|verb| served.verbs.iter().any(|has| has == verb))
            };
            let typed = |served: APIResource| (Resource::new(&group.group, &group.version, &served.name), served.kind);
            let types = served.into_iter().filter(is_content).map(typed).collect();
            Ok::<_, ApiError>(NamespacedTypes { types, unanswered: Vec::new() })
        };
        let mut all = NamespacedTypes::default();
        for group in stream::iter(groups).map(read).buffered(GROUPS_AT_ONCE).try_collect::<Vec<_>>().await? {
            all.types.extend(group.types);
            all.unanswered.extend(group.unanswered);
        }
        let mut seen = std::collections::BTreeSet::new();
        all.types.retain(|(resource, _)| seen.insert(resource.qualified_name()));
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
