//! Asks a server what it serves.

use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{APIGroup, APIGroupList, APIResource, APIResourceList};

use super::{
    api::Api,
    error::ApiError,
    request::{Request, Resource},
};

const GROUPS_AT_ONCE: usize = 8;

/// What discovery says of the types whose objects go with their Namespace.
#[derive(Default)]
pub struct NamespacedTypes {
    /// Each resource with its kind.
    pub types: Vec<(Resource, String)>,
    /// The group versions that did not say which types they have, as when their extension server is down.
    pub unanswered: Vec<String>,
}

impl Api {
    pub async fn namespaced_types(&self) -> Result<NamespacedTypes, ApiError> {
        let named = self.groups().await?.into_iter().flat_map(|group| {
            // The preferred version comes first.
            group.versions.into_iter().map(move |version| Resource::new(&group.name, &version.version, ""))
        });
        let groups: Vec<Resource> = std::iter::once(Resource::new("", "v1", "")).chain(named).collect();
        let read = |group: Resource| async move {
            let served = match self.resources(&group).await {
                Err(error) if matches!(error.code(), Some(404 | 503)) && !group.group.is_empty() => {
                    let unanswered = vec![format!("{}/{}", group.group, group.version)];
                    return Ok(NamespacedTypes { types: Vec::new(), unanswered });
                }
                served => served?,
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

    /// Whether a discovery document proves that the server does not serve the type at its version.
    pub async fn lacks(&self, resource: &Resource) -> Result<bool, ApiError> {
        self.require_ready().await?;
        Ok(match self.resources(resource).await {
            Ok(served) => !served.iter().any(|served| served.name == resource.plural),
            // This 404 may be a proxy's too, so the list of groups decides.
            Err(error) if error.code() == Some(404) && !resource.group.is_empty() => {
                !self.versions(&resource.group).await?.contains(&resource.version)
            }
            Err(error) => return Err(error),
        })
    }

    /// Returns the type at the first version that has it, or `None` if discovery proves that no version has it.
    pub async fn served_version(&self, resource: &Resource) -> Result<Option<Resource>, ApiError> {
        self.require_ready().await?;
        for version in self.versions(&resource.group).await? {
            let candidate = resource.at_version(&version);
            if self.resources(&candidate).await?.iter().any(|served| served.name == resource.plural) {
                return Ok(Some(candidate));
            }
        }
        Ok(None)
    }

    /// Fails while the server is starting, because its discovery documents then lack the types that it has yet to load.
    async fn require_ready(&self) -> Result<(), ApiError> {
        match self.send_undiagnosed(Request::get("/readyz")).await {
            // A gateway may hide this path.
            Err(error) if !matches!(error.code(), Some(403 | 404)) => Err(error),
            _ => Ok(()),
        }
    }

    async fn groups(&self) -> Result<Vec<APIGroup>, ApiError> {
        let listed: APIGroupList = serde_json::from_slice(&self.send_undiagnosed(Request::get("/apis")).await?)?;
        // Any JSON object decodes as an empty list, and no API server has one.
        if listed.groups.is_empty() { Err(no_document("/apis")) } else { Ok(listed.groups) }
    }

    /// The versions of a group, with the preferred one first.
    async fn versions(&self, group: &str) -> Result<Vec<String>, ApiError> {
        if group.is_empty() {
            return Ok(vec!["v1".into()]);
        }
        let named = self.groups().await?.into_iter().filter(|each| each.name == group);
        Ok(named.flat_map(|group| group.versions).map(|each| each.version).collect())
    }

    /// Returns the resources in the group and version of `resource`. Unlike the aggregated document, this one is never
    /// stale: it fails while an extension server is down.
    async fn resources(&self, resource: &Resource) -> Result<Vec<APIResource>, ApiError> {
        let path = format!("{}/{}", resource.group_path(), resource.version);
        let listed: APIResourceList = serde_json::from_slice(&self.send_undiagnosed(Request::get(&path)).await?)?;
        if listed.group_version == resource.api_version() { Ok(listed.resources) } else { Err(no_document(&path)) }
    }
}

fn no_document(path: &str) -> ApiError {
    ApiError::Transport(format!("the answer for {path} is no discovery document"))
}
