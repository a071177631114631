//! The status of a federated object, which is also the ledger of where a copy may exist.

mod conditions;
mod entry;
pub mod standing;

use std::sync::Arc;

use federation_crds::federated::{Baseline, ClusterStatus, FederatedCondition, FederatedSpec, FederatedStatus, Hold};

pub use self::entry::{Departure, Disposition, Entry, State};
use self::{conditions::conditions, entry::Context};
use crate::{
    Health, Problem, Reason, flaws, ledger,
    limits::StatusRoom,
    rollout::{Release, Unreleased},
};

pub(crate) const PROPAGATION: &str = "Propagation";
const READY: &str = "Ready";
const RECONCILING: &str = "Reconciling";
const STALLED: &str = "Stalled";
pub(crate) const RELEASED: &str = "Released";

const LONGEST_MESSAGE: usize = 1024;
/// Reasons that say less than any other.
const WAITING: [Reason; 2] = [Reason::Pending, Reason::RolloutPending];

/// What is known of an object now.
#[derive(Clone, Debug, Default)]
pub struct Summary {
    pub generation: i64,
    pub deleting: bool,
    /// The length of its spec as JSON, beside which the status must fit.
    pub spec_bytes: usize,
    pub uid: String,
    /// The resource version that is written over. New holds get their IDs from it.
    pub version: String,
    pub chosen_by: ChosenBy,
    /// `None` keeps the stored one.
    pub baseline: Option<Arc<Baseline>>,
    /// The placement asks for no member.
    pub is_nowhere: bool,
    /// What is wrong with the object as a whole.
    pub failure: Option<Problem>,
    /// What a user should know although nothing is wrong.
    pub remark: Option<String>,
    /// Under a RolloutPolicy.
    pub release: Option<Arc<Release>>,
    /// After it has left one before its spec was through.
    pub unreleased: Option<Arc<Unreleased>>,
    /// Sorted by member.
    pub entries: Vec<Entry>,
}

/// How the members were chosen.
#[derive(Clone, Debug, Default)]
pub enum ChosenBy {
    /// They were not, so the last choice stands.
    #[default]
    Nothing,
    Name,
    /// Its JSON.
    Selector(Arc<str>),
}

impl ChosenBy {
    pub fn of(spec: &FederatedSpec) -> Self {
        let by_selector = spec.placement.as_ref().filter(|placement| placement.clusters.is_none());
        let selector = by_selector.and_then(|placement| placement.cluster_selector.as_ref());
        selector.map_or(Self::Name, |selector| Self::Selector(serde_json::json!(selector).to_string().into()))
    }
}

impl Summary {
    /// Whether more news is due, so that writing now would mean writing twice.
    ///
    /// Delivery is reported as soon as it is complete. After that, members that are still on their way report in bursts.
    pub fn is_in_motion(&self, previous: &FederatedStatus) -> bool {
        let reported = previous.observed_generation == Some(self.generation);
        self.entries.iter().any(|entry| match (&entry.state, &entry.observed) {
            (State::Pending | State::Unaccounted, _) => true,
            (State::Problem(problem), _) if problem.reason == Reason::WaitingForRemoval => true,
            (_, Some(observed)) => {
                reported && (observed.health == Some(Health::Progressing) || observed.status.is_some())
            }
            _ => false,
        })
    }
}

/// The `Ready` condition, if it is false for a reason that an Event should draw attention to.
pub fn warning(status: &FederatedStatus) -> Option<(&str, &str)> {
    // A lost member gets one Event of its own, not one for each object.
    let routine = [
        Reason::Pending,
        Reason::WaitingForRemoval,
        Reason::ClusterNotReady,
        Reason::NamespaceNotFederated,
        Reason::WaitingForNamespace,
        Reason::Paused,
        Reason::Removed,
        Reason::RolloutPending,
    ]
    .map(Reason::as_str);
    let ready = condition(status, READY).filter(|ready| ready.status == "False")?;
    let reason = ready
        .reason
        .as_deref()
        .filter(|reason| !routine.contains(reason) && *reason != Health::Progressing.as_str())?;
    Some((reason, ready.message.as_deref()?))
}

/// A field stays on record until every copy is up to date and none lacks it, so that it outlasts an outage or a move.
fn ignored_fields(previous: &FederatedStatus, entries: &[Entry]) -> Vec<String> {
    let is_settled = !entries.is_empty() && entries.iter().all(|entry| entry.state == State::InSync);
    let observed = entries.iter().filter_map(|entry| entry.observed.as_deref()).flat_map(|it| &it.ignored_fields);
    flaws::for_status(previous.ignored_fields.iter().filter(|_| !is_settled).chain(observed))
}

