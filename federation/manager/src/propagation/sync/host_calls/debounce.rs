//! How long an object's status waits for members that have not answered.

use std::time::Duration;

use federation_deliver::SyncStatus;
use federation_plan::status::{State, Summary};
use federation_runtime::{Key, Priority};
use tokio::time::Instant;

use super::summary::status_of;
use crate::{
    propagation::sync::decision::{Decision, Intent, Pause},
    shared::{federated::Declared, members::MemberHandles},
};

const STATUS_WAIT: Duration = Duration::from_secs(1);
/// A long status is expensive to write, so it waits one more `STATUS_WAIT` for each so many members.
const MEMBERS_PER_WAIT: u32 = 250;
const MANY_MEMBERS: u32 = 50;
/// Gathering the results goes through every member, so doing it for each result would grow with the square of their
/// number.
const PAUSE_PER_MEMBER: Duration = Duration::from_micros(250);

fn members(summary: &Summary) -> u32 {
    summary.entries.len().try_into().unwrap_or(u32::MAX)
}

/// Whether changes that no edit has caused are batched too. In a large fleet many members come and go together, and
/// each would rewrite every status.
pub fn batches_changes(summary: &Summary, decision: &Decision) -> bool {
    members(summary) >= MANY_MEMBERS && decision.priority == Priority::Low
}

/// How long the status may wait. `None` while the wait has not begun: among many members, no status is written only to
/// say that none has answered. A member that is given up on counts as having answered.
pub fn longest_wait(summary: &Summary) -> Option<Duration> {
    let is_silent = summary.entries.iter().all(|entry| entry.state == State::Pending);
    let members = members(summary);
    (members < MANY_MEMBERS || !is_silent).then(|| STATUS_WAIT * (1 + members / MEMBERS_PER_WAIT))
}

impl Pause {
    /// The pause that follows this summary, if any. `left` is what remains of the status's wait, once that has begun.
    pub fn after(summary: &Summary, decision: &Decision, declared: &Declared, left: Option<Duration>) -> Option<Self> {
        // Members get their desired state in the order of their names, so the last one is likely to answer last.
        let last = summary.entries.iter().rfind(|entry| entry.state == State::Pending);
        if last.is_none() && members(summary) < MANY_MEMBERS {
            return None;
        }
        // A rollout and a removal act on each member's result, and must not wait for another member's.
        let is_only_for_status = decision.release.is_none()
            && !declared.options.apply.recreate_if_immutable
            && !decision.members.iter().any(|decided| matches!(decided.intent, Intent::Absent { .. }));
        let brief = PAUSE_PER_MEMBER * members(summary);
        let length =
            left.map_or(brief, |left| if is_only_for_status && last.is_some() { left } else { left.min(brief) });
        Some(Self { member: last.map(|last| last.member.clone()), until: Instant::now() + length })
    }

    /// What remains of the pause, or `None` once it is over.
    pub fn left(&self, copy: &Key, handles: &MemberHandles) -> Option<Duration> {
        let is_silent =
            |member| handles.get(member).is_some_and(|handle| status_of(handle, copy) == SyncStatus::Pending);
        Some(self.until - Instant::now()).filter(|left| self.member.as_ref().is_none_or(is_silent) && !left.is_zero())
    }
}

#[cfg(test)]
mod tests {
    use federation_plan::status::{Disposition, Entry};

    use super::*;

    #[test]
    fn a_large_status_waits_longer_and_only_from_the_first_answer() {
        for (members, answered, seconds) in
            [(3, 0, Some(1)), (49, 0, Some(1)), (50, 0, None), (50, 1, Some(1)), (1000, 0, None), (1000, 1, Some(5))]
        {
            let entry = |number| Entry {
                member: format!("m{number}").into(),
                wanted: true,
                disposition: Disposition::Stays,
                baseline: Default::default(),
                state: if number < answered { State::InSync } else { State::Pending },
                observed: None,
            };
            let summary = Summary { entries: (0..members).map(entry).collect(), ..Summary::default() };
            assert_eq!(longest_wait(&summary), seconds.map(Duration::from_secs), "{answered} of {members}");
        }
    }
}
