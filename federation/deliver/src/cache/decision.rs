//! The step that a copy needs next, and the state that it was decided on.

use federation_plan::copy::{CopyRecord, Desired, Step, ownership::Integrity};
use federation_runtime::Version;

/// The next step for one copy, with the state that it was decided on. A write names that state in its preconditions.
#[derive(Clone)]
pub(crate) struct Decision {
    pub step: Step,
    pub desired: Desired,
    pub copy: Option<CopyRecord>,
    pub version: Version,
    /// The copy has been in sync before, so a write undoes somebody's change.
    pub is_repair: bool,
}

pub(super) fn needs_request(step: &Step) -> bool {
    matches!(step, Step::Read | Step::Create | Step::Update | Step::Delete | Step::Orphan)
}

/// How old the cache's record of a copy may be. That matters for an object that the watch does not show, which is read
/// again at the start of each turn.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Knowledge {
    FromEarlierTurn,
    FromThisTurn,
}

impl Decision {
    /// The field manager whose change has made the copy drift, if `managedFields` shows one.
    pub fn other_writer(&self) -> Option<&str> {
        match &self.copy.as_ref()?.integrity {
            Integrity::Drifted { by } => by.as_deref(),
            _ => None,
        }
    }
}
