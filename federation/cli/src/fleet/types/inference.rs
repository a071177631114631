//! The federated types as discovery shows them, for a user who may not list the FederatedTypeConfigs.

use std::collections::BTreeMap;

use anyhow::Result;
use federation_crds::{
    core::{ApiResource, FederatedTypeConfig},
    federated::default_types,
};
use federation_runtime::{Request, Resource};
use serde_json::Value;

use super::{built_in, enabled::EnabledType, federated_api::own_group};
use crate::client::{Client, discovery::Discovery, if_allowed};

const KIND_PREFIX: &str = "Federated";

/// Every federated type that the host serves, the default ones first. Discovery does not say which are being synced.
pub async fn served_types(host: &Client) -> Result<Vec<EnabledType>> {
    let discovery = Discovery::read(host).await?;
    let served: Vec<_> = discovery.preferred().map(|it| &it.resource).collect();
    let defaults: Vec<_> = default_types().into_iter().map(|each| each.config.spec).collect();
    let (mut types, mut schemas) = (Vec::new(), BTreeMap::new());
    for federated in served.iter().copied().filter(|it| is_candidate(it, &served)) {
        if defaults.iter().any(|spec| spec.federated_type.qualified_name() == federated.qualified_name()) {
            continue;
        }
        // Other APIs have kinds such as FederatedIdentityCredential, so outside our groups the schema decides.
        if !federated.group.ends_with(".kubefed.io") {
            let path = format!("/openapi/v3/apis/{}", federated.api_version());
            if !schemas.contains_key(&path) {
                schemas.insert(
                    path.clone(),
                    if_allowed(host.get_document::<Value>(Request::get(&path)).await)?.unwrap_or_default(),
                );
            }
            if !schemas.get(&path).is_some_and(|document| has_federated_spec(document, &federated.kind)) {
                continue;
            }
        }
        // Two inferred types may have one target, so each is named for its federated type.
        let (name, target) = (federated.qualified_name(), target_of(federated, &served));
        types.push(EnabledType { name, target, federated: federated.clone() });
    }
    Ok(defaults.into_iter().map(EnabledType::of).chain(types).collect())
}

/// Whether the type is named like a federated type, and is neither the type config nor a type for collected status.
fn is_candidate(type_: &ApiResource, served: &[&ApiResource]) -> bool {
    let is_status = type_.kind.strip_suffix("Status").is_some_and(|of| served.iter().any(|it| it.kind == of));
    type_.kind.strip_prefix(KIND_PREFIX).is_some_and(|kind| !kind.is_empty())
        && !is_status
        && type_.group != Resource::of::<FederatedTypeConfig>().group
}

fn has_federated_spec(document: &Value, kind: &str) -> bool {
    let mut schemas = document["components"]["schemas"].as_object().into_iter().flat_map(|all| all.values());
    schemas.any(|schema| {
        let fields = &schema["properties"]["spec"]["properties"];
        schema["x-kubernetes-group-version-kind"][0]["kind"] == kind
            && ["template", "placement", "overrides"].iter().all(|field| fields[field].is_object())
    })
}

/// The served type from which `enable` would have made `federated`. If there is none, only its kind and plural are
/// known.
fn target_of(federated: &ApiResource, served: &[&ApiResource]) -> ApiResource {
    let kind = federated.kind.strip_prefix(KIND_PREFIX).unwrap_or(&federated.kind);
    let same_kind = served.iter().filter(|it| it.kind == kind);
    let rank =
        |it: &&&ApiResource| (own_group(&it.group) != federated.group, built_in::group_of(kind) != Some(&it.group));
    same_kind.min_by_key(rank).map_or_else(
        || {
            let mut target = federated.clone();
            target.kind = kind.into();
            target.plural_name = federated.plural_name.trim_start_matches("federated").into();
            target
        },
        |it| (*it).clone(),
    )
}
