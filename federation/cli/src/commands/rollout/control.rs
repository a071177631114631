//! `federation rollout promote`, `pause`, `resume` and `undo`: each sets one annotation, and waits until the manager
//! has acted on it.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use federation_crds::{
    marks::{PAUSED_ANNOTATION, PROMOTE_ANNOTATION, RETRY_ANNOTATION, UNDO_ANNOTATION},
    rollout::{Phase, RolloutPolicy, RolloutPolicyStatus as Status},
};
use federation_plan::rollout::{Requests, address, previous_good, promotion};
use kube::ResourceExt;
use serde_json::json;

use super::policy::{self, PolicyName, PolicyWithStatus};
use crate::{
    args::global::Global,
    client::{Action, Report, ReportOptions, wait_for},
    fleet::host,
};

/// How long to wait for the manager to act. It is long enough for another manager to take over.
const MANAGER_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    policy_name: PolicyName,
    #[command(flatten)]
    report: ReportOptions,
}

#[derive(Clone, Copy)]
pub enum Verb {
    Promote,
    Pause,
    Resume,
    Undo(Option<i64>),
}

struct Request {
    annotation: &'static str,
    value: Option<String>,
    effect: Effect,
    summary: String,
}

/// What shows in status once the manager has acted.
enum Effect {
    /// There is nothing to wait for: the manager's next write is conditional on a version of the policy that has the
    /// annotation.
    None,
    LeavesPhase(Phase),
    NewRun {
        revision: i64,
    },
}

pub async fn run(verb: Verb, options: Options, global: &Global) -> Result<()> {
    let report = Report::new(&options.report);
    let host = host::connect(global, &report).await?;
    let object = options.policy_name.on(&host);
    let PolicyWithStatus { policy, status: before } = policy::read(&host, &object).await?;
    let Request { annotation, value, effect, summary } = request(verb, &policy, &before)?;
    let is_change = policy.annotations().get(annotation) != value.as_ref();
    host.merge_unreported(&object, json!({"metadata": {"annotations": {annotation: value}}})).await?;
    report.record(host.name(), &object, if is_change { Action::Configured } else { Action::Unchanged });
    if !report.is_dry_run() {
        let has_acted = |now: &Status| match effect {
            Effect::None => true,
            Effect::LeavesPhase(phase) => {
                (now.phase, now.run, &now.stage, &now.open_stages)
                    != (Some(phase), before.run, &before.stage, &before.open_stages)
            }
            Effect::NewRun { .. } => now.run != before.run,
        };
        let after =
            wait_for(MANAGER_TIMEOUT, async || Ok(Some(policy::read(&host, &object).await?.status).filter(has_acted)));
        let after = after.await?.context("no manager has answered; the request stands, and the next one acts on it")?;
        if let Effect::NewRun { revision } = effect
            && after.latest_revision != before.latest_revision
        {
            bail!(
                "a new edit has begun revision {} in place of {revision}; look at it, and ask again",
                after.latest_revision
            );
        }
    }
    if report.is_dry_run() {
        report.note(summary.clone());
    }
    report.finish(&summary)
}

fn request(verb: Verb, policy: &RolloutPolicy, status: &Status) -> Result<Request> {
    let uid = policy.uid().unwrap_or_default();
    let is_paused = Requests::read(policy.annotations(), &uid, status.run).paused;
    let to_this_run = |target: &str| Some(address(&uid, status.run, target));
    let state = if status.message.is_empty() { "no manager has seen the policy yet" } else { &status.message };
    Ok(match verb {
        Verb::Promote => {
            let stage = status.stage.as_deref().filter(|_| status.phase == Some(Phase::AwaitingApproval));
            let stage = stage.with_context(|| format!("no stage waits for approval: {state}"))?;
            let summary = match status.open_stages.iter().any(|open| open == stage) {
                true => format!("Revision {} goes on, although stage {stage} has not proven it.", status.revision),
                false => format!("Stage {stage} gets revision {}.", status.revision),
            };
            let value = to_this_run(&promotion(status, stage));
            Request {
                annotation: PROMOTE_ANNOTATION,
                value,
                effect: Effect::LeavesPhase(Phase::AwaitingApproval),
                summary,
            }
        }
        Verb::Pause => {
            let summary = "No further member is updated until `federation rollout resume`.".into();
            Request { annotation: PAUSED_ANNOTATION, value: Some("true".into()), effect: Effect::None, summary }
        }
        Verb::Resume if is_paused => {
            let summary = match is_rolled_back(status) {
                true => "The pause is over. Resume once more to release the declared revision again.",
                false => "The pause is over.",
            };
            let effect = Effect::LeavesPhase(Phase::Paused);
            Request { annotation: PAUSED_ANNOTATION, value: None, effect, summary: summary.into() }
        }
        Verb::Undo(Some(asked)) if asked == status.latest_revision && asked != status.revision => {
            bail!("revision {asked} is the declared one; `federation rollout resume` releases it again")
        }
        Verb::Resume if is_rolled_back(status) => {
            let revision = status.latest_revision;
            let summary = format!("Revision {revision} is being released again.");
            let value = to_this_run(&revision.to_string());
            Request { annotation: RETRY_ANNOTATION, value, effect: Effect::NewRun { revision }, summary }
        }
        Verb::Resume => {
            let summary = format!("There is nothing to resume: {state}");
            Request { annotation: PAUSED_ANNOTATION, value: None, effect: Effect::None, summary }
        }
        Verb::Undo(asked) => {
            let revision = undo_target(status, asked)?;
            let waits = if is_paused && revision != status.stable_revision { " once the pause is over" } else { "" };
            let summary = format!(
                "Members return to {}{waits}. The federated objects stay as they are, so correct them \
                 too: the next edit releases all that they declare.",
                if revision == 0 { "what they had before this policy".into() } else { format!("revision {revision}") }
            );
            let value = to_this_run(&revision.to_string());
            Request { annotation: UNDO_ANNOTATION, value, effect: Effect::NewRun { revision }, summary }
        }
    })
}

fn is_rolled_back(status: &Status) -> bool {
    status.failure.is_some() || status.revision != status.latest_revision
}

fn undo_target(status: &Status, asked: Option<i64>) -> Result<i64> {
    const SEE: &str = "see `federation rollout history`";
    let revision = asked.or_else(|| previous_good(status));
    let already = if is_rolled_back(status) { "members have been turned back already, and " } else { "" };
    let revision = revision
        .with_context(|| format!("{already}no other good revision before {} is stored; {SEE}", status.revision))?;
    let is_stored = revision == status.stable_revision || status.revisions.iter().any(|it| it.number == revision);
    ensure!(is_stored, "revision {revision} is not stored; {SEE}");
    ensure!(
        revision != status.revision,
        "revision {revision} is the one that members are being brought to already; {SEE}"
    );
    Ok(revision)
}