/// The status to write, or `None` if `previous` says the same. `now` is an RFC 3339 time.
pub fn compose(previous: &FederatedStatus, summary: &Summary, now: &str) -> Option<FederatedStatus> {
    let current = previous.observed_generation == Some(summary.generation);
    let was_stalled = is_stalled(previous);
    let delay = |entry: &Entry| summary.release.as_ref()?.delay(&entry.member);
    let has_message =
        |entry: &&Entry| entry.state != State::InSync || entry.observed.is_some() || delay(entry).is_some();
    // While a slip takes a copy, status keeps what shows that the names in the placement are new.
    let has_slip = summary.entries.iter().any(|entry| entry.disposition == Disposition::Leaves(Departure::Slip));
    let selected_by = match &summary.chosen_by {
        _ if has_slip => previous.selected_by.clone(),
        ChosenBy::Nothing => previous.selected_by.clone(),
        ChosenBy::Name => None,
        ChosenBy::Selector(selector) => Some(selector.to_string()),
    };
    let room = StatusRoom::beside(summary.spec_bytes, selected_by.as_deref(), &summary.entries);
    let message_share =
        (room.messages / summary.entries.iter().filter(has_message).count().max(1)).min(LONGEST_MESSAGE);
    let collected_room = room.collected / summary.entries.len().max(1);

    let mut status = FederatedStatus::default();
    let mut stalled = summary.failure.as_ref().is_some_and(|failure| failure.stalled);
    let (mut placed, mut wanted, mut gravest) = (0, 0, (false, false));
    for entry in &summary.entries {
        let old = ledger::entry(previous, &entry.member);
        // The conditions quote the first of the gravest problems, so that is given in full however many there are.
        let gravity = |problem: &Problem| (!problem.held_for.is_empty(), !WAITING.contains(&problem.reason));
        let is_graver = matches!(&entry.state, State::Problem(problem) if gravity(problem) > gravest);
        let message_room = if is_graver { LONGEST_MESSAGE } else { message_share };
        let (mut written, stalls) = entry.write(Context {
            old,
            current,
            was_stalled,
            message_room,
            collected_room,
            summary,
            delay: delay(entry),
        });
        written.suspect =
            has_slip && ledger::has_reason(&written, Reason::UnknownCluster) && old.is_none_or(|old| old.suspect);
        if !room.fits_baseline(&written) {
            written.baseline = Default::default();
        }
        gravest = gravest.max((is_held(&written), written.status.is_some() && !is_waiting(&written)));
        stalled |= stalls;
        wanted += i64::from(entry.wanted);
        placed += i64::from(entry.wanted && written.status.is_none());
        status.clusters.push(written);
    }
    status.observed_generation = Some(summary.generation);
    (status.placed_clusters, status.wanted_clusters) = (Some(placed), Some(wanted));
    status.selected_by = selected_by;
    status.baseline = summary.baseline.as_deref().unwrap_or(&previous.baseline).clone();
    status.ignored_fields = ignored_fields(previous, &summary.entries);
    status.conditions = conditions(summary, &status.clusters, stalled);

    for new in &mut status.conditions {
        let old = condition(previous, &new.type_);
        let unchanged = old.filter(|old| (&old.status, &old.reason) == (&new.status, &new.reason));
        new.last_transition_time = unchanged.and_then(|old| old.last_transition_time.clone()).or(Some(now.into()));
        new.last_update_time = old.and_then(|old| old.last_update_time.clone());
    }
    let others = previous
        .conditions
        .iter()
        .filter(|old| ![PROPAGATION, READY, RECONCILING, STALLED, RELEASED].contains(&&*old.type_));
    status.conditions.extend(others.cloned());
    if status == *previous {
        return None;
    }
    status.conditions.first_mut()?.last_update_time = Some(now.into());
    Some(status)
}

/// The holds that wait for a person, each with its entry.
pub fn holds(status: &FederatedStatus) -> impl Iterator<Item = (&ClusterStatus, &Hold)> {
    status.clusters.iter().filter(|entry| is_held(entry)).filter_map(|entry| Some((entry, entry.hold.as_ref()?)))
}

/// Whether every member has been given the spec of this generation.
pub fn is_released(status: &FederatedStatus, generation: i64) -> bool {
    status.observed_generation == Some(generation)
        && was_planned(status)
        && condition(status, RELEASED).is_none_or(|released| released.status == "True")
        && !status.clusters.iter().any(|entry| ledger::has_reason(entry, Reason::Paused))
}

/// Whether nothing was wrong with the object as a whole.
pub(crate) fn was_planned(status: &FederatedStatus) -> bool {
    condition(status, PROPAGATION)
        .is_some_and(|it| it.status == "True" || it.reason.as_deref() == Some(Reason::CheckClusters.as_str()))
}

pub fn is_stalled(status: &FederatedStatus) -> bool {
    condition(status, STALLED).is_some_and(|stalled| stalled.status == "True")
}

fn is_waiting(entry: &ClusterStatus) -> bool {
    WAITING.iter().any(|reason| ledger::has_reason(entry, *reason))
}

fn is_held(entry: &ClusterStatus) -> bool {
    entry.hold.is_some()
        && [Reason::RemovalHeld, Reason::UpdateHeld].iter().any(|held| ledger::has_reason(entry, *held))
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
