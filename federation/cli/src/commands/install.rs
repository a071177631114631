//! `federation install`

use std::time::Duration;

use anyhow::{Context, Result, bail};
use federation_crds::{
    core::{FederatedTypeConfig, KubeFedConfig, KubeFedConfigSpec, Scope},
    definitions,
    federated::default_types,
};
use k8s_openapi::{
    api::core::v1::Namespace, apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition,
};
use kube::ResourceExt;
use serde_json::json;

use crate::{
    cluster::{Cluster, wait_for},
    host::CONTEXT_FLAG,
    kubeconfig::Kubeconfig,
    object::ObjectRef,
    options::{Global, UsageError, dns_label},
    output::inert,
    report::{Action, Report, ReportOptions},
};

const ESTABLISH_LIMIT: Duration = Duration::from_secs(60);

#[derive(clap::Args)]
pub struct Options {
    /// Leave out the manager's own Deployment; you run `federation manager` yourself
    #[arg(long)]
    no_workload: bool,
    #[command(flatten)]
    settings: Settings,
    #[command(flatten)]
    report: ReportOptions,
}

/// What the user asks of the KubeFedConfig. Where they ask nothing, an existing one stays as it is.
#[derive(clap::Args, Default)]
pub struct Settings {
    /// Cluster federates every namespace, Namespaced only the system namespace [default: Cluster]
    #[arg(long, value_parser = scope)]
    scope: Option<Scope>,
    /// The mark on this federation's copies. Give the old one to rebuild a host [default: chosen by the manager]
    #[arg(long, value_name = "ID", value_parser = dns_label)]
    federation_id: Option<String>,
}

pub async fn run(options: Options, global: &Global) -> Result<()> {
    if !options.no_workload {
        bail!(UsageError(
            "deploying the manager into the cluster is not available yet: pass --no-workload, then run `federation \
             manager` yourself"
                .into()
        ));
    }
    let report = Report::new(&options.report);
    let kubeconfig = Kubeconfig::load(global.kubeconfig.as_deref())?;
    let context = kubeconfig.context(global.host_cluster_context.as_deref(), CONTEXT_FLAG)?;
    let host = Cluster::connect(context, &report).await?;
    install(&host, global.system_namespace(), &options.settings).await?;
    report.finish("Installed. Next, run `federation manager`, and `federation join NAME` for each member.")
}

pub async fn install(host: &Cluster<'_>, namespace: &str, settings: &Settings) -> Result<()> {
    let config_ref = ObjectRef::namespaced::<KubeFedConfig>(namespace, KubeFedConfig::NAME);
    let existing = host.get::<KubeFedConfig>(&config_ref).await?;
    if let Some(existing) = &existing {
        refuse_contradictions(&existing.spec, settings, namespace)?;
    }

    apply_definitions(host).await?;
    host.create_if_absent(&ObjectRef::cluster_scoped::<Namespace>(namespace), json!({})).await?;
    for federated in default_types() {
        let config = ObjectRef::namespaced::<FederatedTypeConfig>(namespace, &federated.config.name_any());
        host.create_if_absent(&config, json!({"spec": federated.config.spec})).await?;
    }

    // Last, because the other commands take the KubeFedConfig for a finished installation.
    match (existing, &settings.federation_id) {
        (None, id) => {
            let mut spec = KubeFedConfigSpec::new(settings.scope.unwrap_or_default());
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
    Ok(())
}

fn refuse_contradictions(existing: &KubeFedConfigSpec, settings: &Settings, namespace: &str) -> Result<()> {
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

async fn apply_definitions(host: &Cluster<'_>) -> Result<()> {
    let mut applied = Vec::new();
    for definition in definitions() {
        let object = ObjectRef::cluster_scoped::<CustomResourceDefinition>(&definition.name_any());
        host.apply(&object, json!(definition)).await?;
        applied.push(object);
    }
    if !host.report.is_dry_run() {
        for object in &applied {
            wait_for(ESTABLISH_LIMIT, async || Ok(is_established(host, object).await?.then_some(())))
                .await?
                .with_context(|| format!("{object} is not served after {ESTABLISH_LIMIT:?}: look at its status"))?;
        }
    }
    Ok(())
}

async fn is_established(host: &Cluster<'_>, object: &ObjectRef) -> Result<bool> {
    let definition = host.get::<CustomResourceDefinition>(object).await?;
    let conditions = definition.and_then(|definition| definition.status?.conditions).unwrap_or_default();
    let find = |type_, status| conditions.iter().find(|found| found.type_ == type_ && found.status == status);
    if let Some(refusal) = find("NamesAccepted", "False") {
        let cause = inert(refusal.message.as_deref().unwrap_or_default());
        bail!("the host refuses the names of {object}: {cause}\nRemove the CRD that has them, and install again.");
    }
    Ok(find("Established", "True").is_some())
}

fn scope(text: &str) -> Result<Scope, &'static str> {
    let known = [Scope::Cluster, Scope::Namespaced];
    known.into_iter().find(|scope| scope.to_string().eq_ignore_ascii_case(text)).ok_or("use Cluster or Namespaced")
}
