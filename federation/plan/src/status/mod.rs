//! The status of a federated object, which is also the ledger of where a copy may exist.

use std::sync::Arc;

use federation_crds::federated::{ClusterStatus, FederatedCondition, FederatedStatus};

use crate::{
    Problem, Reason,
    ledger::{self, has_reason, may_hold},
    step::unaccounted_copy,
};

pub(crate) const PROPAGATION: &str = "Propagation";
const READY: &str = "Ready";
const RECONCILING: &str = "Reconciling";
const STALLED: &str = "Stalled";

/// Messages share this much, so that a status stays far below the size limit of an object.
const MESSAGE_BUDGET: usize = 64 * 1024;
const LONGEST_MESSAGE: usize = 1024;

/// What is known of an object now.
#[derive(Clone, Debug, Default)]
pub struct Summary {
    pub generation: i64,
    pub deleting: bool,
    /// What is wrong with the object as a whole.
    pub failure: Option<Problem>,
    /// What a user should know although nothing is wrong.
    pub remark: Option<String>,
    /// Sorted by member.
    pub entries: Vec<Entry>,
}

#[derive(Clone, Debug)]
pub struct Entry {
    pub member: Arc<str>,
    pub wanted: bool,
    pub state: State,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum State {
    InSync,
    /// No result yet. What status last said at this generation still stands.
    Pending,
    /// As `Pending`, for a copy that the ledger does not account for.
    Unaccounted,
    Problem(Problem),
}

impl Summary {
    /// Whether a result is due, so that writing now would mean writing twice.
    pub fn is_in_motion(&self) -> bool {
        self.entries.iter().any(|entry| match &entry.state {
            State::InSync => false,
            State::Pending | State::Unaccounted => true,
            State::Problem(problem) => problem.reason == Reason::WaitingForRemoval,
        })
    }
}

/// The `Ready` condition, if it is false for a reason that an Event should draw attention to.
pub fn warning(status: &FederatedStatus) -> Option<(&str, &str)> {
    // A lost member gets one Event of its own, not one for each object.
    let routine = [Reason::Pending, Reason::WaitingForRemoval, Reason::ClusterNotReady, Reason::NamespaceNotFederated];
    let ready = condition(status, READY).filter(|ready| ready.status == "False")?;
    let reason = ready.reason.as_deref().filter(|reason| routine.iter().all(|known| known.as_str() != *reason))?;
    Some((reason, ready.message.as_deref()?))
}

/// The status to write, or `None` if `previous` says the same. `now` is an RFC 3339 time.
pub fn compose(previous: &FederatedStatus, summary: &Summary, now: &str) -> Option<FederatedStatus> {
    let current = previous.observed_generation == Some(summary.generation);
    let was_stalled = condition(previous, STALLED).is_some_and(|stalled| stalled.status == "True");
    let troubled = summary.entries.iter().filter(|entry| entry.state != State::InSync).count();
    let room = (MESSAGE_BUDGET / troubled.max(1)).min(LONGEST_MESSAGE);

    let mut status = FederatedStatus::default();
    let mut stalled = summary.failure.as_ref().is_some_and(|failure| failure.stalled);
    let (mut placed, mut wanted) = (0, 0);
    for Entry { member, wanted: is_wanted, state } in &summary.entries {
        let mut entry = ClusterStatus::default();
        entry.name = member.to_string();
        let mut describe = |reason: Reason, message: &str| {
            entry.status = Some(reason.as_str().into());
            entry.message = Some(shorten(message, room));
        };
        match state {
            State::InSync => {}
            State::Unaccounted => {
                let held = ledger::entry(previous, member).filter(|old| has_reason(old, Reason::RemovalHeld));
                describe(
                    Reason::RemovalHeld,
                    held.and_then(|old| old.message.as_deref()).unwrap_or(&unaccounted_copy().message),
                );
                stalled = true;
            }
            State::Problem(problem) => {
                describe(problem.reason, &problem.message);
                stalled |= problem.stalled;
            }
            State::Pending => match ledger::entry(previous, member).filter(|old| current && may_hold(old)) {
                Some(old) => {
                    entry = old.clone();
                    stalled |= was_stalled && old.status.is_some();
                }
                None if *is_wanted => describe(Reason::Pending, "waiting for the member to confirm the copy"),
                None => describe(Reason::WaitingForRemoval, "waiting for the member to confirm that it holds no copy"),
            },
        }
        wanted += i64::from(*is_wanted);
        placed += i64::from(*is_wanted && entry.status.is_none());
        status.clusters.push(entry);
    }
    status.observed_generation = Some(summary.generation);
    (status.placed_clusters, status.wanted_clusters) = (Some(placed), Some(wanted));
    status.conditions = conditions(summary, &status.clusters, stalled);

    for new in &mut status.conditions {
        let old = condition(previous, &new.type_);
        let unchanged = old.filter(|old| (&old.status, &old.reason) == (&new.status, &new.reason));
        new.last_transition_time = unchanged.and_then(|old| old.last_transition_time.clone()).or(Some(now.into()));
        new.last_update_time = old.and_then(|old| old.last_update_time.clone());
    }
    let others =
        previous.conditions.iter().filter(|old| ![PROPAGATION, READY, RECONCILING, STALLED].contains(&&*old.type_));
    status.conditions.extend(others.cloned());
    if status == *previous {
        return None;
    }
    status.conditions.first_mut()?.last_update_time = Some(now.into());
    Some(status)
}

/// `Propagation` comes first, where scripts written for KubeFed look for it.
fn conditions(summary: &Summary, clusters: &[ClusterStatus], stalled: bool) -> Vec<FederatedCondition> {
    let make = |type_: &str, holds: bool, reason: Option<&str>, message: Option<&str>| {
        let mut condition = FederatedCondition::default();
        condition.type_ = type_.into();
        condition.status = if holds { "True" } else { "False" }.into();
        condition.reason = reason.map(Into::into);
        condition.message = message.map(|message| shorten(message, LONGEST_MESSAGE));
        condition.observed_generation = Some(summary.generation);
        condition
    };
    let Some((overall, reason, message)) = trouble(summary, clusters) else {
        return vec![
            make(PROPAGATION, true, None, None),
            make(READY, true, Some("Propagated"), summary.remark.as_deref()),
            make(RECONCILING, false, None, None),
            make(STALLED, false, None, None),
        ];
    };
    let abnormal = |type_, holds: bool| make(type_, holds, holds.then_some(reason), holds.then_some(message.as_str()));
    vec![
        make(PROPAGATION, false, Some(overall.as_str()), Some(&message)),
        make(READY, false, Some(reason), Some(&message)),
        abnormal(RECONCILING, !stalled),
        abnormal(STALLED, stalled),
    ]
}

/// KubeFed's overall reason, the most telling particular one, and a message.
fn trouble<'a>(summary: &Summary, clusters: &'a [ClusterStatus]) -> Option<(Reason, &'a str, String)> {
    if let Some(failure) = &summary.failure {
        return Some((failure.reason, failure.reason.as_str(), failure.message.clone()));
    }
    let troubled: Vec<&ClusterStatus> = clusters.iter().filter(|entry| entry.status.is_some()).collect();
    let worst = troubled.iter().min_by_key(|entry| has_reason(entry, Reason::Pending))?;
    let lead = if summary.deleting { "deletion waits for " } else { "" };
    let more = match troubled.len() - 1 {
        0 => String::new(),
        others => format!(" (and {others} more)"),
    };
    let message = format!("{lead}{}{more}: {}", worst.name, worst.message.as_deref().unwrap_or_default());
    Some((Reason::CheckClusters, worst.status.as_deref()?, message))
}

pub(crate) fn condition<'a>(status: &'a FederatedStatus, type_: &str) -> Option<&'a FederatedCondition> {
    status.conditions.iter().find(|condition| condition.type_ == type_)
}

/// Messages quote users and servers, and end up in terminals: control characters become spaces.
pub fn shorten(message: &str, room: usize) -> String {
    const MARK: &str = "...";
    let message = message.replace(char::is_control, " ");
    if message.len() <= room {
        return message;
    }
    format!("{}{MARK}", &message[..message.floor_char_boundary(room.saturating_sub(MARK.len()))])
}

#[cfg(test)]
mod tests;
