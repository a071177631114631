//! The conditions that sum up an object's members.

use std::cmp::Reverse;

use federation_crds::federated::{ClusterStatus, FederatedCondition};

use super::{LONGEST_MESSAGE, PROPAGATION, READY, RECONCILING, STALLED, Summary, is_held, shorten};
use crate::{Health, Reason, ledger::has_reason};

/// `Propagation` comes first, where scripts written for KubeFed look for it. It means delivered; `Ready` means healthy too.
pub(super) fn conditions(summary: &Summary, clusters: &[ClusterStatus], stalled: bool) -> Vec<FederatedCondition> {
    let make = |type_: &str, holds: bool, reason: Option<&str>, message: Option<&str>| {
        let mut condition = FederatedCondition::default();
        condition.type_ = type_.into();
        condition.status = if holds { "True" } else { "False" }.into();
        condition.reason = reason.map(Into::into);
        condition.message = message.map(|message| shorten(message, LONGEST_MESSAGE));
        condition.observed_generation = Some(summary.generation);
        condition
    };
    let undelivered = undelivered(summary, clusters);
    let propagation = match &undelivered {
        Some((overall, _, message)) => make(PROPAGATION, false, Some(overall.as_str()), Some(message)),
        None => make(PROPAGATION, true, None, None),
    };
    let Some((reason, message)) =
        undelivered.map(|(_, reason, message)| (reason, message)).or_else(|| unhealthy(clusters))
    else {
        let healthy = clusters.iter().any(|entry| entry.health.is_some());
        let ready = make(READY, true, Some(if healthy { "Healthy" } else { "Propagated" }), summary.remark.as_deref());
        return vec![propagation, ready, make(RECONCILING, false, None, None), make(STALLED, false, None, None)];
    };
    let stalled = stalled || clusters.iter().any(|entry| has_health(entry, Health::Failed));
    let abnormal = |type_, holds: bool| make(type_, holds, holds.then_some(reason), holds.then_some(message.as_str()));
    vec![
        propagation,
        make(READY, false, Some(reason), Some(&message)),
        abnormal(RECONCILING, !stalled),
        abnormal(STALLED, stalled),
    ]
}

/// KubeFed's overall reason, the most telling particular one, and a message.
fn undelivered<'a>(summary: &Summary, clusters: &'a [ClusterStatus]) -> Option<(Reason, &'a str, String)> {
    if let Some(failure) = &summary.failure {
        return Some((failure.reason, failure.reason.as_str(), failure.message.clone()));
    }
    let troubled = clusters.iter().filter(|entry| entry.status.is_some());
    let (worst, message) = worst_of(troubled.collect(), |entry| (is_held(entry), !has_reason(entry, Reason::Pending)))?;
    let lead = if summary.deleting { "deletion waits for " } else { "" };
    Some((Reason::CheckClusters, worst.status.as_deref()?, format!("{lead}{message}")))
}

fn unhealthy(clusters: &[ClusterStatus]) -> Option<(&str, String)> {
    let unwell = clusters.iter().filter(|entry| entry.health.is_some() && !has_health(entry, Health::Healthy));
    let (worst, message) = worst_of(unwell.collect(), |entry| has_health(entry, Health::Failed))?;
    Some((worst.health.as_deref()?, message))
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

pub(super) fn has_health(entry: &ClusterStatus, health: Health) -> bool {
    entry.health.as_deref() == Some(health.as_str())
}
