//! `federation doctor`

mod bundle;
mod clocks;
mod encryption;
mod etcd;
mod expiry;
mod finding;
mod input;
mod manager;
mod members;
mod objects;
mod stale_fields;
mod types;
mod versions;

use std::{collections::BTreeSet, path::PathBuf, process::ExitCode};

use anyhow::{Result, bail};
use federation_crds::core::KubeFedConfig;
use federation_runtime::{config::kubeconfig::Kubeconfig, controller::conditions::some_of};
use serde_json::json;

use self::{
    finding::{Finding, Severity, findings_of},
    input::CheckInput,
};
use crate::{
    args::global::Global,
    client::{Report, if_allowed},
    fleet::{
        connection::{self, ConnectionOptions},
        copies::{CopyFilter, FleetCopies},
        diff::comparison::Comparer,
        host,
        installation::Installation,
        overview::{Overview, Selection},
        types::configs,
    },
    terminal::{
        output::{self, Format},
        screen,
    },
};

/// The checks that must be made in full for the exit code to be 0.
const ESSENTIAL: [&str; 3] = ["leader", "members", "objects"];

#[derive(clap::Args)]
pub struct Options {
    /// Also write a support archive (.tar.gz), with no template, override or credential in it
    #[arg(long, value_name = "FILE")]
    bundle: Option<PathBuf>,
    #[command(flatten)]
    connection: ConnectionOptions,
    /// Print the findings in this format
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,
}

pub async fn run(options: Options, global: &Global) -> Result<ExitCode> {
    let (kubeconfig, report) = (Kubeconfig::load(global.kubeconfig.as_deref())?, Report::default());
    let host = &host::connect_with(&kubeconfig, global, &report).await?;
    let installation = &Installation::read(host, global.system_namespace()).await?;
    let config =
        if_allowed(host.get::<KubeFedConfig>(&configs::settings_ref(&installation.namespace)).await)?.flatten();
    let clusters = if_allowed(host.list_valid(Some(&installation.namespace)).await)?;
    let input =
        &CheckInput { host, installation, status: config.and_then(|it| it.status).unwrap_or_default(), clusters };

    // The copies are read before the objects, so that the copy of a new object cannot pass for a stray.
    let clusters = input.clusters.as_deref().unwrap_or_default();
    let connections = connection::connect_all(installation, &kubeconfig, &options.connection, clusters).await;
    let copies = &FleetCopies::read(installation, &connections, &installation.types, None, CopyFilter::All).await;
    let selection = Selection { namespace: None, only: None, context_namespace: host.default_namespace().into() };
    let overview = Overview::read(installation, &selection).await;
    let of_objects = |check: fn(&Overview) -> Vec<Finding>| {
        Ok(overview.as_ref().map_or_else(|error| vec![Finding::of_error(error)], check))
    };
    let (crds, rights, leader, webhook, expiry, clocks, types, encryption, versions) = tokio::join!(
        types::crds(input),
        manager::rights(input),
        manager::leader(input),
        manager::webhook(input),
        expiry::check(input),
        clocks::check(input),
        types::type_configs(input),
        encryption::check(input, overview.as_ref().ok()),
        versions::check(input),
    );
    let comparer = Comparer { installation, kubeconfig: &kubeconfig, options: &options.connection };
    let stale_fields = stale_fields::check(&comparer, &connections).await;
    let findings = [
        findings_of("crds", crds, "every CRD is served, with the fields of this release"),
        findings_of("types", types, "every enabled type is being synced"),
        findings_of("rights", rights, "the manager's account has what it needs"),
        findings_of("leader", leader, "a manager leads, and reports no fault"),
        findings_of("webhook", webhook, "the API server reaches it"),
        findings_of("expiry", expiry, "no certificate or token is about to expire"),
        findings_of("clocks", clocks, "the leader and this machine agree with the host's API server"),
        findings_of("encryption", encryption, "the host encrypts FederatedSecrets at rest, or else no Secret either"),
        findings_of("members", members::reachability(input, copies), "every member is ready, and answers"),
        findings_of(
            "served",
            members::served_types(copies, overview.as_ref().ok()),
            "every member serves the types of its objects",
        ),
        findings_of("versions", versions, "the command, the manager, the agents and Kubernetes fit each other"),
        findings_of(
            "strays",
            members::strays(installation, copies, overview.as_ref().ok()),
            "every copy has its federated object",
        ),
        findings_of("copies", stale_fields, "no earlier release has left a field in one"),
        findings_of("deletions", of_objects(objects::stuck_deletions), "none is stuck"),
        findings_of("objects", of_objects(objects::problems), "none has a problem, and nothing is held"),
    ]
    .concat();
    match options.output {
        Some(format) => format.print(&json!({"findings": findings}))?,
        None => screen::show(&finding::lines(&findings))?,
    }
    if let Some(path) = &options.bundle {
        bundle::write(path, input, &findings, overview.as_ref().ok()).await?;
        output::note(format_args!(
            "Wrote {}. It names your clusters and objects, so read it before you share it.",
            path.display()
        ));
    }
    let with = |severity| findings.iter().filter(move |finding| finding.severity == severity);
    if let count @ 1.. = with(Severity::Failure).count() {
        bail!("{count} of the findings must be mended");
    }
    let unmade: BTreeSet<_> = with(Severity::Skipped).map(|it| it.check).filter(|it| ESSENTIAL.contains(it)).collect();
    if unmade.is_empty() {
        return Ok(ExitCode::SUCCESS);
    }
    output::note(format_args!(
        "error: no fault was found, but these checks could not be made in full: {}",
        some_of(unmade)
    ));
    Ok(ExitCode::from(2))
}
