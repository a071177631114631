//! The list of stored revisions.

use std::collections::BTreeSet;

use federation_crds::rollout::{Outcome, RevisionRecord, RolloutPolicyStatus as Status};
use k8s_openapi::jiff::Timestamp;

use super::{
    rules::Rules,
    run::{begin, find_record, is_stable, roll_back},
};

/// Adds a revision that has been stored, and begins its run. One that `is_proven` has the content of the stable
/// revision, and takes its place without a run.
pub fn record(status: &mut Status, mut record: RevisionRecord, is_proven: bool, now: Timestamp) {
    let number = record.number;
    record.same_as = Some(original(status, status.stable_revision)).filter(|stable| is_proven && *stable > 0);
    status.revisions.push(record);
    status.latest_revision = number;
    status.departed.clear();
    status.absent.clear();
    if !is_proven {
        return begin(status, number, now);
    }
    let stable = std::mem::replace(&mut status.stable_revision, number);
    status.clusters.iter_mut().filter(|member| member.revision == stable).for_each(|member| member.revision = number);
    status.failure = None;
    roll_back(status, now);
}

/// The revisions that members are served from, or would be after a failure.
pub fn needed(status: &Status) -> BTreeSet<i64> {
    let given = status.clusters.iter().map(|member| member.revision);
    given.chain([status.revision, status.stable_revision, status.latest_revision]).collect()
}

/// The oldest revision that a member has, or could be given by a rollback or an undo.
pub fn oldest(status: &Status) -> i64 {
    needed(status).into_iter().chain(status.revisions.first().map(|record| record.number)).min().unwrap_or(0)
}

/// Drops the oldest revisions that nobody needs from the list, down to the limit.
pub fn prune(status: &mut Status, rules: &Rules) {
    let needed = needed(status);
    let mut surplus = status.revisions.len().saturating_sub(rules.history);
    status.revisions.retain(|record| {
        let goes = surplus > 0 && !needed.contains(&record.number);
        surplus -= usize::from(goes);
        !goes
    });
}

/// Drops a revision that is no longer stored from the list. Members that have it keep their copies as they are.
pub fn forget(status: &mut Status, number: i64) {
    status.revisions.retain(|record| record.number != number);
}

/// The revision that an undo without a number returns to.
pub fn previous_good(status: &Status) -> Option<i64> {
    if !is_stable(status) {
        return Some(status.stable_revision);
    }
    let earlier = status.revisions.iter().rev().filter(|record| record.number < status.revision);
    let earlier = earlier.filter(|record| original(status, record.number) != original(status, status.revision));
    earlier.filter(|record| record.outcome == Some(Outcome::Complete)).map(|record| record.number).next()
}

fn original(status: &Status, number: i64) -> i64 {
    find_record(status, number).and_then(|record| record.same_as).unwrap_or(number)
}
