//! `federation uninstall`

mod confirm;
mod plan;

use std::time::Duration;

use anyhow::Result;
use federation_crds::{
    core::KubeFedCluster,
    marks::{ACCOUNT_ANNOTATION, APPROVAL_LABEL, INSTALLATION_LABEL, REVISION_LABEL, TOMBSTONE_LABEL},
};
use federation_manager::owned_objects;
use federation_plan::{guard::APPROVAL_FORMAT, without_copies};
use federation_runtime::config::flags::Switch;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::ResourceExt;

use self::plan::{CrdAction, LeavingType, Uninstall};
use crate::{
    args::global::Global,
    client::{Client, ListFilter, ObjectRef, PartialObject, Report, ReportOptions, if_allowed},
    fleet::{host, types::configs::settings_ref},
    operations::deploy::{manager, ownership::Installer},
    terminal::output,
};

/// How long to wait for the controllers to stop. It is short, since there may be no manager, and a late one deletes no
/// copy either.
const STOP_TIMEOUT: Duration = Duration::from_secs(3);

#[derive(clap::Args)]
pub struct Options {
    /// Delete the federated objects without asking
    #[arg(long, switch = false)]
    yes: bool,
    #[command(flatten)]
    report: ReportOptions,
}

/// Uninstalls. Each object is deleted after those that it names, so that a rerun finds the rest: a type config after
/// its CRD, a KubeFedCluster after its Secret, and the KubeFedConfig after all of those.
pub async fn run(options: Options, global: &Global) -> Result<()> {
    let report = Report::new(&options.report);
    let host = host::connect(global, &report).await?;
    let namespace = global.system_namespace();
    let mut plan = Uninstall::read(&host, namespace).await?;
    let to_delete = plan.federated_objects(&host).await?;
    to_delete.summary().for_each(|line| report.note(line));
    if !to_delete.is_empty() && !options.yes && !report.is_dry_run() {
        if options.report.output.is_some() {
            // The report prints its notes only at the end.
            to_delete.summary().for_each(output::note);
        }
        to_delete.ask(&host)?;
        // The question may have been open for long, and the answer covers only what was shown.
        plan = Uninstall::read(&host, namespace).await?;
        to_delete.check_covers(&plan.federated_objects(&host).await?)?;
    }
    let removal = &plan.removal;
    if let Some(id) = removal.settings.as_ref().and_then(|settings| settings.spec.federation_id.as_deref()) {
        report
            .note(format!("The federation id is {id}. To manage the copies again, install with --federation-id {id}"));
    }

    if !removal.stop(STOP_TIMEOUT).await? {
        report.note("No manager has answered; going on without one.".into());
    }
    let deployed_by = manager::remove(&host, namespace).await?;
    for LeavingType { config, definition } in &plan.leaving {
        let federated = &config.spec.federated_type;
        removal.remove_finalizers(federated).await?;
        match definition {
            CrdAction::Delete => drop(removal.remove_crd(federated).await?),
            CrdAction::Keep(reason) => {
                report.note(format!(
                    "The CRD {} and its objects are kept, because {reason}.",
                    federated.qualified_name()
                ));
            }
            CrdAction::KeepShared => {}
        }
        removal.remove_config(config).await?;
    }
    remove_members(&host, namespace).await?;
    if let Some(settings) = &removal.settings {
        host.delete(&settings_ref(namespace), &settings.uid().unwrap_or_default()).await?;
    }

    remove_managers_objects(&host, namespace).await?;
    // Revisions contain templates, which may be those of Secrets.
    remove_labelled(&host, &ObjectRef::namespaced::<Secret>(namespace, ""), REVISION_LABEL).await?;
    let approvals = format!("{APPROVAL_LABEL}={APPROVAL_FORMAT}");
    remove_labelled(&host, &ObjectRef::namespaced::<ConfigMap>(namespace, ""), &approvals).await?;
    remove_labelled(&host, &ObjectRef::namespaced::<ConfigMap>(namespace, ""), TOMBSTONE_LABEL).await?;

    if let Some(reason) = removal.other_installation() {
        report.note(format!("The common CRDs and their objects are kept, because {reason}."));
    }
    for definition in &plan.other_crds {
        removal.remove_crd(definition).await?;
    }
    let rest = match deployed_by {
        Some(Installer::Command) => "",
        Some(Installer::Chart) => " Remove the manager with `helm uninstall`.",
        Some(Installer::Other) | None => " Stop any manager that still runs.",
    };
    report.finish(&match removal.settings {
        Some(_) => format!("Uninstalled. Every copy stays, and so does the namespace {namespace}.{rest}"),
        None => format!("Nothing is installed in the namespace {namespace}."),
    })
}

/// Deletes the objects that the manager creates for itself, whose names are fixed. The KubeFedConfig must be gone
/// already, or a running manager would create them again.
async fn remove_managers_objects(host: &Client, system_namespace: &str) -> Result<()> {
    for object in owned_objects(system_namespace).into_iter().map(ObjectRef::from) {
        // With rights in one namespace only, the manager has not made a cluster-scoped one either.
        let found = if_allowed(host.get::<PartialObject>(&object).await)?.flatten();
        let is_ours = |found: &PartialObject| found.label(INSTALLATION_LABEL) == Some(system_namespace);
        if let Some(found) = found.filter(is_ours) {
            host.delete(&object, found.uid()).await?;
        }
    }
    Ok(())
}

/// Deletes the objects that match `selector`, and have the type and the namespace of `like`. Copies stay.
async fn remove_labelled(host: &Client, like: &ObjectRef, selector: &str) -> Result<()> {
    let namespace = like.namespace.as_deref().unwrap_or_default();
    let selector = without_copies(selector);
    for found in host.select::<PartialObject>(&like.resource, namespace, ListFilter::Labels(&selector)).await? {
        host.delete(&ObjectRef { name: found.name().into(), ..like.clone() }, found.uid()).await?;
    }
    Ok(())
}

/// Deletes each KubeFedCluster and its Secret. The members themselves are not touched, since their contexts are not
/// known here.
async fn remove_members(host: &Client, namespace: &str) -> Result<()> {
    for member in host.list_valid::<KubeFedCluster>(Some(namespace)).await? {
        let secret = ObjectRef::namespaced::<Secret>(namespace, &member.spec.secret_ref.name);
        if !secret.name.is_empty()
            && let Some(found) = host.get::<PartialObject>(&secret).await?
        {
            match found.annotation(ACCOUNT_ANNOTATION) {
                Some(_) => host.delete(&secret, found.uid()).await?,
                None => host.report.note(format!("{secret} is kept, because `join` did not make it.")),
            }
        }
        let name = member.name_any();
        host.delete(&ObjectRef::namespaced::<KubeFedCluster>(namespace, &name), &member.uid().unwrap_or_default())
            .await?;
        let agent = " and its agent, which goes on repairing its copies until you delete deployment/member-agent";
        let agent = if member.spec.is_pull() { agent } else { "" };
        host.report.note(format!("warning: {name} was not unjoined, so it keeps its account in {namespace}{agent}"));
    }
    Ok(())
}
