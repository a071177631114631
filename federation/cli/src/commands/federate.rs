//! `federation federate`

use std::{path::PathBuf, time::Duration};

use anyhow::{Context, Result, bail};
use federation_crds::core::{FederatedTypeConfig, FederatedTypeConfigSpec};
use federation_runtime::config::{flags::Switch, input};
use futures::{StreamExt, stream};
use kube::ResourceExt;
use serde_json::Value;

use crate::{
    args::{
        global::{Global, UsageError},
        names::{dns_label, dns_subdomain},
    },
    client::{
        Client, DryRun, ObjectRef, PartialObject, Report,
        discovery::{Discovery, ServedType},
        if_allowed, is_missing, status_code, wait_for,
    },
    fleet::{
        host,
        types::{configs, federated_api::FederatedApi},
    },
    operations::{
        enable,
        federate::{
            contents::{self, Batch},
            draft::Draft,
            files::{Conversion, GroupChoice},
            hooks::Hook,
            placement::PlacementOptions,
        },
    },
    terminal::output::{self, Format},
};

const CREATES_AT_ONCE: usize = 16;
/// How long to retry a create of a new type. With several API servers, one may not yet serve a CRD that another does.
const NEW_TYPE_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
#[allow(clippy::duplicated_attributes, reason = "one function serves two flags")]
pub struct Options {
    /// The type of an object on the host, as for `enable`
    #[arg(value_name = "TYPE", required_unless_present = "filename", requires = "name")]
    type_name: Option<String>,
    /// Its name
    #[arg(value_parser = dns_subdomain)]
    name: Option<String>,
    /// Its namespace [default: the context's, else default]. With -f, that of objects which name none
    #[arg(short, long, value_parser = dns_label)]
    namespace: Option<String>,
    /// Print the federated form of the objects in a file or folder, or - for standard input. Needs no cluster
    #[arg(short, long, value_name = "FILE", conflicts_with = "type_name")]
    filename: Vec<PathBuf>,
    /// With -f, the federated group of all custom kinds, or of those in API_GROUP [default: as `enable` chooses]
    #[arg(long, value_name = "[API_GROUP=]GROUP", value_parser = GroupChoice::parse, conflicts_with = "type_name")]
    federated_group: Vec<GroupChoice>,
    /// Print in this format, and create nothing
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,
    /// Enable the types that are not enabled yet
    #[arg(short = 't', long, switch = false)]
    enable_type: bool,
    /// For a namespace: also federate what people have put in it
    #[arg(short, long, switch = false)]
    contents: bool,
    /// With --contents, types and API groups to leave out
    #[arg(short, long, value_name = "NAMES", value_delimiter = ',')]
    skip_api_resources: Vec<String>,
    #[command(flatten)]
    placement: PlacementOptions,
    #[command(flatten)]
    dry_run: DryRun,
}

pub async fn run(options: Options, global: &Global) -> Result<()> {
    let placement = options.placement.placement();
    let (Some(type_name), Some(name)) = (&options.type_name, &options.name) else {
        return convert_files(&options, &placement);
    };
    if options.enable_type && options.output.is_some() {
        bail!(UsageError("--output changes nothing, so it cannot go with --enable-type: leave one out".into()));
    }
    if !options.contents && !options.skip_api_resources.is_empty() {
        output::note("warning: --skip-api-resources is ignored without --contents");
    }
    let report = Report::unlisted(options.dry_run);
    let host = host::connect(global, &report).await?;
    let (discovery, configs) =
        tokio::join!(Discovery::read(&host), configs::configs(&host, Some(global.system_namespace())));
    let configs = if options.output.is_some() { if_allowed(configs)?.unwrap_or_default() } else { configs? };
    let discovery = discovery?;

    let batches = read_sources(&host, &discovery, type_name, name, global.system_namespace(), &options).await?;
    let requested: Vec<_> = batches.iter().map(|batch| &batch.served.resource).collect();
    let api_for = |served: &ServedType| FederatedApi::default_for(&served.resource, &requested, &configs);
    if options.output.is_none() {
        let missing = missing_types(global.system_namespace(), &configs, &batches, &options)?;
        let mut described = Vec::new();
        for served in missing {
            described.push(enable::describe(&host, &discovery, served, api_for(served)).await?);
        }
        if !described.is_empty() {
            enable::enable(&host, global.system_namespace(), &discovery, &described).await?;
        }
    }
    let mut drafts = Vec::new();
    for Batch { served, objects } in batches {
        let types = match config_for(&configs, &served.resource.qualified_name()) {
            Some(types) => types.clone(),
            None => api_for(served).federate(&served.resource).config.spec,
        };
        for object in objects {
            drafts.push(Draft::new(object, &types, &placement)?);
        }
    }
    match options.output {
        Some(format) => format.print_objects(&drafts.iter().map(Draft::manifest).collect::<Vec<_>>()),
        None => create_all(&host, &drafts).await,
    }
}

fn convert_files(options: &Options, placement: &Value) -> Result<()> {
    if options.enable_type || options.contents || !options.skip_api_resources.is_empty() {
        output::note("warning: --enable-type, --contents and --skip-api-resources are ignored with --filename");
    }
    let conversion =
        Conversion { namespace: options.namespace.as_deref(), groups: &options.federated_group, placement };
    let manifests = conversion.run(input::read_manifests(&options.filename)?)?;
    options.output.unwrap_or(Format::Yaml).print_objects(&manifests)
}

