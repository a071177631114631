//! One member's entry in an object's status.

use std::sync::Arc;

use federation_crds::federated::ClusterBaseline;

use crate::{
    common::{Problem, Reason},
    copy::Observed,
    kinds::Health,
    rollout::DeliveryState,
};

/// What the manager knows of one member's copy.
#[derive(Clone, Debug)]
pub struct Entry {
    pub member: Arc<str>,
    /// The member counts in `status.wantedClusters`.
    pub wanted: bool,
    pub disposition: Disposition,
    pub state: State,
    pub observed: Option<Arc<Observed>>,
    pub baseline: ClusterBaseline,
}

/// What is to become of any copy.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Disposition {
    Stays,
    Leaves(Departure),
    Unknown,
}

/// What takes a copy from its member.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Departure {
    /// An edit of the placement.
    Unplaced,
    /// A slip in the object, whose removal waits for an approval.
    Slip,
    Other,
}

/// How far the copy has got.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum State {
    InSync,
    /// A copy that runs once has been created, and is gone.
    Finished,
    /// A manifest that runs once was created before a later one, and a rollout has returned to it.
    Ran {
        succeeded: bool,
    },
    /// No result yet. What status last said at this generation still stands.
    Pending,
    /// As `Pending`, for a copy that the inventory does not account for.
    Unaccounted,
    Problem(Problem),
}

impl Entry {
    /// The copy's state as a rollout sees it. `object` names the federated object in messages.
    pub fn delivery_state(&self, object: &str) -> DeliveryState {
        let observed = self.observed.as_deref();
        let words = || format!("{object}: {}", observed.and_then(|it| it.message.as_deref()).unwrap_or("not healthy"));
        match (&self.state, observed.and_then(|observed| observed.health)) {
            (State::Pending | State::Unaccounted, _) => DeliveryState::Unknown,
            (State::Problem(problem), _) => state_of_problem(problem, object),
            (State::Ran { succeeded: true }, _) => DeliveryState::Healthy,
            (State::Ran { .. }, _) => {
                DeliveryState::Failed(format!("{object}: it has run, and was not seen to succeed"))
            }
            (_, Some(Health::Failed)) => DeliveryState::Failed(words()),
            (State::Finished, Some(Health::Progressing | Health::NotJudged)) => {
                DeliveryState::Failed(format!("{object}: it is gone, unfinished"))
            }
            (_, Some(Health::Progressing)) => DeliveryState::Progressing(words()),
            _ => DeliveryState::Healthy,
        }
    }
}

fn state_of_problem(problem: &Problem, object: &str) -> DeliveryState {
    let words = format!("{object}: {problem}");
    match problem.reason {
        // The member's revision has no such object.
        Reason::RolloutPending | Reason::Removed => DeliveryState::Healthy,
        Reason::Pending => DeliveryState::Unknown,
        Reason::ClusterNotReady => DeliveryState::Unreachable(problem.message.clone()),
        Reason::Paused | Reason::ManagedLabelFalse => DeliveryState::Paused(words),
        _ if !problem.held_for.is_empty() => DeliveryState::Paused(words),
        Reason::ApplyOverridesFailed | Reason::ComputeResourceFailed | Reason::LimitExceeded => {
            DeliveryState::Refused(words)
        }
        // A refusal that may pass, as by a quota that the same revision raises, has until the deadline.
        Reason::CreationFailed | Reason::UpdateFailed if problem.stalled => DeliveryState::Refused(words),
        _ => DeliveryState::Progressing(words),
    }
}
