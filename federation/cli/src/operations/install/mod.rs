//! Installs or upgrades federation on the host, also over KubeFed.

mod annotations;
mod crds;
mod existing;
mod orphan_policy;
mod webhooks;

use anyhow::{Result, bail};
use federation_crds::{
    core::{FederatedTypeConfig, KubeFedConfig, KubeFedConfigSpec, Scope, Toggle},
    federated::default_types,
    marks::FIELD_MANAGER,
};
use k8s_openapi::api::core::v1::Namespace;
use kube::ResourceExt;
use serde_json::json;

use self::existing::Existing;
use super::deploy::{
    manager::{Plan, Shape},
    options::DeployOptions,
    ownership::Maker,
};
use crate::{
    args::names::{dns_label, scope_name},
    client::{Action, Client, ListFilter, ObjectRef},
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

/// Deploys the manager too, if told how. Returns who made the installation.
pub async fn install(
    host: &Client,
    namespace: &str,
    settings: &InstallSettings,
    deployed: Option<(&DeployOptions, &Shape)>,
) -> Result<Maker> {
    let config_ref = configs::settings_ref(namespace);
    let existing = host.get::<KubeFedConfig>(&config_ref).await?;
    if let Some(existing) = &existing {
        refuse_contradictions(&existing.spec, settings, namespace)?;
    }

    let scope = existing.as_ref().map_or(settings.scope.unwrap_or_default(), |existing| existing.spec.scope);
    let types = match existing {
        Some(_) => host.select_valid::<FederatedTypeConfig>(namespace, ListFilter::All).await?,
        None => Vec::new(),
    };
    let maker = match &existing {
        Some(config) if Maker::of(&config.metadata, namespace) == Maker::Chart => Maker::Chart,
        Some(config) if !is_our_work(config) => Maker::Stranger,
        _ => Maker::Command,
    };
    let installation = Existing {
        host,
        namespace,
        scope,
        types: types.into_iter().map(FederatedTypeConfig::with_defaults).collect(),
        made_by_kubefed: maker == Maker::Stranger,
    };

    // Every refusal comes before the first write.
    let changes_definitions = crds::may_change(host).await?;
    if !changes_definitions {
        refuse_scope_beyond_rights(&installation).await?;
        crds::require_current(&installation).await?;
    }
    let mut plan = None;
    if let Some(how) = deployed {
        let spec = existing.as_ref().map_or_else(|| KubeFedConfigSpec::new(scope), |config| config.spec.clone());
        plan = Some(Plan::make(host, namespace, (&spec, &installation.types), how).await?);
    }
    if installation.made_by_kubefed {
        annotations::announce(&installation).await?;
    }
    webhooks::remove(&installation).await?;
    if changes_definitions {
        crds::apply(&installation).await?;
    }
    host.create_if_absent(&ObjectRef::cluster_scoped::<Namespace>(namespace), json!({})).await?;
    orphan_policy::apply(&installation).await?;
    // The chart's values say which types its installation has.
    if plan.is_some() || maker != Maker::Chart {
        add_default_types(&installation, existing.is_some()).await?;
    }

    // After the types, because the other commands take the KubeFedConfig for a finished installation.
    match (existing, &settings.federation_id) {
        (None, id) => {
            let mut spec = KubeFedConfigSpec::new(scope);
            spec.federation_id.clone_from(id);
            host.create(&config_ref, json!({"spec": spec})).await?;
        }
        (Some(existing), Some(id)) if existing.spec.federation_id.is_none() => {
            // A running manager may be filling in an id of its own.
            let unchanged = json!({"resourceVersion": existing.resource_version()});
            host.merge(&config_ref, json!({"metadata": unchanged, "spec": {"federationID": id}})).await?;
        }
        (Some(_), _) => host.report.record(host.name(), &config_ref, Action::Unchanged),
    }
    if let Some((plan, (options, _))) = plan.zip(deployed) {
        plan.carry_out(host, options).await?;
    }
    Ok(maker)
}

/// Whether `install` created the config. We set its scope then, and never again.
fn is_our_work(config: &KubeFedConfig) -> bool {
    let ours = config.managed_fields().iter().filter(|entry| entry.manager.as_deref() == Some(FIELD_MANAGER));
    ours.filter_map(|entry| entry.fields_v1.as_ref()).any(|fields| fields.0.pointer("/f:spec/f:scope").is_some())
}

async fn add_default_types(installation: &Existing<'_>, was_installed: bool) -> Result<()> {
    let Existing { host, namespace, types, .. } = installation;
    for mut config in default_types().into_iter().map(|federated| federated.config) {
        let object = configs::config_ref(namespace, &config.name_any());
        // `disable` deletes the config and leaves the objects, which must not start to propagate now.
        if was_installed && !types.iter().any(|known| known.name_any() == object.name) {
            config.spec.propagation = Toggle::Disabled;
            host.report.note(format!("{}: {object} is added as Disabled, because it was not enabled", host.name()));
        }
        host.create_if_absent(&object, json!({"spec": config.spec})).await?;
    }
    Ok(())
}

/// The scope cannot be changed later, so a forgotten flag must not fix it at one that these credentials cannot run.
async fn refuse_scope_beyond_rights(installation: &Existing<'_>) -> Result<()> {
    let host = installation.host;
    if installation.scope == Scope::Cluster && !host.may("list", &ObjectRef::cluster_scoped::<Namespace>("")).await? {
        bail!(
            "context {:?} may not list namespaces, and the scope Cluster spans all of them\nPass --scope Namespaced to \
             federate {} only, or use an administrator's context.",
            host.name(),
            installation.namespace
        );
    }
    Ok(())
}

fn refuse_contradictions(existing: &KubeFedConfigSpec, settings: &InstallSettings, namespace: &str) -> Result<()> {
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
