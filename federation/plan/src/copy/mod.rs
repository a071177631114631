//! Decisions about one copy in one member. `federation-deliver` makes the requests that they call for.
//!
//! [`next_step`] compares the [`Desired`] state with the [`CopyRecord`] of what the member has. [`ownership`] detects
//! drift and prepares updates, and [`flaws`] handles manifests that a server-side apply refuses.

mod desired;
pub mod flaws;
mod holds;
mod inherited;
mod observed;
pub mod ownership;
mod record;
mod replacement;
mod step;
mod termination;
mod unknown_fields;

pub use self::{
    desired::{AdoptionPolicy, Desired, History, Removal, Replace},
    holds::{adoption_hold, checks_adoption, is_adoption, may_own_volumes, stores_data, volume_hold},
    inherited::has_inherited_marks,
    observed::{Contents, Observed, Repair, VolumeBinding},
    record::{CopyMetadata, CopyRecord, Label, Origin, Uid, may_be_kubefeds},
    replacement::{Replacement, clear_allocations},
    step::{Seen, Step, next_step, unaccounted_copy},
    termination::{namespace_obstacle, with_obstacle},
    unknown_fields::{misspelling_refusal, unknown_fields_refusal},
};
pub(crate) use self::{observed::is_cut, step::paused_problem};
