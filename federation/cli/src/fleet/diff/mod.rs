//! Works out what files, or the host as it is, would change in the members.

pub mod comparison;
mod desired;
mod edit;
pub mod extras;
mod guard;
mod guard_scope;
mod merge;
pub mod outcome;
pub mod proposal;
mod splits;
mod strays;
mod unplaced;
