//! The conditions that sum up an object's members.

use std::cmp::Reverse;

use federation_crds::federated::{ClusterStatus, FederatedCondition};

use super::{
    read::{has_health, is_held, is_waiting},
    summary::Summary,
};
use crate::{
    common::{Problem, ReadyCondition, Reason, shorten},
    inventory::{PROPAGATION, READY, RECONCILING, RELEASED, STALLED, has_reason},
    kinds::Health,
    rollout::NO_POLICY,
};

/// The object's conditions. `Propagation` comes first, where scripts written for KubeFed look for it. It means
/// delivered, and `Ready` means healthy too.
pub(super) fn conditions(summary: &Summary, clusters: &[ClusterStatus], stalled: bool) -> Vec<FederatedCondition> {
    let make = |type_: &str, is_true: bool, reason: Option<&str>, message: Option<&str>| {
        let mut condition = FederatedCondition::default();
        condition.type_ = type_.into();
        condition.status = if is_true { "True" } else { "False" }.into();
        condition.reason = reason.map(Into::into);
        condition.message = message.map(|message| shorten(message, LONGEST_MESSAGE));
        condition.observed_generation = Some(summary.generation);
        condition
    };
    let undelivered = undelivered(summary, clusters);
    let propagation = match &undelivered {
        Some(Undelivered { overall, message, .. }) => make(PROPAGATION, false, Some(overall.as_str()), Some(message)),
        None => make(PROPAGATION, true, None, None),
    };
    let of_policy = summary.release.as_ref().and_then(|release| release.condition.as_ref());
    let of_rollout = of_policy.map(|of_policy| (of_policy.reason, of_policy.message.clone()));
    let has_rollout_stalled = of_policy.is_some_and(ReadyCondition::is_stalled);
    let trouble = match undelivered.map(|it| (it.particular, it.message)) {
        _ if has_rollout_stalled => of_rollout,
        Some((reason, _)) if reason == Reason::RolloutPending.as_str() && of_policy.is_some() => of_rollout,
        undelivered => undelivered.or_else(|| unhealthy(clusters)).or(of_rollout),
    };
    let mut all = vec![propagation];
    if let Some((reason, message)) = trouble {
        let has_failed = |entry| has_health(entry, Health::Failed) && !has_reason(entry, Reason::RolloutPending);
        let stalled = stalled || has_rollout_stalled || clusters.iter().any(has_failed);
        let abnormal =
            |type_, is_true: bool| make(type_, is_true, is_true.then_some(reason), is_true.then_some(&message));
        all.extend([
            make(READY, false, Some(reason), Some(&message)),
            abnormal(RECONCILING, !stalled),
            abnormal(STALLED, stalled),
        ]);
    } else {
        let not_judged = not_judged(clusters);
        let reason = match clusters.iter().any(|entry| entry.health.is_some()) {
            true if not_judged.is_some() => Health::NotJudged.as_str(),
            true => "Healthy",
            false if summary.is_nowhere => "NoMembers",
            false => "Propagated",
        };
        let message = summary.remark.clone().into_iter().chain(not_judged).reduce(|all, next| format!("{all}; {next}"));
        let ready = make(READY, true, Some(reason), message.as_deref());
        all.extend([ready, make(RECONCILING, false, None, None), make(STALLED, false, None, None)]);
    }
    all.extend(summary.release.as_ref().map(|release| {
        let is_whole = release.is_whole() && summary.failure.is_none();
        let has = if is_whole { "has" } else { "has not" };
        let message = format!("RolloutPolicy {:?} {has} given this spec to every member", release.policy);
        let reason = if release.is_returning { NO_POLICY } else { Reason::RolloutPending.as_str() };
        make(RELEASED, is_whole, (!is_whole || release.is_returning).then_some(reason), Some(&message))
    }));
    all.extend(summary.unreleased.as_ref().map(|it| make(RELEASED, false, Some(NO_POLICY), Some(&it.message()))));
    all
}

struct Undelivered<'a> {
    /// KubeFed's reason for the object as a whole.
    overall: Reason,
    /// The most telling reason of any member.
    particular: &'a str,
    message: String,
}

/// Why the object is not delivered everywhere, if it is not.
fn undelivered<'a>(summary: &Summary, clusters: &'a [ClusterStatus]) -> Option<Undelivered<'a>> {
    if let Some(failure) = &summary.failure {
        let Problem { reason, message, .. } = failure;
        return Some(Undelivered { overall: *reason, particular: reason.as_str(), message: message.clone() });
    }
    // Members that a rollout spares do not share the trouble of those that it has reached.
    let (spared, troubled): (Vec<_>, Vec<_>) = clusters
        .iter()
        .filter(|entry| entry.status.is_some() && !has_reason(entry, Reason::Removed))
        .partition(|entry| has_reason(entry, Reason::RolloutPending));
    let troubled = if troubled.is_empty() { spared } else { troubled };
    let (worst, message) = worst_of(troubled, |entry| (is_held(entry), !is_waiting(entry)))?;
    let lead = if summary.deleting { "deletion waits for " } else { "" };
    Some(Undelivered {
        overall: Reason::CheckClusters,
        particular: worst.status.as_deref()?,
        message: format!("{lead}{message}"),
    })
}

fn unhealthy(clusters: &[ClusterStatus]) -> Option<(&str, String)> {
    let passes = |entry| has_health(entry, Health::Healthy) || has_health(entry, Health::NotJudged);
    let unwell = clusters.iter().filter(|entry| entry.health.is_some() && !passes(*entry));
    let (worst, message) = worst_of(unwell.collect(), |entry| has_health(entry, Health::Failed))?;
    Some((worst.health.as_deref()?, message))
}

fn not_judged(clusters: &[ClusterStatus]) -> Option<String> {
    let entries = clusters.iter().filter(|entry| has_health(entry, Health::NotJudged));
    let (_, message) = worst_of(entries.collect(), |_| ())?;
    Some(format!("delivered, but health is not judged in {message}"))
}

fn worst_of<Gravity: Ord>(
    entries: Vec<&ClusterStatus>,
    gravity: impl Fn(&ClusterStatus) -> Gravity,
) -> Option<(&ClusterStatus, String)> {
    let worst = *entries.iter().min_by_key(|entry| Reverse(gravity(entry)))?;
    let more = match entries.len() - 1 {
        0 => String::new(),
        others => format!(" (and {others} more)"),
    };
    Some((worst, format!("{}{more}: {}", worst.name, worst.message.as_deref().unwrap_or_default())))
}

pub(super) const LONGEST_MESSAGE: usize = 1024;
