//! A *slip* is an edit that looks like a mistake: it brings in a name that points at nothing, or drops a field, and
//! thereby takes something from a member.
//!
//! A slip is found by comparing the spec with the baseline in the object's status. The baseline stays as it is while
//! the slip is held, so the hold outlasts a restart, and ends as soon as the spec or the fleet is corrected.

mod content;
mod kind;
mod placement;

pub use self::kind::Slip;
pub(crate) use self::{
    content::{ContentCheck, gains_overrides},
    placement::PlacementCheck,
};
