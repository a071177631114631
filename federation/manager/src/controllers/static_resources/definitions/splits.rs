//! Whether the CRD of ReplicaSchedulingPreferences can come back without removing a copy.
//!
//! While it is missing, the review of a removal cannot learn whether an object has a preference, and permits nothing.
//! Once it is back, and empty, each workload falls back on its own placement, which an unmirrored split may have gone
//! beyond.

use std::collections::HashSet;

use federation_crds::core::{FederatedTypeConfigSpec, KubeFedCluster};
use federation_plan::{
    fleet::Cluster,
    inventory::decode_status,
    schedule::{NamespacePlacement, Placed, Selection, place},
    source::decode_spec,
};
use federation_runtime::{
    ApiError, Meta, Resource,
    controller::{
        reflector::Parts,
        watch::{Query, list},
    },
};

use crate::{
    host::{Host, ignore_missing, resource_of},
    shared::fleet::read_member,
};

/// An object that has a copy where its own placement wants none.
pub(super) async fn first_dependent(
    host: &Host,
    types: &[FederatedTypeConfigSpec],
) -> Result<Option<String>, ApiError> {
    let mut members = Vec::new();
    let clusters = Query::all(Resource::of::<KubeFedCluster>(), Some(&host.system_namespace));
    list(&host.api, &clusters, |json| members.extend(Meta::of(json).map(|meta| read_member(meta, json)))).await?;
    let mut found = None;
    for spec in types.iter().filter(|spec| spec.target_type.is_namespaced()) {
        let objects = Query::all(resource_of(&spec.federated_type), host.confined_to());
        let look = |json: &[u8]| {
            if found.is_none() && is_beyond_placement(json, &members) {
                found = <Meta>::of(json).ok().map(|meta| format!("{} {}", spec.federated_type.kind, meta.key()));
            }
        };
        ignore_missing(list(&host.api, &objects, look).await)?;
    }
    Ok(found)
}

fn is_beyond_placement(object: &[u8], members: &[Cluster]) -> bool {
    let parts = Parts::of(object);
    // An unusable placement removes nothing.
    let Ok(selection) = decode_spec(parts.spec()).and_then(|spec| Selection::of(&spec)) else { return false };
    let Ok(placed) = place(&selection, &NamespacePlacement::Open) else { return false };
    let status = decode_status(parts.status().unwrap_or_default());
    let listed: HashSet<&str> = status.clusters.iter().map(|entry| entry.name.as_str()).collect();
    members.iter().any(|member| listed.contains(&*member.name) && placed(member) == Placed::No)
}
