//! Staged releases: what a revision holds, and which member is given which.
//!
//! A policy's status is the whole state. [`advance`] takes it a step further, and once that is stored, [`Grants`] tells
//! the sync controllers what each member is to hold.

mod advance;
mod content;
mod describe;
mod grants;
mod history;
mod judge;
mod library;
mod requests;
mod rules;
mod run;
mod sight;
#[cfg(test)]
mod tests;
mod variants;

use federation_crds::rollout::RolloutPolicyStatus as Status;

pub use self::{
    advance::{Facts, Participant, advance},
    describe::{describe, is_jammed, refuse, set_overlap},
    grants::Grants,
    history::{forget, needed, previous_good, prune, record},
    library::{Library, Revision, Selected, account_for, fingerprint},
    requests::{Requests, address},
    rules::Rules,
    run::{is_in_flight, is_settled},
    sight::Sight,
    variants::{Release, StagedRenderer, Variants},
};
