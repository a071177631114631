//! What a rollout makes of a member's copies.

use crate::{
    Health, Problem, Reason,
    status::{Entry, State},
};

/// Of one copy, or of a whole member. The order is that of weight: a member is as its heaviest copy.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum DeliveryState {
    Healthy,
    /// No result yet. It never passes for health.
    Unknown,
    Progressing(String),
    /// A person keeps it as it is.
    Paused(String),
    Unreachable(String),
    Failed(String),
    Refused(String),
}

impl DeliveryState {
    /// `object` names the federated object in messages.
    pub fn of(entry: &Entry, object: &str) -> Self {
        let observed = entry.observed.as_deref();
        let words = || format!("{object}: {}", observed.and_then(|it| it.message.as_deref()).unwrap_or("not healthy"));
        match (&entry.state, observed.and_then(|observed| observed.health)) {
            (State::Pending | State::Unaccounted, _) => Self::Unknown,
            (State::Problem(problem), _) => Self::of_problem(problem, object),
            (State::Ran { succeeded: true }, _) => Self::Healthy,
            (State::Ran { .. }, _) => Self::Failed(format!("{object}: it has run, and was not seen to succeed")),
            (_, Some(Health::Failed)) => Self::Failed(words()),
            (State::Finished, Some(Health::Progressing | Health::NotJudged)) => {
                Self::Failed(format!("{object}: it is gone, unfinished"))
            }
            (_, Some(Health::Progressing)) => Self::Progressing(words()),
            _ => Self::Healthy,
        }
    }

    fn of_problem(problem: &Problem, object: &str) -> Self {
        let words = format!("{object}: {problem}");
        match problem.reason {
            // The member's revision has no such object.
            Reason::RolloutPending | Reason::Removed => Self::Healthy,
            Reason::Pending => Self::Unknown,
            Reason::ClusterNotReady => Self::Unreachable(problem.message.clone()),
            Reason::Paused | Reason::ManagedLabelFalse => Self::Paused(words),
            _ if !problem.held_for.is_empty() => Self::Paused(words),
            Reason::ApplyOverridesFailed | Reason::ComputeResourceFailed | Reason::LimitExceeded => {
                Self::Refused(words)
            }
            // A refusal that may pass, as by a quota that the same revision raises, has until the deadline.
            Reason::CreationFailed | Reason::UpdateFailed if problem.stalled => Self::Refused(words),
            _ => Self::Progressing(words),
        }
    }
}
