//! What is kept of a copy whose requests fail, or that another writer keeps changing.

use federation_plan::Problem;
use federation_runtime::Version;

use super::fights::Repairs;

#[derive(Default)]
pub(super) struct RetryState {
    /// The number of tries in a row that failed, or found an object in the way.
    pub(super) tries: u32,
    pub(super) failure: Option<Problem>,
    /// The version of the object that the failure is about.
    pub(super) version: Version,
    /// The failure has yet to end the copy's turn in the reconcile loop.
    pub(super) stops_turn: bool,
    pub(super) repairs: Option<Repairs>,
}

impl RetryState {
    pub fn is_failing(&self) -> bool {
        self.failure.is_some()
    }

    pub fn problem(&self) -> Option<Problem> {
        self.failure.clone().or_else(|| self.fight())
    }

    /// The fight over the copy, if there is one. It is reported between repairs too, so that status does not flap.
    pub fn fight(&self) -> Option<Problem> {
        self.repairs.as_ref()?.fight()
    }
}
