//! `federation disable`

use std::time::Duration;

use anyhow::{Result, bail};
use federation_crds::{
    core::ApiResource,
    federated::{DEFAULT_GROUP, default_types},
    marks::TARGET_TYPE_ANNOTATION,
};
use federation_runtime::config::flags::Switch;
use kube::ResourceExt;

use crate::{
    args::{global::Global, names::dotted_group},
    client::{Client, DryRun, PartialObject, Report, discovery::Discovery, resource_of},
    fleet::{
        host,
        types::{configs::crd_ref, federated_api::own_group},
    },
    operations::disable::TypeRemoval,
    terminal::output::inert,
};

const STOP_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
#[allow(clippy::duplicated_attributes, reason = "one function serves two flags")]
pub struct Options {
    /// The type, as for `enable`, or the name of its FederatedTypeConfig
    name: String,
    /// Also delete the CRD of the federated type
    #[arg(long, switch = false)]
    delete_crd: bool,
    /// Go on if the manager does not answer and, with --delete-crd, if federated objects exist: they are deleted
    #[arg(long, switch = false)]
    force: bool,
    /// The version in which to look NAME up
    #[arg(long, requires = "delete_crd")]
    version: Option<String>,
    /// The group of the CRD, if the FederatedTypeConfig is gone [default: the one that `enable` chooses]
    #[arg(long, value_name = "GROUP", value_parser = dotted_group, requires = "delete_crd")]
    federated_group: Option<String>,
    #[command(flatten)]
    dry_run: DryRun,
}

pub async fn run(options: Options, global: &Global) -> Result<()> {
    let report = Report::unlisted(options.dry_run);
    let host = host::connect(global, &report).await?;
    let discovery = Discovery::read(&host).await?;
    // The config of a type that the host no longer serves must still be removable.
    let name = match discovery.find(&options.name, options.version.as_deref()) {
        Ok(served) => served.resource.qualified_name(),
        Err(_) if options.name.contains('.') => options.name.to_lowercase(),
        Err(error) => return Err(error),
    };
    let full_name = format!("{}/{name}", global.system_namespace());
    let removal = TypeRemoval::read(&host, global.system_namespace(), |config| config == name).await?;
    let config = removal.leaving.first();
    let federated = match config {
        Some(config) => Some(config.spec.federated_type.clone()),
        None => {
            report.say(format_args!("FederatedTypeConfig {full_name:?} does not exist"))?;
            left_behind(&host, &discovery, &name, &options).await?
        }
    };
    let Some(federated) = federated else { return Ok(()) };
    if options.delete_crd {
        check_deletable(&host, &removal, &federated, &options).await?;
    }

    if config.is_some() {
        if !removal.stop(STOP_TIMEOUT).await? && !options.force {
            bail!(
                "propagation of {name} is now Disabled, but the manager has not confirmed that within \
                 {STOP_TIMEOUT:?}\nStart the manager and run the command again, or pass --force."
            );
        }
        report.say(format_args!("Disabled propagation for FederatedTypeConfig {full_name:?}"))?;
        removal.remove_finalizers(&federated).await?;
    }
    if options.delete_crd && removal.remove_crd(&federated).await? {
        report.say(format_args!("customresourcedefinition {:?} deleted", federated.qualified_name()))?;
    }
    if let Some(config) = config {
        removal.remove_config(config).await?;
        report.say(format_args!("federatedtypeconfig {full_name:?} deleted"))?;
    }
    Ok(())
}

/// Finds the federated type whose CRD is to be deleted, when no config names it any more.
async fn left_behind(
    host: &Client,
    discovery: &Discovery,
    name: &str,
    options: &Options,
) -> Result<Option<ApiResource>> {
    if !options.delete_crd {
        return Ok(None);
    }
    let (plural, target_group) = name.split_once('.').unwrap_or((name, ""));
    let in_group = |group: &str| format!("federated{plural}.{group}");
    let in_own_group = in_group(&own_group(target_group));
    let definition = match &options.federated_group {
        Some(group) => in_group(group),
        None if discovery.find(&in_own_group, None).is_ok() => in_own_group,
        None => in_group(DEFAULT_GROUP),
    };
    let Some(found) = host.get::<PartialObject>(&crd_ref(&definition)).await? else {
        return host.report.say(format_args!("customresourcedefinition {definition:?} does not exist")).map(|()| None);
    };
    let mut defaults = default_types().into_iter().map(|default| default.config);
    let default = defaults.find(|config| config.spec.federated_type.qualified_name() == definition);
    let target = found.annotation(TARGET_TYPE_ANNOTATION).map(inert).or(default.map(|config| config.name_any()));
    if let Some(other) = target.filter(|target| target != name) {
        bail!("the CRD {definition} belongs to {other}\nName the group of this type's CRD with --federated-group.");
    }
    Ok(Some(discovery.find(&definition, None)?.resource.clone()))
}

async fn check_deletable(
    host: &Client,
    removal: &TypeRemoval<'_>,
    federated: &ApiResource,
    options: &Options,
) -> Result<()> {
    let name = federated.qualified_name();
    if let Some(reason) = removal.reason_to_keep(federated).await? {
        bail!("the CRD {name} cannot be deleted, because {reason}\nLeave out --delete-crd.");
    }
    let count = host.list::<PartialObject>(&resource_of(federated), None).await?.len();
    if count > 0 && !options.force {
        bail!(
            "the CRD {name} still has objects ({count}), so nothing was changed\nPass --force to delete them with it. \
             Their copies stay in the members."
        );
    }
    Ok(())
}
