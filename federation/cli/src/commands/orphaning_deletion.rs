//! `federation orphaning-deletion`

use anyhow::{Context, Result};
use federation_crds::marks::ORPHAN_ANNOTATION;
use serde_json::json;

use crate::{
    args::{
        global::Global,
        names::{dns_label, dns_subdomain},
    },
    client::{DryRun, ObjectRef, PartialObject, Report, discovery::Discovery},
    fleet::host,
    terminal::output,
};

#[derive(clap::Args)]
pub struct Options {
    action: Action,
    /// The federated type, such as federateddeployment or fdeploy
    #[arg(value_name = "TYPE")]
    type_name: String,
    /// The name of the federated object
    #[arg(value_parser = dns_subdomain)]
    name: String,
    /// Its namespace [default: the context's, else default]
    #[arg(short, long, value_parser = dns_label)]
    namespace: Option<String>,
    #[command(flatten)]
    dry_run: DryRun,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Action {
    /// Keep the copies when the object is deleted
    Enable,
    /// Delete the copies with the object
    Disable,
    /// Print Enabled or Disabled
    Status,
}

pub async fn run(options: Options, global: &Global) -> Result<()> {
    let report = Report::unlisted(options.dry_run);
    let host = host::connect(global, &report).await?;
    let discovery = Discovery::read(&host).await?;
    let resource = &discovery.find(&options.type_name, None)?.resource;
    if !resource.kind.starts_with("Federated") {
        output::print(format_args!(
            "Warning: {0} may not be a federated type. Did you mean Federated{0}?",
            resource.kind
        ))?;
    }
    let namespace = options.namespace.as_deref().unwrap_or(host.default_namespace());
    let object = ObjectRef::new(resource, Some(namespace), &options.name);
    let found = host.get::<PartialObject>(&object).await?;
    let found = found.with_context(|| object.not_found())?;
    let current = found.annotation(ORPHAN_ANNOTATION);
    let wanted = match options.action {
        Action::Status => {
            return output::print(if federation_crds::marks::is_set(current) { "Enabled" } else { "Disabled" });
        }
        Action::Enable => Some("true"),
        Action::Disable => None,
    };
    if current != wanted {
        host.merge_unreported(&object, json!({"metadata": {"annotations": {ORPHAN_ANNOTATION: wanted}}})).await?;
    }
    Ok(())
}
