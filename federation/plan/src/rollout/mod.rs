//! Staged rollouts: what a revision contains, and which member is given which revision.
//!
//! A policy's status is the whole state. [`advance`] takes it one step further. Once that status is stored,
//! [`RevisionAssignments`] tells the planner each member's revision. To *release* a spec is to give it to members in
//! this way, as in the condition `Released`.

mod advance;
mod assignments;
mod content;
mod coverage;
mod delivery_state;
mod describe;
mod ending;
mod history;
mod input;
mod job_runs;
mod member_progress;
mod narrowing;
mod not_judged;
mod proof;
mod requests;
mod revisions;
mod rules;
mod run;
#[cfg(test)]
mod tests;
mod tombstone;
mod unreleased;
mod variants;

pub use self::{
    advance::advance,
    assignments::RevisionAssignments,
    coverage::{Coverage, PlacedObject},
    delivery_state::DeliveryState,
    describe::{cannot_record_edits, describe, refuse, selects_nothing, set_overlap},
    ending::{has_pending_request, is_collecting, reaches_no_member, run_of_undo},
    history::{forget, needed, oldest, previous_good, prune, record},
    input::{Participant, RolloutInput},
    job_runs::has_replaced_run,
    narrowing::Narrowing,
    not_judged::{CopyHealth, not_judged},
    requests::{Requests, address, promotion},
    revisions::{Arrival, Revision, RevisionCache, Selected, account_for, fingerprint},
    rules::{InvalidPolicy, InvalidStage, PolicyNamespace, Rules},
    run::{is_in_flight, is_stable},
    tombstone::{TOMBSTONE_FORMAT, Tombstone, TombstoneState, inherit},
    unreleased::{Unreleased, has_had_policy, is_unreleased},
    variants::{DeletionProgress, MemberRevision, Release, StagedRenderer, Variants},
};
pub(crate) use self::{
    job_runs::{earlier_run, has_succeeded, runs_after},
    unreleased::NO_POLICY,
};