fn config_for<'c>(configs: &'c [FederatedTypeConfig], name: &str) -> Option<&'c FederatedTypeConfigSpec> {
    configs.iter().find(|config| config.name_any() == name).map(|config| &config.spec)
}

/// Reads the objects to federate: the named one first, and then its contents if they are asked for.
async fn read_sources<'c>(
    host: &Client,
    discovery: &'c Discovery,
    type_name: &str,
    name: &str,
    system_namespace: &str,
    options: &Options,
) -> Result<Vec<Batch<'c>>> {
    let served = discovery.find(type_name, None)?;
    if options.contents {
        contents::check_applies_to(&served.resource)?;
    }
    let namespace = options.namespace.as_deref().unwrap_or(host.default_namespace());
    let address = ObjectRef::new(&served.resource, Some(namespace), name);
    let source = host.get::<Value>(&address).await?;
    let source = source.with_context(|| address.not_found())?;
    if let Some(hook) = Hook::of(&source).filter(|hook| !hook.runs_at_install) {
        bail!(
            "{address} is {}, and its copies would be created at once\nIf that is meant, remove the hook's annotation \
             first.",
            hook.description
        );
    }
    let mut batches = vec![Batch { served, objects: vec![source] }];
    if options.contents {
        batches.extend(contents::read(host, discovery, name, system_namespace, &options.skip_api_resources).await?);
    }
    Ok(batches)
}

/// The types that must be enabled first. It is an error if there are any, unless `--enable-type` is given.
fn missing_types<'c>(
    namespace: &str,
    configs: &[FederatedTypeConfig],
    batches: &[Batch<'c>],
    options: &Options,
) -> Result<Vec<&'c ServedType>> {
    let mut missing = Vec::new();
    for Batch { served, .. } in batches {
        let name = served.resource.qualified_name();
        match config_for(configs, &name) {
            None => missing.push(*served),
            Some(types) if types.propagation.is_enabled() => {}
            Some(_) => output::note(format_args!("warning: {name} reach no member until `federation enable {name}`")),
        }
    }
    if !missing.is_empty() && !options.enable_type {
        let names: Vec<_> = missing.iter().map(|served| served.resource.qualified_name()).collect();
        bail!(
            "not enabled in {namespace}, so nothing was created: {}\nPass --enable-type, or run `federation enable` first.",
            names.join(", ")
        );
    }
    Ok(missing)
}

/// Creates the federated objects. One that exists does not stop the others, so that a second run finishes what a first
/// one began.
async fn create_all(host: &Client, drafts: &[Draft]) -> Result<()> {
    let attempt = async |draft| (draft, create(host, draft).await);
    // The first draft may be a namespace's, which must exist before its contents.
    let (first, rest) = drafts.split_at(drafts.len().min(1));
    let rest = stream::iter(rest).map(attempt).buffer_unordered(CREATES_AT_ONCE);
    let mut outcomes = std::pin::pin!(stream::iter(first).then(attempt).chain(rest).enumerate());
    let (total, mut existing) = (drafts.len(), Vec::new());
    while let Some((done, (Draft { address, source_kind, .. }, outcome))) = outcomes.next().await {
        let is_new = match outcome {
            Err(error) if done > 0 => return Err(error.context(format!("stopped after {done} of {total} objects"))),
            outcome => outcome?,
        };
        let progress = if total > 1 { format!(" ({}/{total})", done + 1) } else { String::new() };
        if is_new {
            let name = address.namespace.iter().chain([&address.name]).cloned().collect::<Vec<_>>().join("/");
            let (kind, suffix) = (&address.kind, host.report.dry_run_suffix());
            output::note(format_args!("Successfully created {kind} {name:?} from {source_kind}{progress}{suffix}"));
        } else {
            existing.push(address);
            if total > 1 {
                output::note(format_args!("{address} already exists{progress}"));
            }
        }
    }
    match existing[..] {
        [] => Ok(()),
        [only] if total == 1 => bail!("{only} already exists: edit it, or print a new one with -o yaml and apply that"),
        _ => bail!(
            "{} of {total} federated objects already existed, and are unchanged; none is missing now\nTo replace them, \
             print all with -o yaml and apply that.",
            existing.len()
        ),
    }
}

/// Creates one federated object. Returns false if it exists already.
async fn create(host: &Client, draft: &Draft) -> Result<bool> {
    if host.report.is_dry_run() {
        return Ok(host.get::<PartialObject>(&draft.address).await?.is_none());
    }
    // A new type may come to be served between the 404 and the check of discovery, so any 404 is retried.
    let mut other_cause = None;
    let attempt = async || match host.create(&draft.address, draft.fields.clone()).await {
        Err(error) if status_code(&error) == Some(404) => {
            other_cause = Some(error).filter(|error| !is_missing(error));
            Ok(None)
        }
        Err(error) if status_code(&error) == Some(409) => Ok(Some(false)),
        outcome => outcome.map(|_| Some(true)),
    };
    let created = wait_for(NEW_TYPE_TIMEOUT, attempt).await?;
    if let (None, Some(error)) = (created, other_cause) {
        return Err(error);
    }
    created.with_context(|| {
        let kind = &draft.source_kind;
        format!(
            "cannot create {}, because the host does not serve its type: run `federation enable {kind}`",
            draft.address
        )
    })
}
