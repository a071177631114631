//! The step that a copy needs next, and the state that it was decided on.

use federation_plan::copy::{CopyRecord, Desired, Step};
use federation_runtime::Version;

/// A request to make, and what it was decided on.
#[derive(Clone)]
pub(crate) struct Decision {
    pub step: Step,
    pub desired: Desired,
    pub copy: Option<CopyRecord>,
    pub version: Version,
    /// A write would undo somebody's change.
    pub is_repair: bool,
}

pub(super) fn needs_request(step: &Step) -> bool {
    matches!(step, Step::Read | Step::Create | Step::Update | Step::Delete | Step::Orphan)
}
