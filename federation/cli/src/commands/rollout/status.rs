//! `federation rollout status`

use std::time::Duration;

use anyhow::{Result, bail};
use federation_crds::rollout::{Phase, RolloutPolicy, RolloutPolicyStatus as Status};
use federation_plan::rollout::{
    cannot_record_edits, has_pending_request, is_collecting, reaches_no_member, run_of_undo, selects_nothing,
};
use federation_runtime::{
    config::flags::{Period, Switch},
    controller::conditions::some_of,
};
use kube::ResourceExt;
use tokio::time::{Instant, sleep};

use super::{
    display::ProgressView,
    objects::{self, Unfinished},
    policy::{self, PolicyName, PolicyWithStatus},
};
use crate::{
    args::global::Global,
    client::{Client, ObjectRef, Report, is_transient},
    fleet::host,
    terminal::output::{self, Format},
};

const POLL_PERIOD: Duration = Duration::from_millis(250);
/// How long the host may fail to answer. A rollout may take hours, and a restart of the host's API server does not fail
/// it.
const OUTAGE_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    policy_name: PolicyName,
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

/// The result of one poll of a policy and its objects.
struct Progress {
    policy: RolloutPolicy,
    /// The policy's status, without what it says of a run that an edit or a request has outdated.
    status: Status,
    /// The run that a person's undo has begun or is about to begin.
    undo: Option<i64>,
    /// Whether the status has been about the objects' present generations, at this poll or an earlier one.
    has_caught_up: bool,
    unfinished: Unfinished,
}

pub async fn run(options: Options, global: &Global) -> Result<()> {
    let host = host::connect(global, &Report::default()).await?;
    let object = options.policy_name.on(&host);
    let mut display = ProgressView::default();
    let (started, mut answered) = (Instant::now(), Instant::now());
    let mut progress = Progress::read(&host, &object, None).await?;
    // Only an undo that was asked for before this command began counts as a success.
    let followed_undo = progress.undo;
    loop {
        let Progress { policy, status, .. } = &progress;
        let is_late = options.timeout.filter(|limit| started.elapsed() >= **limit);
        let is_last = has_ended(status) || is_late.is_some() || !options.watch;
        let conclusion = progress.conclude(&object, followed_undo);
        match options.output {
            Some(format) if is_last => format.print(status)?,
            Some(_) => {}
            None if status.phase == Some(Phase::Complete) && conclusion.is_err() => {}
            None => display.show(&policy.spec, status)?,
        }
        conclusion?;
        if let Some(limit) = is_late.filter(|_| !has_ended(status)) {
            bail!("the rollout has not ended after {limit}, and goes on: {}", status.message);
        }
        if is_last {
            if !progress.unfinished.unlisted.is_empty() {
                output::note(format_args!(
                    "warning: you may not list {}, so neither a new edit nor a hold of those is seen",
                    some_of(&progress.unfinished.unlisted)
                ));
            }
            return Ok(());
        }
        sleep(POLL_PERIOD).await;
        match Progress::read(&host, &object, Some(&progress)).await {
            Ok(found) => (progress, answered) = (found, Instant::now()),
            Err(error) if is_transient(&error) && answered.elapsed() < OUTAGE_TIMEOUT => {}
            Err(error) => return Err(error),
        }
    }
}

impl Progress {
    /// Polls once. Right after an edit, the status still describes the previous rollout, which must not pass for the
    /// progress of this one.
    async fn read(host: &Client, object: &ObjectRef, before: Option<&Self>) -> Result<Self> {
        let PolicyWithStatus { policy, mut status } = policy::read(host, object).await?;
        let uid = policy.uid().unwrap_or_default();
        let undo = run_of_undo(policy.annotations(), &uid, &status);
        let (mut has_caught_up, mut unfinished) = (before.is_some_and(|it| it.has_caught_up), Unfinished::default());
        let awaited = if status.observed_generation != policy.metadata.generation {
            Some("waiting for the manager to take in an edit".to_owned())
        } else if cannot_record_edits(&status) {
            // This status will never cover the objects, so there is nothing to wait for.
            None
        } else if is_collecting(&status) {
            Some(status.message.clone())
        } else if has_pending_request(policy.annotations(), &uid, &status) {
            Some("waiting for the manager to act on a request".into())
        } else if (has_ended(&status) || !has_caught_up) && !objects::are_accounted_for(host, &policy, &status).await? {
            Some("waiting for the manager to take in an edit".into())
        } else {
            has_caught_up = true;
            if matches!(status.phase, Some(Phase::Complete | Phase::RolledBack)) && !selects_nothing(&status) {
                unfinished = objects::unfinished(host, &policy, &status).await?;
            }
            let undecided = Some(&unfinished.undecided).filter(|names| !names.is_empty());
            undecided.map(|names| format!("waiting for the status of what has left the policy: {}", some_of(names)))
        };
        if let Some(message) = awaited {
            (status.phase, status.message) = (Some(Phase::Progressing), message);
            (status.stage, status.progress) = (None, None);
            status.clusters.clear();
            status.conditions.clear();
        }
        Ok(Self { policy, status, undo, has_caught_up, unfinished })
    }

    /// Fails if the rollout has ended without bringing the members what was asked for.
    fn conclude(&self, object: &ObjectRef, followed_undo: Option<i64>) -> Result<()> {
        let Self { status, undo, unfinished: Unfinished { held, departed, .. }, .. } = self;
        match status.phase {
            _ if !has_ended(status) => Ok(()),
            Some(Phase::Failed) => bail!("the rollout of {object} has failed"),
            Some(Phase::RolledBack) if undo.is_none() => bail!("the rollout of {object} was rolled back"),
            Some(Phase::RolledBack) if *undo != followed_undo => bail!("the rollout of {object} was undone meanwhile"),
            _ if selects_nothing(status) => bail!(
                "{object} selects no federated object, so it releases nothing: correct its selector or the objects' \
                 labels. `federation holds` lists any copies that are held because their object has left it"
            ),
            _ if !departed.is_empty() => bail!(
                "these have left {object} before every member had their spec, and are held: {}\nRestore their labels \
                 or the selector, or see `federation holds`.",
                some_of(departed)
            ),
            _ if !held.is_empty() => bail!(
                "{object} has no stage left, but copies of these wait for an approval: {}\nSee `federation explain` \
                 and `federation holds`.",
                some_of(held)
            ),
            _ if reaches_no_member(status) => {
                bail!(
                    "{object} releases nothing: {}\n`federation explain` says why a member is not chosen.",
                    status.message
                )
            }
            _ => Ok(()),
        }
    }
}

fn has_ended(status: &Status) -> bool {
    matches!(status.phase, Some(Phase::Complete | Phase::Failed | Phase::RolledBack))
}
