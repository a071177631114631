//! Decides whether a copy may be removed. Every removal and every replacement passes [`review_removal`].
//!
//! A plan only says that a copy is unwanted. The member deletes it once it has a permit, which only this module issues.
//! `review` checks that the host still asks for the removal. `case` then applies the deletion guard, and asks the
//! caller for each [`Fact`] that it needs, such as the size of the `batch` that `count` adds up.

mod batch;
mod case;
mod count;
mod facts;
mod review;

pub use self::{
    batch::{BatchSize, removal_group},
    facts::{Fact, Findings},
    review::{LookUp, RemovalDecision, RemovalFacts, review_removal, review_with_look_ups},
};
