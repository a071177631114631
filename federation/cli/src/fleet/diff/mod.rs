//! Works out what files, or the host as it is, would change in the members.
//!
//! A [`proposal::Proposal`] is the host with the files applied. [`comparison::Comparer`] plans it with
//! `federation_plan`, has each member dry-run the result with `federation_deliver`, and returns an
//! [`outcome::Comparison`]. So the decisions are the controllers' own.

mod changes;
pub mod comparison;
mod desired;
mod dry_runs;
mod edit;
pub mod extras;
mod guard;
mod guard_scope;
mod input;
mod merge;
pub mod outcome;
pub mod proposal;
mod splits;
mod strays;
mod unplaced;
