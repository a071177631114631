//! `federation rollout status`

use std::time::Duration;

use anyhow::{Result, bail};
use federation_crds::rollout::{Phase, RolloutPolicy, RolloutPolicyStatus as Status, SelectedType};
use federation_plan::{
    Selector,
    rollout::{fingerprint, is_jammed, selects_nothing},
};
use federation_runtime::flags::{Period, Switch};
use futures::future::try_join_all;
use kube::{api::ListParams, core::ApiResource};
use tokio::time::{Instant, sleep};

use super::{
    display::Display,
    policy::{self, Named},
};
use crate::{
    cluster::{Cluster, Head, if_allowed, is_missing, is_passing},
    host,
    object::ObjectRef,
    options::Global,
    output::Format,
    report::Report,
};

const POLL_PERIOD: Duration = Duration::from_millis(250);
/// A rollout may take hours, and a restart of the host's API server is not its failure.
const OUTAGE_LIMIT: Duration = Duration::from_secs(60);

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    named: Named,
    /// Follow until the rollout ends. With --watch=false, show how it stands now
    #[arg(short, long, switch = true)]
    watch: bool,
    /// Fail if the rollout has not ended after this long [default: no limit]
    #[arg(long, value_name = "DURATION", value_parser = Period::positive)]
    timeout: Option<Period>,
    /// Print only the last status, in this format
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,
}

pub async fn run(options: Options, global: &Global) -> Result<()> {
    let report = Report::default();
    let host = host::connect(global, &report).await?;
    let object = options.named.on(&host);
    let mut display = Display::default();
    let (started, mut answered) = (Instant::now(), Instant::now());
    let (mut policy, mut status) = look(&host, &object).await?;
    loop {
        let has_ended = has_ended(&status);
        let is_late = options.timeout.filter(|limit| started.elapsed() >= **limit);
        let is_last = has_ended || is_late.is_some() || !options.watch;
        match options.output {
            Some(format) if is_last => format.print(&status)?,
            Some(_) => {}
            None if selects_nothing(&status) => {}
            None => display.show(&policy.spec, &status)?,
        }
        match (status.phase, is_late) {
            (Some(Phase::Failed), _) => bail!("the rollout of {object} has failed"),
            (Some(Phase::RolledBack), _) => bail!("the rollout of {object} was rolled back"),
            _ if selects_nothing(&status) => bail!(
                "{object} selects no federated object, so it releases nothing: correct its selector or the objects' \
                 labels. `federation holds` lists any copies that are held because their object has left it"
            ),
            (_, Some(limit)) if !has_ended => {
                bail!("the rollout has not ended after {limit}, and goes on: {}", status.message)
            }
            _ if is_last => return Ok(()),
            _ => sleep(POLL_PERIOD).await,
        }
        match look(&host, &object).await {
            Ok(found) => ((policy, status), answered) = (found, Instant::now()),
            Err(error) if is_passing(&error) && answered.elapsed() < OUTAGE_LIMIT => {}
            Err(error) => return Err(error),
        }
    }
}

/// Right after an edit, status still tells how the rollout before it ended. That must not pass for this one's end.
async fn look(host: &Cluster<'_>, object: &ObjectRef) -> Result<(RolloutPolicy, Status)> {
    let (policy, mut status) = policy::read(host, object).await?;
    // A status that is jammed never comes to account for the objects.
    let claims_an_end = has_ended(&status) && !is_jammed(&status);
    if status.observed_generation != policy.metadata.generation
        || (claims_an_end && !accounts_for_objects(host, &policy, &status).await?)
    {
        (status.phase, status.message) =
            (Some(Phase::Progressing), "waiting for the manager to take in an edit".into());
    }
    Ok((policy, status))
}

fn has_ended(status: &Status) -> bool {
    matches!(status.phase, Some(Phase::Complete | Phase::Failed | Phase::RolledBack))
}

async fn accounts_for_objects(host: &Cluster<'_>, policy: &RolloutPolicy, status: &Status) -> Result<bool> {
    let Some(Ok(selector)) = policy.spec.selector.as_ref().map(Selector::parse) else { return Ok(true) };
    let (which, namespace) =
        (ListParams::default().labels(&selector.to_string()), policy.metadata.namespace.as_deref());
    let agrees = async |SelectedType { api_version, resource, digest, .. }: &SelectedType| {
        let (group, version) = api_version.split_once('/').unwrap_or_default();
        let resource = ApiResource {
            group: group.into(),
            version: version.into(),
            api_version: api_version.clone(),
            kind: String::new(),
            plural: resource.clone(),
        };
        let heads = match host.list_heads(&resource, namespace.unwrap_or_default(), &which).await {
            Err(error) if is_missing(&error) => Ok(Vec::new()),
            outcome => outcome,
        };
        // Whoever may not list a type has hardly just edited it.
        anyhow::Ok(if_allowed(heads)?.is_none_or(|heads: Vec<Head>| {
            let living = heads.iter().filter(|head| head.metadata.deletion_timestamp.is_none());
            fingerprint(living.map(|head| (head.uid(), head.metadata.generation.unwrap_or_default()))) == *digest
        }))
    };
    Ok(!try_join_all(status.selected.iter().map(agrees)).await?.contains(&false))
}
