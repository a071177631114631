//! Lists what people have put in a namespace, and leaves out what controllers made there.

use anyhow::{Context, Result, bail};
use federation_crds::{
    core::{ApiResource, Scope},
    marks::{APPROVAL_LABEL, INSTALLATION_LABEL, TOMBSTONE_LABEL},
};
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::Value;

use super::{
    eligibility::{is_in_our_group, is_ours, reason_to_skip},
    fields::name_of,
    template::TOKEN_SECRET,
};
use crate::{
    args::{global::UsageError, names::dns_subdomain},
    client::{
        Client,
        discovery::{Discovery, ServedType},
        if_allowed, resource_of,
    },
    operations::membership::registration::JOINED_BY_ANNOTATION,
    terminal::output,
};

const CLAIM: &str = "PersistentVolumeClaim";
const LISTS_AT_ONCE: usize = 8;
/// The types that only record what goes on in one cluster.
const RECORDS: [&str; 4] = ["endpoints", "events", "events.events.k8s.io", "leases.coordination.k8s.io"];

/// The objects of one type.
pub struct Batch<'c> {
    pub served: &'c ServedType,
    pub objects: Vec<Value>,
}

/// Lists the contents of a namespace, type by type. `skipped` has the names of types and of API groups to leave out.
pub async fn read<'c>(
    host: &Client,
    discovery: &'c Discovery,
    namespace: &str,
    system_namespace: &str,
    skipped: &[String],
) -> Result<Vec<Batch<'c>>> {
    let mut types: Vec<_> = discovery.preferred().filter(|served| holds_declarations(served)).collect();
    for name in skipped.iter().map(|name| name.trim()).filter(|name| !name.is_empty()) {
        let is_meant = |served: &ServedType| served.answers_to(name) || served.resource.group == name;
        if !discovery.preferred().any(is_meant) {
            output::note(format_args!("warning: the host has no type or group {name:?} to skip"));
        }
        types.retain(|served| !is_meant(served));
    }
    // Members' tokens and the signer's key must not be copied to members, and those that KubeFed or a person stored
    // have no mark to tell them by.
    if namespace == system_namespace {
        types.retain(|served| served.resource.qualified_name() != "secrets");
        output::note("warning: the system namespace's Secrets are left out; federate your own among them by name");
    }
    for api in &discovery.unavailable {
        output::note(format_args!("warning: objects of {api} are left out, because its server does not answer"));
    }

    let list = async |served: &'c ServedType| {
        let objects = host.list(&resource_of(&served.resource), Some(namespace)).await;
        let name = served.resource.qualified_name();
        let objects =
            objects.with_context(|| format!("cannot read {name}, which --skip-api-resources would leave out"))?;
        anyhow::Ok(Batch { served, objects })
    };
    let mut batches: Vec<Batch> = stream::iter(types).map(list).buffered(LISTS_AT_ONCE).try_collect().await?;
    let has_claims =
        batches.iter().any(|Batch { served, objects }| served.resource.kind == CLAIM && !objects.is_empty());
    let claim_prefixes = if has_claims { claim_prefixes(host, namespace).await? } else { Vec::new() };
    for Batch { served: ServedType { resource, .. }, objects } in &mut batches {
        objects.retain(|object| {
            !is_ours(object, resource)
                && !is_generated(object, resource, &claim_prefixes)
                && !is_skipped(object, resource)
                && has_usable_name(object, resource)
        });
    }
    batches.retain(|batch| !batch.objects.is_empty());
    Ok(batches)
}

pub fn check_applies_to(target: &ApiResource) -> Result<()> {
    if target.qualified_name() != "namespaces" {
        bail!(UsageError(format!("--contents is for a namespace, not for a {}", target.kind)));
    }
    Ok(())
}

fn holds_declarations(served: &ServedType) -> bool {
    let resource = &served.resource;
    resource.is_namespaced()
        && served.allows("list")
        && served.allows("create")
        && resource.group != "extensions"
        && !is_in_our_group(resource)
        && !RECORDS.contains(&resource.qualified_name().as_str())
}

/// How the names of the StatefulSets' volume claims begin. Such claims have no owner, and are known only by their
/// names. The sets are read even if their type is skipped.
async fn claim_prefixes(host: &Client, namespace: &str) -> Result<Vec<String>> {
    let resource = ApiResource::new("apps", "v1", "StatefulSet", Scope::Namespaced);
    let sets: Option<Vec<Value>> = if_allowed(host.list(&resource_of(&resource), Some(namespace)).await)?;
    let prefixes = sets.iter().flatten().flat_map(|set| {
        let claims = set["spec"]["volumeClaimTemplates"].as_array().into_iter().flatten();
        claims.map(move |claim| format!("{}-{}-", name_of(claim), name_of(set)))
    });
    Ok(prefixes.collect())
}

fn is_generated(object: &Value, resource: &ApiResource, claim_prefixes: &[String]) -> bool {
    let (metadata, name) = (&object["metadata"], name_of(object));
    let by_kind = match (resource.group.as_str(), resource.kind.as_str()) {
        ("", "Secret") => object["type"] == TOKEN_SECRET || object["type"] == "helm.sh/release.v1",
        ("", CLAIM) => {
            claim_prefixes.iter().filter_map(|prefix| name.strip_prefix(prefix)).any(|rest| rest.parse::<u32>().is_ok())
        }
        _ => false,
    };
    let by_us =
        [APPROVAL_LABEL, INSTALLATION_LABEL, TOMBSTONE_LABEL].iter().any(|label| metadata["labels"][label].is_string())
            || metadata["annotations"][JOINED_BY_ANNOTATION].is_string();
    by_kind || by_us || metadata["ownerReferences"][0].is_object() || metadata["deletionTimestamp"].is_string()
}

fn is_skipped(object: &Value, resource: &ApiResource) -> bool {
    let reason = reason_to_skip(object, resource);
    if let Some(reason) = &reason {
        output::note(format_args!("Skipped {} {}, {reason}", resource.kind, name_of(object)));
    }
    reason.is_some()
}

fn has_usable_name(object: &Value, resource: &ApiResource) -> bool {
    let (kind, name) = (&resource.kind, name_of(object));
    let is_usable = dns_subdomain(name).is_ok();
    if !is_usable {
        output::note(format_args!("warning: {kind} {name:?} is left out: a federated object cannot have that name"));
    }
    is_usable
}
