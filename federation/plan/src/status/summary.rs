//! What the manager knows of an object when it writes its status.

use std::sync::Arc;

use federation_crds::federated::{Baseline, FederatedStatus};

use super::entry::{Entry, State};
use crate::{
    common::{Problem, Reason},
    kinds::Health,
    rollout::{Release, Unreleased},
    source::ChosenBy,
};

/// All that the next status of an object is composed from.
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
    /// The baseline to record. `None` keeps the stored one.
    pub baseline: Option<Arc<Baseline>>,
    /// The placement asks for no member.
    pub is_nowhere: bool,
    /// What is wrong with the object as a whole.
    pub failure: Option<Problem>,
    /// What a user should know although nothing is wrong.
    pub remark: Option<String>,
    /// How the object stands in its RolloutPolicy, if one selects it.
    pub release: Option<Arc<Release>>,
    /// Set if the object has left its RolloutPolicy before its spec had reached every member.
    pub unreleased: Option<Arc<Unreleased>>,
    /// One entry for each member concerned, sorted by member.
    pub entries: Vec<Entry>,
}

impl Summary {
    /// Whether more results are due, so that writing now would mean writing twice.
    ///
    /// Delivery is reported as soon as it is complete. After that, members that are still on their way report in
    /// bursts.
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
