//! Composes the next status from the previous one and a [`Summary`].

use federation_crds::federated::FederatedStatus;

use super::{
    conditions::{LONGEST_MESSAGE, conditions},
    entry::{Departure, Disposition, Entry, State},
    read::{WAITING, is_held, is_stalled, is_waiting},
    room::StatusRoom,
    summary::Summary,
    write_entry::{Context, Written},
};
use crate::{
    common::{Problem, Reason},
    copy::flaws::for_status,
    inventory::{PROPAGATION, READY, RECONCILING, RELEASED, STALLED, condition, has_reason, stored_entry},
    source::ChosenBy,
};

/// The next `status.ignoredFields`. A field stays listed until every copy is up to date and none lacks it, so that it
/// outlasts an outage or a move.
fn ignored_fields(previous: &FederatedStatus, entries: &[Entry]) -> Vec<String> {
    let is_all_in_sync = !entries.is_empty() && entries.iter().all(|entry| entry.state == State::InSync);
    let observed = entries.iter().filter_map(|entry| entry.observed.as_deref()).flat_map(|it| &it.ignored_fields);
    for_status(previous.ignored_fields.iter().filter(|_| !is_all_in_sync).chain(observed))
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
        let old = stored_entry(previous, &entry.member);
        // The conditions quote the first of the gravest problems, so that is given in full however many there are.
        let gravity = |problem: &Problem| (!problem.held_for.is_empty(), !WAITING.contains(&problem.reason));
        let is_graver = matches!(&entry.state, State::Problem(problem) if gravity(problem) > gravest);
        let message_room = if is_graver { LONGEST_MESSAGE } else { message_share };
        let Written { entry: mut written, is_stalled: stalls } = entry.write(Context {
            old,
            current,
            was_stalled,
            message_room,
            collected_room,
            summary,
            delay: delay(entry),
        });
        written.suspect = has_slip && has_reason(&written, Reason::UnknownCluster) && old.is_none_or(|old| old.suspect);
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
