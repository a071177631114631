//! The deletion guard's part in a plan: which edits are slips, and which holds a person has approved.
//!
//! A *hold* is a removal or an update that waits for an approval. [`prune`](crate::prune) decides which removals are
//! held.

mod approval;
mod slip;

pub(crate) use self::slip::{ContentCheck, PlacementCheck, gains_overrides};
pub use self::{
    approval::{
        APPROVAL_FORMAT, Action, ApprovalAnswer, Approvals, HeldObject, HoldState, approval_key, approval_selector,
        edit_id,
    },
    slip::Slip,
};
