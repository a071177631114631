//! What a federated object declares: its spec, the options in its annotations, and how its deletion was requested.

mod apply_options;
mod delete_options;
mod deletion;
mod options;
mod spec;

pub use self::{
    apply_options::{ApplyOptions, IGNORE_UNKNOWN_FIELDS, PausedOn},
    delete_options::{DeleteOptions, DeletePreconditions, Propagation},
    deletion::{Deletion, without_overdue_orphan},
    options::{ORPHAN_FINALIZER, Options},
    spec::{ChosenBy, Override, PatchOperation, Spec, decode_spec},
};
pub(crate) use self::{
    options::is_option,
    spec::{check_members, has_placement},
};
