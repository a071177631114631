//! How a *run*, which brings the members to one revision, begins and ends.

use federation_crds::rollout::{MemberProgress, MemberState, Outcome, RevisionRecord, RolloutPolicyStatus as Status};
use k8s_openapi::{apimachinery::pkg::apis::meta::v1::MicroTime, jiff::Timestamp};

use super::rules::Stage;

/// Whether no revision is on trial. Members that have missed the stable one may still be catching up.
pub fn is_stable(status: &Status) -> bool {
    status.revision == status.stable_revision
}

/// Whether the revision on trial has failed, and nothing has rolled it back.
pub(super) fn is_halted(status: &Status) -> bool {
    status.failure.is_some() && !is_stable(status)
}

/// Whether the member has been given the revision, and is not done with it yet.
pub fn is_in_flight(member: &MemberProgress) -> bool {
    matches!(member.state, MemberState::Updating | MemberState::Soaking)
}

/// Whether the member is done, but is not healthy at the moment.
pub(super) fn has_lapsed(member: &MemberProgress) -> bool {
    member.state == MemberState::Done && member.start_time.is_some()
}

/// The revision for a member of this stage that has none yet.
pub(super) fn revision_of_stage(status: &Status, stage: &str) -> i64 {
    let is_given = !is_halted(status) && status.open_stages.iter().any(|open| open == stage);
    if is_given { status.revision } else { status.stable_revision }
}

/// How a member is when it is given a revision.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Start {
    Normal,
    /// It may have failed already, so a failure that it reports does not count before the deadline.
    Recovering,
}

/// Gives the member a revision, and starts its deadline.
pub(super) fn give(member: &mut MemberProgress, revision: i64, start: Start, now: Timestamp) {
    (member.revision, member.state, member.recovering) = (revision, MemberState::Updating, start == Start::Recovering);
    (member.start_time, member.soak_time, member.message) = (Some(MicroTime(now)), None, None);
}

/// Puts the member into a state that has no deadline.
pub(super) fn set_idle(member: &mut MemberProgress, state: MemberState, message: Option<String>) {
    (member.state, member.message, member.start_time, member.soak_time) = (state, message, None, None);
}

/// Makes `revision` the one that members are brought to. Each keeps what it has until its turn.
pub(super) fn begin(status: &mut Status, revision: i64, now: Timestamp) {
    if revision != status.revision {
        let ended = status.revision;
        set_outcome(status, ended, |outcome| outcome.or(Some(Outcome::Superseded)));
        status.open_stages.clear();
        status.passed_stages.clear();
    }
    set_outcome(status, revision, |outcome| outcome.filter(|outcome| *outcome == Outcome::Complete));
    (status.revision, status.failure) = (revision, None);
    status.run += 1;
    for member in &mut status.clusters {
        match member.state {
            MemberState::Unreachable | MemberState::Paused => {}
            _ if member.revision != revision => set_idle(member, MemberState::Waiting, None),
            MemberState::Failed | MemberState::Waiting => give(member, revision, Start::Recovering, now),
            _ => {}
        }
    }
    if is_stable(status) {
        finish_run(status, now);
    }
}

/// Ends the run with its revision as the stable one. A member that has an unproven revision gets this one at once.
pub(super) fn finish_run(status: &mut Status, now: Timestamp) {
    let revision = status.revision;
    status.stable_revision = revision;
    status.open_stages.clear();
    status.passed_stages.clear();
    set_outcome(status, revision, |_| Some(Outcome::Complete));
    for member in &mut status.clusters {
        if std::mem::take(&mut member.ahead) && member.revision != revision {
            give(member, revision, Start::Recovering, now);
        }
    }
}

/// Returns every updated member to the stable revision.
pub(super) fn roll_back(status: &mut Status, now: Timestamp) {
    let (stable, failure) = (status.stable_revision, status.failure.take());
    // These members still have the stable revision, so there is nothing to wait for.
    for member in status.clusters.iter_mut().filter(|it| (it.revision, it.state) == (stable, MemberState::Waiting)) {
        set_idle(member, MemberState::Done, None);
    }
    begin(status, stable, now);
    status.failure = failure;
}

pub(super) fn in_stage<'a>(status: &'a Status, stage: &'a Stage) -> impl Iterator<Item = &'a MemberProgress> {
    status.clusters.iter().filter(|member| member.stage == stage.name)
}

/// Whether the run's revision has passed every stage before, so that it needs neither soak nor approval.
pub(super) fn is_known_good(status: &Status) -> bool {
    is_stable(status)
        || find_record(status, status.revision).is_some_and(|record| record.outcome == Some(Outcome::Complete))
}

pub(super) fn find_record(status: &Status, number: i64) -> Option<&RevisionRecord> {
    status.revisions.iter().find(|record| record.number == number)
}

pub(super) fn set_outcome(status: &mut Status, number: i64, change: impl FnOnce(Option<Outcome>) -> Option<Outcome>) {
    if let Some(record) = status.revisions.iter_mut().find(|record| record.number == number) {
        record.outcome = change(record.outcome);
    }
}
