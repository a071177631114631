//! One member's entry in an object's status.

use std::sync::Arc;

use federation_crds::federated::ClusterStatus;

use super::{conditions::has_health, shorten};
use crate::{
    Health, Observed, Problem, Reason,
    ledger::{has_reason, may_hold},
    observed::is_cut,
    step::unaccounted_copy,
};

#[derive(Clone, Debug)]
pub struct Entry {
    pub member: Arc<str>,
    pub wanted: bool,
    pub state: State,
    pub observed: Option<Arc<Observed>>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum State {
    InSync,
    /// A copy that runs once has been created, and is gone.
    Spent,
    /// No result yet. What status last said at this generation still stands.
    Pending,
    /// As `Pending`, for a copy that the ledger does not account for.
    Unaccounted,
    Problem(Problem),
}

/// What an entry is written against.
pub(super) struct Context<'a> {
    pub old: Option<&'a ClusterStatus>,
    /// `old` is about the present generation.
    pub current: bool,
    pub was_stalled: bool,
    pub message_room: usize,
    pub members: usize,
}

impl Entry {
    /// The entry as it is stored, and whether it needs a person.
    pub(super) fn write(
        &self,
        Context { old, current, was_stalled, message_room, members }: Context<'_>,
    ) -> (ClusterStatus, bool) {
        if let Some(old) = old.filter(|old| self.state == State::Pending && current && may_hold(old)) {
            return (old.clone(), was_stalled && old.status.is_some());
        }
        let observed = self.observed.as_deref();
        let mut entry = ClusterStatus::default();
        entry.name = self.member.to_string();
        entry.remote_status = observed.and_then(|observed| observed.status_among(members));
        // Whatever else happens to the member, this is what keeps a Job from running again.
        entry.created_digest =
            observed.and_then(|observed| Some(observed.ran?.to_string())).or_else(|| old?.created_digest.clone());

        let (reason, health, message, stalled) = match &self.state {
            State::InSync => {
                let cut = entry
                    .remote_status
                    .as_ref()
                    .filter(|status| is_cut(status))
                    .map(|_| "remoteStatus is too large, and is cut");
                let message = observed.and_then(|observed| observed.message.as_deref()).or(cut);
                (None, observed.and_then(|observed| observed.health), message.map(Into::into), false)
            }
            State::Spent => {
                let (health, message) = outcome(observed, old);
                entry.remote_status = entry.remote_status.take().or_else(|| old?.remote_status.clone());
                (None, Some(health), Some(message.into()), false)
            }
            State::Pending if self.wanted => {
                (Some(Reason::Pending), None, Some("waiting for the member to confirm the copy".into()), false)
            }
            State::Pending => (
                Some(Reason::WaitingForRemoval),
                None,
                Some("waiting for the member to confirm that it holds no copy".into()),
                false,
            ),
            State::Unaccounted => {
                let held = old.filter(|old| has_reason(old, Reason::RemovalHeld)).and_then(|old| old.message.clone());
                (Some(Reason::RemovalHeld), None, Some(held.unwrap_or_else(|| unaccounted_copy().message)), true)
            }
            State::Problem(problem) => (Some(problem.reason), None, Some(problem.message.clone()), problem.stalled),
        };
        // A run's result must outlast an outage of the member, since the copy may not.
        let result = || {
            old.filter(|old| old.created_digest.is_some() && old.created_digest == entry.created_digest)?.health.clone()
        };
        entry.health = health.map(|health| health.as_str().into()).or_else(result);
        entry.status = reason.map(|reason| reason.as_str().into());
        entry.message = message.map(|message: String| shorten(&message, message_room));
        (entry, stalled)
    }
}

fn outcome(observed: Option<&Observed>, old: Option<&ClusterStatus>) -> (Health, &'static str) {
    let succeeded = match observed {
        Some(observed) => observed.health == Some(Health::Healthy),
        None => old.is_some_and(|old| has_health(old, Health::Healthy)),
    };
    match succeeded {
        true => (Health::Healthy, "it ran and has been cleaned up"),
        false => (Health::Failed, "it is gone and was not seen to succeed; change the template to run it again"),
    }
}
