//! The *extras* of a copy are its fields that the manifest lacks. This module decides which of them an update removes.
//!
//! An apply removes only what we alone own, so that a copy would keep defaults of an earlier template, and fields that
//! another manager shares. Dry runs tell such fields from the member's own, and we claim them before the apply. The
//! server then removes them and sets its defaults anew, in one generation.
//!
//! | An extra | Is |
//! |---|---|
//! | Retained, allocated by the member, or a count of replicas | Kept |
//! | Sent by our last write | Removed |
//! | What the member would store for the manifest | A default, which stays unless it suppresses another |
//! | What the member would store for the fields that we sent before | Removed, as a stale default |
//! | Anything else | Kept, unless it makes the manifest invalid |

mod claims;
mod defaults;
mod fields;
mod find;
mod objects;
#[cfg(test)]
mod tests;

pub use self::{
    defaults::{DryRuns, UpdateMethod},
    fields::{Extras, ForeignField},
};
