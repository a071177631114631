//! The desired and the observed state of every copy of one type in one member. Nothing here makes a request.
//!
//! [`CopyCache`] is the one type that the rest of the crate uses. `merge` feeds it with watch events and answers, and
//! `retry` paces the copies that fail.

mod copies;
mod decision;
mod fights;
mod merge;
mod observation;
mod retry;
mod retry_state;
mod slots;
mod storage_classes;
#[cfg(test)]
mod tests;

pub(crate) use self::{
    copies::{CopyCache, Outage},
    decision::{Decision, Knowledge},
    observation::Observation,
    storage_classes::{RETRY_PERIOD, StorageClasses},
};
