//! Finds KubeFed's webhook configurations, which have to go. The CRDs now do their work, and once KubeFed's webhook
//! server is gone they would refuse every change to a cluster, a type or the settings.

use anyhow::{Result, bail};
use federation_crds::core::Scope;
use k8s_openapi::api::{
    admissionregistration::v1::{MutatingWebhookConfiguration, ValidatingWebhookConfiguration},
    core::v1::Service,
};
use serde_json::Value;

use super::existing::Existing;
use crate::client::{Client, ObjectRef, Operation, PartialObject, PlannedWrite};

const SERVICE: &str = "kubefed-admission-webhook";

pub async fn removals(found: &Existing<'_>) -> Result<Vec<PlannedWrite>> {
    let Existing { host, namespace, .. } = *found;
    let mut removals = Vec::new();
    for (named_for, suffix) in [(Scope::Cluster, String::new()), (Scope::Namespaced, format!("-{namespace}"))] {
        for object in [
            ObjectRef::cluster_scoped::<ValidatingWebhookConfiguration>(&format!(
                "validations.core.kubefed.io{suffix}"
            )),
            ObjectRef::cluster_scoped::<MutatingWebhookConfiguration>(&format!("mutation.core.kubefed.io{suffix}")),
        ] {
            if host.may("get", &object).await? {
                removals.extend(removal_if_ours(found, object, named_for).await?);
            } else if has_our_name(found, named_for) && has_webhook_server(host, namespace).await? {
                bail!(
                    "KubeFed's webhook is installed in {namespace}, and context {:?} may not remove {object}\nHave an \
                     administrator run this same command once, or delete it and the Service {SERVICE}.",
                    host.name()
                );
            }
        }
    }
    Ok(removals)
}

/// Whether KubeFed, as installed here, names its configurations as it does in the scope `named_for`.
fn has_our_name(found: &Existing<'_>, named_for: Scope) -> bool {
    found.made_by_kubefed && named_for == found.scope
}

async fn removal_if_ours(found: &Existing<'_>, object: ObjectRef, named_for: Scope) -> Result<Option<PlannedWrite>> {
    let Existing { host, namespace, .. } = *found;
    let Some(stored) = host.get::<Value>(&object).await? else { return Ok(None) };
    let hooks = stored["webhooks"].as_array().map_or(&[][..], Vec::as_slice);
    let mut namespaces =
        hooks.iter().filter_map(|hook| hook["clientConfig"]["service"]["namespace"].as_str()).peekable();
    // A webhook that is called by URL names no namespace, and then only the configuration's name says whose it is.
    let is_ours =
        if namespaces.peek().is_some() { namespaces.all(|it| it == namespace) } else { has_our_name(found, named_for) };
    if is_ours {
        let uid = stored["metadata"]["uid"].as_str().unwrap_or_default().into();
        return Ok(Some(object.planned(Operation::Delete { uid })));
    }
    host.report.note(format!("{}: {object} is kept, because it serves another installation", host.name()));
    Ok(None)
}

async fn has_webhook_server(host: &Client, namespace: &str) -> Result<bool> {
    Ok(host.get::<PartialObject>(&ObjectRef::namespaced::<Service>(namespace, SERVICE)).await?.is_some())
}
