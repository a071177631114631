//! `federation enable`

use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, bail};
use federation_crds::{
    core::ApiResource,
    federated::{DEFAULT_GROUP, FederatedType},
};
use federation_runtime::config::input::{self, Document, Origin};
use serde::Deserialize;
use serde_json::json;

use crate::{
    args::{
        global::Global,
        names::{dns_label, dotted_group},
    },
    client::{DryRun, PartialObject, Report, discovery::Discovery, if_allowed},
    fleet::{
        host,
        types::{configs::visible_configs, custom, federated_api::FederatedApi},
    },
    operations::enable,
    terminal::output::{self, Format},
};

#[derive(clap::Args)]
pub struct Options {
    /// A type that the host serves: its plural, singular, kind or short name, with `.GROUP` if need be
    #[arg(value_name = "NAME", required_unless_present_any = ["filename", "crd"], conflicts_with = "filename")]
    names: Vec<String>,
    /// A custom type whose CRD the host need not have, such as widgets.example.com/v1/Widget/Namespaced
    #[arg(long, value_name = custom::FORM, value_parser = custom::parse, conflicts_with = "filename")]
    crd: Vec<ApiResource>,
    /// The version of the type [default: the host's preferred one]
    #[arg(long)]
    version: Option<String>,
    /// The API group of the federated type [default: as enabled before, else types.kubefed.io if the kind is free there]
    #[arg(long, value_name = "GROUP", value_parser = dotted_group)]
    federated_group: Option<String>,
    /// The API version of the federated type [default: as enabled before, else v1beta1]
    #[arg(long, value_name = "VERSION", value_parser = dns_label)]
    federated_version: Option<String>,
    /// A file or folder of EnableTypeDirectives, or - for standard input
    #[arg(short, long, value_name = "FILE")]
    filename: Vec<PathBuf>,
    /// Print the FederatedTypeConfig and the CRD in this format, and change nothing
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,
    #[command(flatten)]
    dry_run: DryRun,
}

/// One type to enable, from an argument or an EnableTypeDirective.
struct TypeRequest {
    name: String,
    version: Option<String>,
    federated_group: Option<String>,
    federated_version: Option<String>,
    origin: Option<Origin>,
    /// The type as `--crd` describes it.
    custom: Option<ApiResource>,
}

#[derive(Deserialize)]
struct Directive {
    #[serde(flatten)]
    partial: PartialObject,
    spec: Option<DirectiveSpec>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct DirectiveSpec {
    target_version: Option<String>,
    federated_group: Option<String>,
    federated_version: Option<String>,
}

pub async fn run(options: Options, global: &Global) -> Result<()> {
    let requests = type_requests(&options)?;
    let report = Report::unlisted(options.dry_run);
    let host = host::connect(global, &report).await?;
    let discovery = Discovery::read(&host).await?;
    let find =
        |request: &TypeRequest| match (discovery.find(&request.name, request.version.as_deref()), &request.origin) {
            (target, Some(origin)) => target.with_context(|| origin.to_string()),
            (target, None) => target,
        };
    let target_of = |request: &TypeRequest| match (find(request), &request.custom) {
        (Ok(served), _) => Ok((served.resource.clone(), Some(served))),
        (Err(_), Some(custom)) => Ok((custom.clone(), None)),
        (Err(error), None) => Err(error),
    };
    let targets = requests.iter().map(target_of).collect::<Result<Vec<_>>>()?;
    let requested: Vec<_> = targets.iter().map(|(target, _)| target).collect();
    // With `--output` the command only prints, so it must work without the right to list type configs.
    let enabled = if_allowed(visible_configs(&host, global.system_namespace()).await)?.unwrap_or_default();
    let mut types = Vec::<FederatedType>::new();
    for (TypeRequest { name, federated_group, federated_version, .. }, (target, served)) in
        requests.into_iter().zip(&targets)
    {
        let default = FederatedApi::default_for(target, &requested, &enabled);
        if federated_group.is_none() && default.group != DEFAULT_GROUP {
            output::note(format_args!(
                "{name} is federated in the group {}. For `federate -f`, that is --federated-group {}={0}",
                default.group, target.group
            ));
        }
        let api = FederatedApi {
            group: federated_group.unwrap_or(default.group),
            version: federated_version.unwrap_or(default.version),
        };
        let described = match served {
            Some(served) => enable::describe(&host, &discovery, served, api).await?,
            // With no schema to ask, `retainReplicas` is offered in case the type has replicas.
            None => api.federate(target).with_replicas(),
        };
        match types.iter().find(|earlier| earlier.config.metadata.name == described.config.metadata.name) {
            None => types.push(described),
            Some(earlier) if *earlier == described => {}
            Some(_) => bail!("{name} is asked for twice, with different settings: keep one"),
        }
    }
    match options.output {
        Some(format) => {
            let objects = types.iter().flat_map(|described| [json!(described.config), enable::definition(described)]);
            format.print_objects(&objects.collect::<Vec<_>>())
        }
        None => enable::enable(&host, global.system_namespace(), &discovery, &types).await,
    }
}

fn type_requests(options: &Options) -> Result<Vec<TypeRequest>> {
    if !options.filename.is_empty() {
        let Options { version, federated_group, federated_version, .. } = options;
        if version.is_some() || federated_group.is_some() || federated_version.is_some() {
            output::note("warning: --version, --federated-group and --federated-version are ignored with --filename");
        }
        return input::read_objects(&options.filename)?.iter().map(read_directive).collect();
    }
    let request = |name: &String| TypeRequest {
        name: name.clone(),
        version: options.version.clone().filter(|version| !version.is_empty()),
        federated_group: options.federated_group.clone(),
        federated_version: options.federated_version.clone(),
        origin: None,
        custom: None,
    };
    let custom = |type_: &ApiResource| TypeRequest {
        version: Some(type_.version.clone()),
        custom: Some(type_.clone()),
        ..request(&type_.qualified_name())
    };
    Ok(options.names.iter().map(request).chain(options.crd.iter().map(custom)).collect())
}

fn read_directive(document: &Document) -> Result<TypeRequest> {
    let origin = &document.origin;
    if document.value["kind"] != "EnableTypeDirective" {
        bail!("{origin}: the kind must be EnableTypeDirective. To enable a CRD's type, give its name in place of -f");
    }
    let Directive { partial, spec } = document.decode()?;
    let spec = spec.unwrap_or_default();
    let stated = |field: Option<String>| field.filter(|text| !text.is_empty());
    let federated_group = stated(spec.federated_group)
        .as_deref()
        .map(dotted_group)
        .transpose()
        .map_err(|remedy| anyhow!("{origin}: for spec.federatedGroup, {remedy}"))?;
    let federated_version = stated(spec.federated_version)
        .as_deref()
        .map(dns_label)
        .transpose()
        .map_err(|remedy| anyhow!("{origin}: for spec.federatedVersion, {remedy}"))?;
    Ok(TypeRequest {
        name: partial.name().to_owned(),
        version: stated(spec.target_version),
        federated_group,
        federated_version,
        origin: Some(origin.clone()),
        custom: None,
    })
}
