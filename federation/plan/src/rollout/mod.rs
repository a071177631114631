//! Staged releases: what a revision holds, and which member is given which.
//!
//! A policy's status is the whole state. [`advance`] takes it a step further, and once that is stored, [`RevisionAssignments`] tells
//! the sync controllers what each member is to hold.

mod advance;
mod content;
mod describe;
mod ending;
mod grants;
mod history;
mod judge;
mod library;
mod narrowing;
mod not_judged;
mod proof;
mod requests;
mod rules;
mod run;
mod runs;
mod sight;
#[cfg(test)]
mod tests;
mod tombstone;
mod unreleased;
mod variants;

use federation_crds::rollout::RolloutPolicyStatus as Status;

pub use self::{
    advance::{Participant, RolloutInput, advance},
    describe::{cannot_record_edits, describe, refuse, selects_nothing, set_overlap},
    ending::{has_pending_request, is_collecting, reaches_no_member, run_of_undo},
    grants::RevisionAssignments,
    history::{forget, needed, oldest, previous_good, prune, record},
    library::{Arrival, Revision, RevisionCache, Selected, account_for, fingerprint},
    narrowing::Narrowing,
    not_judged::{CopyHealth, not_judged},
    proof::{Coverage, PlacedObject},
    requests::{Requests, address, promotion},
    rules::Rules,
    run::{is_in_flight, is_settled},
    runs::has_replaced_run,
    sight::DeliveryState,
    tombstone::{TOMBSTONE_FORMAT, Tombstone, TombstoneState, inherit},
    unreleased::{Unreleased, has_had_policy, is_unreleased},
    variants::{DeletionProgress, Release, StagedRenderer, Variants},
};
pub(crate) use self::{
    runs::{earlier_run, has_succeeded, runs_after},
    unreleased::NO_POLICY,
};
