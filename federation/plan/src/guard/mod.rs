//! The deletion guard: which of the deletions that the host asks for wait for a person.

mod approval;
mod batch;
mod blame;
mod case;
mod cause;

pub use self::{
    approval::{
        APPROVAL_FORMAT, ApprovalAnswer, Approvals, HeldObject, HoldState, approval_key, approval_selector, edit_id,
    },
    batch::{BatchSize, removal_group},
    blame::{Choice, DeclaredNamespace, NamespaceState, Placer},
    case::{Fact, Findings},
    cause::{Action, Cause, Causes},
};
pub(crate) use self::{blame::indirect_cause, case::Case};
