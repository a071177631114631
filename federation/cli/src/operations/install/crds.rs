//! Installs the CRDs, upgrades KubeFed's in place, or checks that an administrator has.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use federation_crds::{definitions, federated::FederatedType};
use federation_runtime::{Request, Resource};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    CustomResourceDefinition as Definition, CustomResourceDefinitionCondition, CustomResourceDefinitionVersion,
};
use kube::ResourceExt;
use serde_json::{Value, json};

use super::existing::Existing;
use crate::{
    client::{Client, ObjectRef, Operation, PlannedWrite, wait_for},
    fleet::types::configs::{NOT_FEDERATED, crd_ref, has_spec_field, is_federated},
    terminal::output::inert,
};

const ESTABLISH_TIMEOUT: Duration = Duration::from_secs(60);
const ESTABLISHED: &str = "Established";
const TABLE: &str = "application/json;as=Table;g=meta.k8s.io;v=v1";

pub async fn may_change(host: &Client) -> Result<bool> {
    host.may("patch", &crd_ref("")).await
}

/// The writes that bring the CRDs up to date, each of which has passed a dry run.
pub async fn prepare(found: &Existing<'_>) -> Result<Vec<PlannedWrite>> {
    let host = found.host;
    let mut writes = Vec::new();
    for ours in definitions() {
        let stored = host.get::<Definition>(&crd_ref(&ours.name_any())).await?;
        writes.push(checked_write(host, stored, ours).await?);
    }
    for federated in other_types(found) {
        let object = crd_ref(&federated.definition().name_any());
        let Some(stored) = host.get::<Definition>(&object).await? else { continue };
        // Replacing the schema of an unrelated CRD would prune its objects.
        if is_federated(&stored) {
            let federated =
                if has_spec_field(&stored, "retainReplicas") { federated.with_replicas() } else { federated };
            writes.push(checked_write(host, Some(stored), federated.definition()).await?);
        } else {
            host.report.note(format!("{}: {object} is kept as it is, because {NOT_FEDERATED}", host.name()));
        }
    }
    Ok(writes)
}

/// A server compiles a CRD's rules for each request, so an apply that would change nothing is left at its dry run.
async fn checked_write(host: &Client, stored: Option<Definition>, ours: Definition) -> Result<PlannedWrite> {
    let object = crd_ref(&ours.name_any());
    if let Some(stored) = &stored {
        ensure!(
            stored.metadata.deletion_timestamp.is_none(),
            "{object} is being deleted\nWait until it has gone, and run the command again."
        );
    }
    let wanted = match &stored {
        Some(stored) => upgrade(stored.clone(), ours),
        None => ours,
    };
    let write = object.planned(Operation::Apply(json!(wanted)));
    let result = write.dry_run(host).await?.and_then(|result| serde_json::from_value(result).ok());
    let is_current = result == stored && stored.is_some_and(|stored| condition(&stored, ESTABLISHED, "True").is_some());
    Ok(if is_current { write.object.planned(Operation::Keep) } else { write })
}

/// Makes the writes, and waits until the CRDs are served.
pub async fn apply(host: &Client, writes: Vec<PlannedWrite>) -> Result<()> {
    let written: Vec<_> = writes.iter().filter(|write| write.is_change()).map(|write| write.object.clone()).collect();
    for write in writes {
        write.carry_out(host).await?;
    }
    if !host.report.is_dry_run() {
        for object in written {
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
    let Some(definition) = host.get::<Definition>(object).await? else { return Ok(false) };
    if let Some(refusal) = condition(&definition, "NamesAccepted", "False") {
        let cause = inert(refusal.message.as_deref().unwrap_or_default());
        bail!("the host refuses the names of {object}: {cause}\nRemove the CRD that has them, and install again.");
    }
    Ok(condition(&definition, ESTABLISHED, "True").is_some())
}

fn condition<'a>(
    definition: &'a Definition,
    type_: &str,
    status: &str,
) -> Option<&'a CustomResourceDefinitionCondition> {
    definition.status.as_ref()?.conditions.as_ref()?.iter().find(|it| it.type_ == type_ && it.status == status)
}
