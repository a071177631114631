//! The status of a federated object.
//!
//! [`compose`] writes it from a [`Summary`], which has an [`Entry`] for each member. [`DisplayStatus`] reads it for
//! people, and [`inventory`](crate::inventory) reads from it where copies may exist.

mod compose;
mod conditions;
mod display;
mod entry;
mod read;
mod room;
mod summary;
#[cfg(test)]
mod tests;
mod write_entry;

pub use self::{
    compose::compose,
    display::{DisplayStatus, Level},
    entry::{Departure, Disposition, Entry, State},
    read::{holds, is_released, is_stalled, warning},
    summary::Summary,
};
