//! Creates and updates copies, by server-side apply.
//!
//! `create` and `update` are the entry points. An update that may need more than one apply is first worked out by
//! `prepare`, with the dry runs of `dry_runner`. `first_write`, `flawed`, `newly_known` and `immutable` handle the
//! special cases.

mod create;
mod dry_run_apply;
mod dry_runner;
mod first_write;
mod flawed;
mod immutable;
mod newly_known;
mod prepare;
mod update;
mod write;

pub(crate) use self::{
    dry_runner::DryRunner,
    immutable::{Refused, Remedy},
    prepare::PreparedUpdate,
    write::Write,
};
