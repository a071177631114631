//! What `managedFields` says of a copy: whether it has drifted, and which fields an apply would remove.
//!
//! Whoever changes or removes a field takes it out of our entry. So metadata alone shows whether a copy still has what
//! we sent, whatever the server defaulted or a webhook rewrote: see [`Integrity`]. Most other files here rewrite the
//! entries, so that the next apply removes the right fields.

mod by_hand;
mod changes;
mod coverage;
mod entry;
mod extras;
mod field_set;
#[cfg(test)]
mod fuzz;
mod handover;
mod integrity;
mod items;
mod order;
pub(crate) mod repeats;
mod retained;
mod rewritten;
pub mod takeover;
#[cfg(test)]
mod tests;
mod versions;

pub use self::{
    by_hand::claim_hand_edits,
    changes::{Change, changed_values, contains, differing_values},
    entry::{FieldsEntry, has_our_entry, is_sole_owner, owns, writer_name},
    extras::{DryRuns, Extras, ForeignField, UpdateMethod},
    handover::{without_our_updates, without_shared_fields},
    integrity::{Doubts, Integrity, Owners},
    order::note_order,
    retained::{retaining, with_retained_values},
    rewritten::{has_same_content, infer_created, keep_rewritten, keep_taken},
    versions::{at_version, has_other_version},
};
