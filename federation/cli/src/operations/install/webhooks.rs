//! Removes KubeFed's webhook configurations. The CRDs now do their work, and once KubeFed's webhook server is gone they
//! would refuse every change to a cluster, a type or the settings.

use anyhow::{Result, bail};
use federation_crds::core::Scope;
use k8s_openapi::api::{
    admissionregistration::v1::{MutatingWebhookConfiguration, ValidatingWebhookConfiguration},
    core::v1::Service,
};
use serde_json::Value;

use super::existing::Existing;
use crate::client::{Client, ObjectRef, PartialObject};

const SERVICE: &str = "kubefed-admission-webhook";

pub async fn remove(installation: &Existing<'_>) -> Result<()> {
    let Existing { host, namespace, scope, made_by_kubefed, .. } = *installation;
    for (named_for, suffix) in [(Scope::Cluster, String::new()), (Scope::Namespaced, format!("-{namespace}"))] {
        let has_our_name = made_by_kubefed && named_for == scope;
        for object in [
            ObjectRef::cluster_scoped::<ValidatingWebhookConfiguration>(&format!(
                "validations.core.kubefed.io{suffix}"
            )),
            ObjectRef::cluster_scoped::<MutatingWebhookConfiguration>(&format!("mutation.core.kubefed.io{suffix}")),
        ] {
            if host.may("get", &object).await? {
                remove_if_ours(host, &object, namespace, has_our_name).await?;
            } else if has_our_name && has_webhook_server(host, namespace).await? {
                bail!(
                    "KubeFed's webhook is installed in {namespace}, and context {:?} may not remove {object}\nHave an \
                     administrator run this same command once, or delete it and the Service {SERVICE}.",
                    host.name()
                );
            }
        }
    }
    Ok(())
}

async fn remove_if_ours(host: &Client, object: &ObjectRef, namespace: &str, has_our_name: bool) -> Result<()> {
    let Some(found) = host.get::<Value>(object).await? else { return Ok(()) };
    let hooks = found["webhooks"].as_array().map_or(&[][..], Vec::as_slice);
    let mut homes = hooks.iter().filter_map(|hook| hook["clientConfig"]["service"]["namespace"].as_str()).peekable();
    // Hooks that are called by URL name no namespace, and then only the configuration's name tells.
    let is_ours = if homes.peek().is_some() { homes.all(|home| home == namespace) } else { has_our_name };
    if is_ours {
        return host.delete(object, found["metadata"]["uid"].as_str().unwrap_or_default()).await;
    }
    host.report.note(format!("{}: {object} is kept, because it serves another installation", host.name()));
    Ok(())
}

async fn has_webhook_server(host: &Client, namespace: &str) -> Result<bool> {
    Ok(host.get::<PartialObject>(&ObjectRef::namespaced::<Service>(namespace, SERVICE)).await?.is_some())
}
