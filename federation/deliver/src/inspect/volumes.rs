//! Finds the volumes that would be lost if a copy were removed or replaced.
//!
//! The member's garbage collector follows owner references, so those decide, whatever the copy's kind: a StatefulSet
//! with `whenDeleted: Delete`, a workload whose Pods have ephemeral volumes, or an operator's database.

use std::collections::BTreeMap;

use federation_runtime::{Api, ApiError, Key, Request, Resource, controller::watch};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{APIResourceList, ObjectMeta, OwnerReference};
use serde::Deserialize;

#[derive(Deserialize)]
struct Item {
    metadata: ObjectMeta,
}

/// A claim, or an object that owns one directly or through others.
struct Dependent {
    namespace: Option<String>,
    owners: Vec<OwnerReference>,
}

/// The owners that have been read, by UID, and the discovery documents that led to them, by API version.
struct OwnerCache<'a> {
    api: &'a Api,
    owners: BTreeMap<String, Vec<OwnerReference>>,
    types: BTreeMap<String, APIResourceList>,
}

/// The claims that would be deleted with the object of this kind and key.
///
/// References are compared by name, so the object is not read and the version that the member serves does not matter.
pub(crate) async fn claims_of(api: &Api, group: &str, kind: &str, key: &Key) -> Result<Vec<String>, ApiError> {
    let is_owner = |owner: &OwnerReference| {
        let owner_group = owner.api_version.split_once('/').map_or("", |(group, _)| group);
        owner_group == group && owner.kind == kind && owner.name == key.name()
    };
    dependent_claims(api, key.namespace(), is_owner).await
}

/// The claims that an owner has, directly or through other objects. `is_owner` recognises a reference to it.
pub(crate) async fn dependent_claims(
    api: &Api,
    namespace: Option<&str>,
    is_owner: impl Fn(&OwnerReference) -> bool,
) -> Result<Vec<String>, ApiError> {
    let all = watch::Query::all(Resource::new("", "v1", "persistentvolumeclaims"), namespace);
    let (mut owned, mut decode_error) = (Vec::new(), None);
    let keep = |json: &[u8]| match serde_json::from_slice(json) {
        Ok(Item { metadata: ObjectMeta { name: Some(name), namespace, owner_references: Some(owners), .. } }) => {
            owned.push((name, Dependent { namespace, owners }));
        }
        Ok(_) => {}
        Err(error) => decode_error = Some(error),
    };
    watch::list(api, &watch::Query { metadata_only: true, ..all }, keep).await?;
    decode_error.map_or(Ok(()), Err)?;

    let (mut cache, mut taken) = (OwnerCache::new(api), Vec::new());
    for (name, claim) in owned {
        if cache.depends_on(claim, &is_owner).await? {
            taken.push(format!("PersistentVolumeClaim {name}"));
        }
    }
    Ok(taken)
}

impl<'a> OwnerCache<'a> {
    fn new(api: &'a Api) -> Self {
        Self { api, owners: BTreeMap::new(), types: BTreeMap::new() }
    }

    async fn depends_on(
        &mut self,
        dependent: Dependent,
        is_owner: &impl Fn(&OwnerReference) -> bool,
    ) -> Result<bool, ApiError> {
        let Dependent { namespace, owners: mut unvisited } = dependent;
        // Owner references can form a cycle.
        let mut visited = Vec::new();
        while let Some(owner) = unvisited.pop() {
            if is_owner(&owner) {
                return Ok(true);
            }
            if visited.contains(&owner.uid) {
                continue;
            }
            if !self.owners.contains_key(&owner.uid) {
                let owners = self.owners_of(&owner, namespace.as_deref()).await?;
                self.owners.insert(owner.uid.clone(), owners);
            }
            unvisited.extend(self.owners.get(&owner.uid).into_iter().flatten().cloned());
            visited.push(owner.uid);
        }
        Ok(false)
    }

    /// An object that is gone has no owners.
    async fn owners_of(
        &mut self,
        object: &OwnerReference,
        namespace: Option<&str>,
    ) -> Result<Vec<OwnerReference>, ApiError> {
        let (group, version) = object.api_version.split_once('/').unwrap_or(("", &object.api_version));
        // Anyone who can write a claim chooses its references, and their parts go into a path.
        let is_segment = |part: &str| !part.contains(['/', '?', '#', '%']) && part != "." && part != "..";
        if ![group, version, &object.name].into_iter().all(is_segment) {
            return Ok(Vec::new());
        }
        if !self.types.contains_key(&object.api_version) {
            let path = format!("{}/{version}", Resource::new(group, version, "").group_path());
            let listed = match self.api.send(Request::get(path)).await {
                Err(error)
                    if error.code() == Some(404) && self.api.lacks(&Resource::new(group, version, "")).await? =>
                {
                    APIResourceList::default()
                }
                document => serde_json::from_slice(&document?)?,
            };
            self.types.insert(object.api_version.clone(), listed);
        }
        let mut served = self.types.get(&object.api_version).into_iter().flat_map(|listed| &listed.resources);
        let Some(served) = served.find(|served| served.kind == object.kind && !served.name.contains('/')) else {
            return Ok(Vec::new());
        };
        let key = Key::new(namespace.filter(|_| served.namespaced), &object.name);
        let request = Request::get(Resource::new(group, version, &served.name).path(&key)).metadata();
        let found = self.api.find(request).await?.map(|json| serde_json::from_slice::<Item>(&json)).transpose()?;
        let found = found.map(|found| found.metadata).filter(|found| found.uid.as_ref() == Some(&object.uid));
        Ok(found.and_then(|found| found.owner_references).unwrap_or_default())
    }
}
