//! Installs or upgrades federation on the host, also over KubeFed.

mod annotations;
mod crds;
mod existing;
mod orphan_policy;
mod webhooks;
mod writes;

use anyhow::{Result, bail};
use federation_crds::{
    core::{FederatedTypeConfig, KubeFedConfig, KubeFedConfigSpec, Scope, Toggle},
    federated::default_types,
    marks::FIELD_MANAGER,
};
use k8s_openapi::api::core::v1::Namespace;
use kube::ResourceExt;
use serde_json::json;

use self::{existing::Existing, writes::Writes};
use super::deploy::{
    manager::{ManagerManifests, ManagerOptions},
    ownership::Installer,
};
use crate::{
    args::names::{dns_label, scope_name},
    client::{Client, ListFilter, ObjectRef, Operation, PartialObject, PlannedWrite},
    fleet::types::configs,
};

/// What the user asks of the KubeFedConfig. Where they ask nothing, an existing one stays as it is.
#[derive(clap::Args, Default)]
pub struct InstallSettings {
    /// Cluster federates every namespace, Namespaced only the system namespace [default: Cluster]
    #[arg(long, value_parser = scope_name)]
    scope: Option<Scope>,
    /// The mark on this federation's copies. Give the old one to rebuild a host [default: chosen by the manager]
    #[arg(long, value_name = "ID", value_parser = dns_label)]
    federation_id: Option<String>,
}

/// Installs, and deploys the manager too if `deployed` is given. Returns who made the installation.
pub async fn install(
    host: &Client,
    namespace: &str,
    settings: &InstallSettings,
    deployed: Option<&ManagerOptions>,
) -> Result<Installer> {
    host.require_supported_version("host").await?;
    let config_ref = configs::settings_ref(namespace);
    let existing = host.get::<KubeFedConfig>(&config_ref).await?;
    if let Some(existing) = &existing {
        check_settings(&existing.spec, settings, namespace)?;
    }

    let scope = existing.as_ref().map_or(settings.scope.unwrap_or_default(), |existing| existing.spec.scope);
    let types = match existing {
        Some(_) => host.select_valid::<FederatedTypeConfig>(namespace, ListFilter::All).await?,
        None => Vec::new(),
    };
    let installer = match &existing {
        Some(config) if Installer::of(&config.metadata, namespace) == Installer::Chart => Installer::Chart,
        Some(config) if !was_created_by_install(config) => Installer::Other,
        _ => Installer::Command,
    };
    let found = Existing {
        host,
        namespace,
        scope,
        types: types.into_iter().map(FederatedTypeConfig::with_defaults).collect(),
        is_installed: existing.is_some(),
        made_by_kubefed: installer == Installer::Other,
    };

    // Every refusal comes before the first write.
    let changes_definitions = crds::may_change(host).await?;
    if !changes_definitions {
        check_scope_rights(&found).await?;
        crds::require_current(&found).await?;
    }
    let mut manifests = None;
    if let Some(options) = deployed {
        let spec = existing.as_ref().map_or_else(|| KubeFedConfigSpec::new(scope), |config| config.spec.clone());
        manifests = Some(ManagerManifests::prepare(host, namespace, &spec, &found.types, options).await?);
    }
    if found.made_by_kubefed {
        annotations::report_dropped(&found).await?;
    }
    // The chart's values say which types its installation has.
    let has_default_types = manifests.is_some() || installer != Installer::Chart;
    let mut configs = if has_default_types { default_type_writes(&found).await? } else { Vec::new() };
    // The KubeFedConfig is written after the types, because the other commands take it for a finished installation.
    configs.push(config_ref.planned(config_operation(existing, scope, settings)));
    let writes = Writes::check(&found, changes_definitions, configs, manifests).await?;

    writes.carry_out(&found).await?;
    Ok(installer)
}

fn config_operation(existing: Option<KubeFedConfig>, scope: Scope, settings: &InstallSettings) -> Operation {
    match (existing, &settings.federation_id) {
        (None, id) => {
            let mut spec = KubeFedConfigSpec::new(scope);
            spec.federation_id.clone_from(id);
            Operation::Create(json!({"spec": spec}))
        }
        (Some(existing), Some(id)) if existing.spec.federation_id.is_none() => {
            // A running manager may be filling in an id of its own.
            let unchanged = json!({"resourceVersion": existing.resource_version()});
            Operation::Merge(json!({"metadata": unchanged, "spec": {"federationID": id}}))
        }
        (Some(_), _) => Operation::Keep,
    }
}

/// Whether `install` created the config. It sets the scope then, and never again.
fn was_created_by_install(config: &KubeFedConfig) -> bool {
    let ours = config.managed_fields().iter().filter(|entry| entry.manager.as_deref() == Some(FIELD_MANAGER));
    ours.filter_map(|entry| entry.fields_v1.as_ref()).any(|fields| fields.0.pointer("/f:spec/f:scope").is_some())
}

async fn default_type_writes(found: &Existing<'_>) -> Result<Vec<PlannedWrite>> {
    let Existing { host, namespace, types, .. } = found;
    let mut writes = Vec::new();
    for mut config in default_types().into_iter().map(|federated| federated.config) {
        let object = configs::config_ref(namespace, &config.name_any());
        // `disable` deletes the config and leaves the objects, which must not start to propagate now.
        if found.is_installed && !types.iter().any(|known| known.name_any() == object.name) {
            config.spec.propagation = Toggle::Disabled;
            host.report.note(format!("{}: {object} is added as Disabled, because it was not enabled", host.name()));
        }
        let exists = host.get::<PartialObject>(&object).await?.is_some();
        writes.push(object.planned(if exists {
            Operation::Keep
        } else {
            Operation::Create(json!({"spec": config.spec}))
        }));
    }
    Ok(writes)
}

/// Fails if these credentials cannot run the scope. It cannot be changed later, so a forgotten flag must not fix it at
/// Cluster.
async fn check_scope_rights(found: &Existing<'_>) -> Result<()> {
    let host = found.host;
    if found.scope == Scope::Cluster && !host.may("list", &ObjectRef::cluster_scoped::<Namespace>("")).await? {
        bail!(
            "context {:?} may not list namespaces, and the scope Cluster spans all of them\nPass --scope Namespaced to \
             federate {} only, or use an administrator's context.",
            host.name(),
            found.namespace
        );
    }
    Ok(())
}

fn check_settings(existing: &KubeFedConfigSpec, settings: &InstallSettings, namespace: &str) -> Result<()> {
    if settings.scope.is_some_and(|scope| scope != existing.scope) {
        bail!(
            "the installation in {namespace} has the scope {}, which cannot be changed\nLeave out --scope, or install \
             into another --kubefed-namespace.",
            existing.scope
        );
    }
    if let (Some(has), Some(asked)) = (&existing.federation_id, &settings.federation_id)
        && has != asked
    {
        bail!(
            "the installation in {namespace} has the federation id {has:?}, which its copies carry\nLeave out \
             --federation-id. To disown those copies, edit spec.federationID of the KubeFedConfig yourself."
        );
    }
    Ok(())
}
