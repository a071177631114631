//! Installs the CRDs, upgrades KubeFed's in place, or checks that an administrator has.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use federation_crds::{definitions, federated::FederatedType};
use federation_runtime::{Request, Resource};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    CustomResourceDefinition as Definition, CustomResourceDefinitionVersion,
};
use kube::ResourceExt;
use serde_json::{Value, json};

use super::existing::Existing;
use crate::{
    client::{Client, ObjectRef, wait_for},
    fleet::types::configs::{NOT_FEDERATED, crd_ref, has_spec_field, is_federated},
    terminal::output::inert,
};

const ESTABLISH_TIMEOUT: Duration = Duration::from_secs(60);
const TABLE: &str = "application/json;as=Table;g=meta.k8s.io;v=v1";

pub async fn may_change(host: &Client) -> Result<bool> {
    host.may("patch", &crd_ref("")).await
}

pub async fn apply(found: &Existing<'_>) -> Result<()> {
    let host = found.host;
    let mut wanted = Vec::new();
    for ours in definitions() {
        let stored = host.get::<Definition>(&crd_ref(&ours.name_any())).await?;
        wanted.push(match stored {
            Some(stored) => upgrade(stored, ours),
            None => ours,
        });
    }
    for federated in other_types(found) {
        let object = crd_ref(&federated.definition().name_any());
        let Some(stored) = host.get::<Definition>(&object).await? else { continue };
        // Replacing the schema of an unrelated CRD would prune its objects.
        if is_federated(&stored) {
            let federated =
                if has_spec_field(&stored, "retainReplicas") { federated.with_replicas() } else { federated };
            wanted.push(upgrade(stored, federated.definition()));
        } else {
            host.report.note(format!("{}: {object} is kept as it is, because {NOT_FEDERATED}", host.name()));
        }
    }

    for definition in &wanted {
        host.apply(&crd_ref(&definition.name_any()), json!(definition)).await?;
    }
    if !host.report.is_dry_run() {
        for object in wanted.iter().map(|definition| crd_ref(&definition.name_any())) {
            wait_for(ESTABLISH_TIMEOUT, async || Ok(is_established(host, &object).await?.then_some(())))
                .await?
                .with_context(|| format!("{object} is not served after {ESTABLISH_TIMEOUT:?}: look at its status"))?;
        }
    }
    Ok(())
}

/// Fails unless the CRDs are served and current, for credentials that may not even read a CRD. A list in table form
/// shows whether a type is served, and whether it has our printer columns, which KubeFed's lack.
pub async fn require_current(found: &Existing<'_>) -> Result<()> {
    let Existing { host, namespace, .. } = found;
    let mut needed = definitions();
    needed.extend(other_types(found).iter().map(FederatedType::definition));
    let (mut missing, mut outdated, mut forbidden) = (Vec::new(), Vec::new(), Vec::new());
    for definition in needed.iter().filter(|definition| definition.spec.scope == "Namespaced") {
        let Some(version) = definition.spec.versions.first() else { continue };
        let Some(columns) = &version.additional_printer_columns else { continue };
        let resource = Resource::new(&definition.spec.group, &version.name, &definition.spec.names.plural);
        let request = Request::get(resource.collection_path(Some(namespace))).query("limit", "1").accept(TABLE);
        let name = definition.name_any();
        match host.send::<Value>(request).await {
            Ok(table) => {
                let served = || table["columnDefinitions"].as_array().into_iter().flatten();
                if !columns.iter().all(|column| served().any(|served| served["name"] == column.name)) {
                    outdated.push(name);
                }
            }
            Err(error) if error.is_not_served() => missing.push(name),
            Err(error) if error.code() == Some(403) => forbidden.push(name),
            Err(error) => return Err(host.error(&format!("list {name} in {namespace}"), &error)),
        }
    }
    let context = host.name();
    if !forbidden.is_empty() {
        bail!(
            "context {context:?} may not list these in {namespace}: {}\nGet every right to them granted in that \
             namespace, and run the command again.",
            forbidden.join(", ")
        );
    }
    let faults = [("missing", missing), ("out of date", outdated)].into_iter().filter(|(_, names)| !names.is_empty());
    let faults: Vec<_> = faults.map(|(fault, names)| format!("{fault}: {}", names.join(", "))).collect();
    if !faults.is_empty() {
        bail!(
            "context {context:?} may not change CustomResourceDefinitions, and some are {}\nHave an administrator run \
             this same command once.",
            faults.join("; and some are ")
        );
    }
    host.report.note(format!("{context}: the CRDs are in place, and this context may not change them"));
    Ok(())
}

/// The installation's federated types that have no CRD among the default ones, once each.
fn other_types(found: &Existing<'_>) -> Vec<FederatedType> {
    let mut known: Vec<_> = definitions().iter().map(ResourceExt::name_any).collect();
    let mut others = Vec::new();
    for config in &found.types {
        let name = config.spec.federated_type.qualified_name();
        if !known.contains(&name) {
            known.push(name);
            others.push(FederatedType::new(config.clone()));
        }
    }
    others
}

/// Our schema, under every name and version by which clients know the stored CRD.
fn upgrade(stored: Definition, mut ours: Definition) -> Definition {
    let mut names = stored.spec.names;
    names.short_names = names.short_names.or(ours.spec.names.short_names);
    (ours.spec.names, ours.spec.scope) = (names, stored.spec.scope);

    let Some(current) = ours.spec.versions.pop() else { return ours };
    let renew = |version: CustomResourceDefinitionVersion| CustomResourceDefinitionVersion {
        schema: current.schema.clone(),
        subresources: current.subresources.clone(),
        additional_printer_columns: current.additional_printer_columns.clone(),
        ..version
    };
    ours.spec.versions = stored.spec.versions.into_iter().map(renew).collect();
    if !ours.spec.versions.iter().any(|version| version.name == current.name) {
        ours.spec.versions.push(CustomResourceDefinitionVersion { storage: false, ..current });
    }
    ours
}

async fn is_established(host: &Client, object: &ObjectRef) -> Result<bool> {
    let definition = host.get::<Definition>(object).await?;
    let conditions = definition.and_then(|definition| definition.status?.conditions).unwrap_or_default();
    let find = |type_, status| conditions.iter().find(|it| it.type_ == type_ && it.status == status);
    if let Some(refusal) = find("NamesAccepted", "False") {
        let cause = inert(refusal.message.as_deref().unwrap_or_default());
        bail!("the host refuses the names of {object}: {cause}\nRemove the CRD that has them, and install again.");
    }
    Ok(find("Established", "True").is_some())
}
